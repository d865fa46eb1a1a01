"""Measures that are an array per run and bin: their axes, their shapes and their size limit.

A user's measure declares its axes as `-> Annotated[np.ndarray, "meaning", "rank=3"]`. The
annotation is parsed and never evaluated, so the axes of a result file follow from its stored text.
"""

import ast
import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from fastlex.errors import FastlexError
from fastlex.kernels.frontend.interface import MEASURE_PREFIX
from fastlex.kernels.roles import split_role
from fastlex.model.measures import (
    ARRAY_MEASURES,
    STANDARD_AXES,
    ArrayMeasure,
    Axis,
    Measure,
    make_user_measure,
)
from fastlex.model.reserved_names import check_new_name
from fastlex.model.roles import add_role_variants
from fastlex.model.rules import Rules, get_reserved_names
from fastlex.model.worlds import World
from fastlex.utils.files import format_size

MAX_RUN_BYTES = 10**8  # of one measure. A run is held, written and verified as a whole.
MAX_AXIS_COUNT = 4
AXIS_HINT = (
    'An axis is "agent", "meaning", "word", or "NAME=LENGTH", where LENGTH is a positive integer, '
    "agents, meanings or words."
)


def _parse_axis(rules: Rules, node: ast.expr) -> Axis:
    source, text = rules.program.user_source, getattr(node, "value", None)
    if isinstance(text, str) and text in STANDARD_AXES:
        return Axis(text, STANDARD_AXES[text])
    pattern = r"(\w+) *= *([1-9][0-9]{0,8}|agents|meanings|words)"
    if not (isinstance(text, str) and (match := re.fullmatch(pattern, text))):
        raise source.make_error(node, f"{ast.unparse(node)} is not an axis. {AXIS_HINT}")
    name, length = match.groups()
    user_names = map(str.lower, (*rules.parameters, *rules.measures))
    check_new_name(source, node, name, {*get_reserved_names(rules.world), *user_names}, ())
    return Axis(name, int(length) if length.isdecimal() else length)


def _find_axis_nodes(function: ast.FunctionDef) -> list[ast.expr]:
    match function.returns:
        case ast.Subscript(
            ast.Name("Annotated") | ast.Attribute(_, "Annotated"), ast.Tuple([_, *nodes])
        ):
            return nodes
    return []


def get_array_measures(rules: Rules, names: Collection[str]) -> dict[str, ArrayMeasure]:
    """Return the definitions of those of `names` that are array-valued, in the order of `names`."""
    measures, known_axes = dict(ARRAY_MEASURES), dict[str, Axis]()
    # In the rules of releases 1 and 2, which are not strict, an annotation declares no axes.
    for name in rules.measures if rules.strict and "Annotated" in rules.text else ():
        source = rules.program.user_source
        function = source.functions[MEASURE_PREFIX + name]
        axes = tuple(_parse_axis(rules, node) for node in _find_axis_nodes(function))
        if len({axis.name for axis in axes}) < len(axes) or len(axes) > MAX_AXIS_COUNT:
            raise source.make_error(
                function,
                f"A measure has up to {MAX_AXIS_COUNT} axes, with different names. "
                'For a second axis of one kind, write as in "hearer=agents".',
            )
        for axis in axes:
            if (known := known_axes.setdefault(axis.name, axis)) != axis:
                raise source.make_error(
                    function,
                    f"The axis {axis.name} has the length {axis.length} here, "
                    f"and {known.length} in another measure. Rename one.",
                )
        if axes:
            measures[name] = ArrayMeasure(
                name, axes, "float32", make_user_measure(name).description
            )
    for role, name in map(split_role, names):
        if role and name in measures and not measures[name].has_agent_axis:
            measures[f"{role}.{name}"] = measures[name].restrict_to_role(role)
    return {name: measures[name] for name in names if name in measures}


def get_measure_definitions(rules: Rules, role_names: Sequence[str]) -> dict[str, Measure]:
    """Return the rules' `measure_table`, and `ROLE.NAME` for each measure without an agent axis."""
    arrays = get_array_measures(rules, rules.measures) if role_names else {}
    table = {
        name: measure
        for name, measure in rules.measure_table.items()
        if not (name in arrays and arrays[name].has_agent_axis)
    }
    return rules.measure_table | add_role_variants(table, role_names)


def _count_axis_items(parameters: Mapping[str, Any], world: World) -> dict[str, int]:
    """Return the most agents, meanings and words. Each parameter is one value or an array."""
    counts = {name: int(np.max(parameters[name])) for name in ("agents", "words")}
    specs = world.collect_specs(parameters).values()
    return counts | {"meanings": max(len(spec.meanings) for spec in specs)}


def compute_bin_shape(
    axes: Sequence[Axis], parameters: Mapping[str, Any], world: World
) -> tuple[int, ...]:
    """Return the shape for one run and bin that holds every run of `parameters`."""
    counts = _count_axis_items(parameters, world) if axes else {}
    return tuple(counts[length] if isinstance(length, str) else length for _, length in axes)


def compute_array_bytes(measure: ArrayMeasure, parameters: Mapping[str, Any], world: World) -> int:
    """Return the size of one run's values."""
    bin_count = -(-parameters["steps"] // parameters["bin"])
    element_count = bin_count * math.prod(compute_bin_shape(measure.axes, parameters, world))
    return element_count * np.dtype(measure.dtype).itemsize


def check_array_sizes(rules: Rules, names: Collection[str], parameters: Mapping[str, Any]) -> None:
    for name, measure in get_array_measures(rules, names).items():
        if (size := compute_array_bytes(measure, parameters, rules.world)) > MAX_RUN_BYTES:
            shape = compute_bin_shape(measure.axes, parameters, rules.world)
            lengths = ", ".join(map("{} {:,}".format, measure.axis_names, shape, strict=True))
            raise FastlexError(
                f"The measure {name} needs {format_size(size)} per run, above the limit of "
                f"{format_size(MAX_RUN_BYTES)}: steps={parameters['steps']}, "
                f"bin={parameters['bin']}, and axis lengths {lengths}. "
                "Increase bin, or shorten an axis."
            )
