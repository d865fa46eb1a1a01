"""Reading a world file's tables `parameters`, `presets`, `limits` and `shares`, without running it.

A comment after an entry describes the parameter, or labels the share.
"""

import ast
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from math import inf
from typing import Any

from fastlex.errors import FastlexError, suggest_name
from fastlex.kernels.frontend.source import Source
from fastlex.kernels.frontend.translation import get_arguments
from fastlex.kernels.frontend.world_interface import COUNT_PREFIX, RUN_FUNCTIONS
from fastlex.model.measures import Measure, Share
from fastlex.model.parameters import PRESETS, Parameter, ParameterValue, make_unbounded_parameter

TABLE_EXAMPLES = {
    "parameters": '{"hues": 32, "visibility": 0.9}',
    "presets": '{"lexicon-1998": {"hues": 8}}',
    "limits": '{"hues": (2, 256)}',
    "shares": '{"hit_share": ("hits", "attempts")}',
}


def iterate_entries(source: Source, table: str) -> Iterator[tuple[str, Any, ast.expr]]:
    """Yield the name, the value and the value's node of each entry of a top-level dictionary."""
    dictionary = source.constants.get(table, ast.Dict([], []))
    advice = f"Write {table} with literal names and values, as in {TABLE_EXAMPLES[table]}."
    if not isinstance(dictionary, ast.Dict):
        raise source.make_error(dictionary, advice)
    names = set()
    for key, node in zip(dictionary.keys, dictionary.values, strict=True):
        try:
            name, value = ast.literal_eval(key or node), ast.literal_eval(node)
        except ValueError, TypeError:
            raise source.make_error(node, advice) from None
        if not isinstance(name, str) or name in names:
            raise source.make_error(node, f"The key {name!r} is not a new name. {advice}")
        names.add(name)
        yield name, value, node


def _get_comment(source: Source, node: ast.expr) -> str:
    line = source.text.split("\n")[(node.end_lineno or node.lineno) - 1].encode()
    rest = line[node.end_col_offset :].decode().lstrip(" ,}")
    return rest.removeprefix("#").strip() if rest.startswith("#") else ""


def read_defaults(source: Source) -> dict[str, ParameterValue]:
    defaults = {}
    for name, value, node in iterate_entries(source, "parameters"):
        if type(value) not in (bool, int, float):
            raise source.make_error(node, f"The default of {name} must be a number, True or False.")
        defaults[name] = value
    return defaults


def read_presets(
    source: Source, parameters: Mapping[str, Parameter]
) -> dict[str, dict[str, ParameterValue]]:
    presets, defaults = dict[str, dict[str, ParameterValue]](), read_defaults(source)
    for preset, values, node in iterate_entries(source, "presets"):
        if preset not in PRESETS:
            raise source.make_error(node, f"{preset} is no preset.{suggest_name(preset, PRESETS)}")
        if not isinstance(values, dict) or not values.keys() <= defaults.keys():
            message = f"{preset} takes a dict of the world's parameters: {', '.join(defaults)}."
            raise source.make_error(node, message)
        try:
            presets[preset] = {name: parameters[name].parse_value(v) for name, v in values.items()}
        except FastlexError as error:
            raise source.make_error(node, f"Under {preset}, {error}") from None
    return presets


def _read_limits(source: Source) -> dict[str, tuple[float, float]]:
    limits, defaults = {}, read_defaults(source)
    for name, value, node in iterate_entries(source, "limits"):
        if name not in defaults:
            raise source.make_error(node, f"{name} is no parameter.{suggest_name(name, defaults)}")
        match value:
            case (int() | float() as low, int() | float() as high) if low <= high:
                limits[name] = low, high
            case _:
                raise source.make_error(node, f"The limits of {name} must be (lowest, highest).")
    return limits


def read_parameters(source: Source, shared_names: Collection[str]) -> dict[str, Parameter]:
    """A parameter has the type of its default."""
    limits, parameters = _read_limits(source), {}
    run_functions = (f for name, f in source.functions.items() if name in RUN_FUNCTIONS)
    run_names = {name for function in run_functions for name in get_arguments(function)}
    for name, value, node in iterate_entries(source, "parameters"):
        parameter = make_unbounded_parameter(name, type(value), "world")
        low, high = limits.get(name, (-inf, inf))
        parameters[name] = replace(
            parameter,
            min_value=max(low, parameter.min_value),
            max_value=min(high, parameter.max_value),
            description=_get_comment(source, node) or parameter.description,
            is_shared=name in shared_names,
            is_constant=name in shared_names,
            is_per_agent=name not in run_names,
        )
        try:
            parameters[name].parse_value(value)
        except FastlexError as error:
            raise source.make_error(node, f"The default of {error}") from None
    return parameters


def read_counters(source: Source) -> list[Measure]:
    """A counter's docstring describes it. It may start with a label and a colon."""
    measures = []
    for function_name, function in source.functions.items():
        if function_name.startswith(COUNT_PREFIX):
            name = function_name.removeprefix(COUNT_PREFIX)
            summary = (ast.get_docstring(function) or "defined by the world").split("\n")[0]
            label, _, description = summary.rpartition(": ")
            measures.append(Measure(name, "count", label or name, description, max_value=inf))
    return measures


def read_shares(source: Source) -> dict[str, Share]:
    counters, shares = [measure.name for measure in read_counters(source)], {}
    for name, value, node in iterate_entries(source, "shares"):
        match value:
            case (numerator, denominator) if numerator in counters and denominator in counters:
                shares[name] = Share(numerator, denominator, _get_comment(source, node) or name)
            case _:
                raise source.make_error(
                    node, f"{name} must be a pair of the world's counts: {', '.join(counters)}."
                )
    return shares
