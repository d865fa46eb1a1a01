"""The names that rules and world files cannot give to their own parameters and measures."""

import ast
from collections.abc import Container
from typing import Any

from fastlex.errors import Option
from fastlex.kernels.frontend.interface import RESERVED_INPUT_NAMES
from fastlex.kernels.frontend.source import Source
from fastlex.model.measures import ARRAY_MEASURES, FINAL_STATE, LEARNER_MEASURES, STANDARD_AXES
from fastlex.model.parameters import LEARNER_PARAMETERS

MEASURE_INPUTS = ("strengths", "preferred_words", "columns", "step")
ALL_INPUT_NAMES = {*MEASURE_INPUTS, *RESERVED_INPUT_NAMES}
# Datasets of a result file, columns of its tables, and keywords of `sweep`
OTHER_NAMES = """seed point step done agent meaning situation sensor bound label checksums network
    word measure runs value low high lexicon_reached lexicon_time time_to default all preset world
    vary points design seeds measures rules out overwrite threads device scheduler progress self
    meaning_name"""
# Keywords of xarray's sel and isel: `results.sel(method=1)` would select nothing.
XARRAY_KEYWORDS = {"indexers", "method", "tolerance", "drop", "missing_dims"}
# Unlike XARRAY_KEYWORDS, these are reserved in any letter case.
RESERVED_NAMES = {*LEARNER_PARAMETERS, *LEARNER_MEASURES, *FINAL_STATE, *OTHER_NAMES.split()}
RESERVED_NAMES |= {*ARRAY_MEASURES, *STANDARD_AXES}


def check_new_name(
    source: Source,
    node: ast.AST,
    name: Any,
    used_names: Container[str],
    parameter_names: Container[str] = LEARNER_PARAMETERS,
) -> None:
    """Raise RuleError unless `name` is an identifier that is not in `used_names` (lower case)."""
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise source.make_error(
            node, f"The name {name!r} must consist of the letters a to z, digits and _."
        )
    if name in XARRAY_KEYWORDS:
        raise source.make_error(
            node,
            f"The name {name} is a keyword of xarray's sel or isel, so "
            f"results could not be selected by it. Choose another.",
        )
    if name.lower() in used_names:
        hint: Any = "Choose another."
        if name in parameter_names:
            hint = t"It is a parameter of the model: rename yours, or set it with {Option('set')}."
        elif name in ALL_INPUT_NAMES:
            hint = "It is an input of rules or measures. Choose another."
        raise source.make_error(node, t"The name {name} is in use already. {hint}")
