"""Conversion of a spec (a sweep request from flags, TOML or Python) to a `Study`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastlex.config import designs
from fastlex.config.point_lists import (
    PointRows,
    cross_rows_with_grid,
    get_parameter_names,
    validate_rows,
)
from fastlex.config.points import Points
from fastlex.config.seeds import check_run_count, parse_seeds
from fastlex.config.study import Study
from fastlex.errors import FastlexError
from fastlex.model import measures
from fastlex.model.names import NO_RULES, normalize_parameter_keys, resolve_parameter
from fastlex.model.networks import load_network, override_network
from fastlex.model.parameters import CONSTANT_PER_SWEEP, PRESETS, Parameter
from fastlex.model.rules import Rules, load_rules
from fastlex.model.settings import resolve_parameters, resolve_preset_name, validate_combination
from fastlex.parsing.values import expand_ranges, format_value, validate_keys

SPEC_KEYS = (
    "preset", "seeds", "measures", "rules", "world", "network", "set", "vary", "point", "points",
    "design",
)  # fmt: skip
DEFAULT_SEED_COUNT = 100


def apply_overrides(spec: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Override `spec` with `flags`. Setting a name cancels varying it, and vice versa."""
    merged, rules = validate_keys(spec, "the spec", SPEC_KEYS), flags.get("rules", NO_RULES)
    flags = {key: value for key, value in flags.items() if value is not None}
    if flags.keys() & {"points", "design"}:
        merged = {key: v for key, v in merged.items() if key not in ("point", "points", "design")}
    if "network" in flags:
        flags["network"] = override_network(merged.get("network"), flags["network"])
    flag_values = {
        key: normalize_parameter_keys(flags.get(key, {}), key, rules) for key in ("set", "vary")
    }
    for key, other_key in (("set", "vary"), ("vary", "set")):
        spec_values = normalize_parameter_keys(merged.get(key, {}), key, rules)
        flags[key] = {
            name: v for name, v in spec_values.items() if name not in flag_values[other_key]
        } | flag_values[key]
    return merged | flags


def _build_axis(varied: Parameter, values: list[Any]) -> np.ndarray:
    axis = np.array([varied.parse_varied_value(value) for value in values], varied.dtype)
    distinct, counts = np.unique(axis, return_counts=True)
    if counts.max() > 1:
        raise FastlexError(
            f"{varied.name} has the value {format_value(distinct[counts.argmax()])} more than once."
        )
    return axis


def _parse_points(
    spec: Mapping[str, Any], seed_count: int, rules: Rules
) -> tuple[Points, PointRows]:
    """Return the grid or design, and the listed points to be crossed with it."""
    varied = normalize_parameter_keys(spec.get("vary", {}), "vary", rules)
    point_keys = [key for key in ("design", "point", "points") if key in spec]
    if len(point_keys) > 1 or ("design" in point_keys and varied):
        raise FastlexError(f"{' and '.join([*point_keys, 'vary'][:2])} cannot be used together.")
    if "design" in point_keys:
        return designs.sample_design(spec["design"], rules), []
    values: dict[str, list[Any]] = {}
    for name, ranges in varied.items():
        values[name] = expand_ranges(ranges, name, resolve_parameter(name, rules).value_type is int)
        run_count = seed_count * math.prod(map(len, values.values()))
        check_run_count(run_count, f"The seeds and the values of {', '.join(values)}")
    grid = Points.from_axes(
        {name: _build_axis(resolve_parameter(name, rules), values[name]) for name in values}
    )
    return grid, validate_rows(spec[point_keys[0]], rules) if point_keys else []


def build_study(spec: Mapping[str, Any]) -> Study:
    """Validate `spec` and resolve it to a `Study`. Errors name the invalid field."""
    spec = validate_keys(spec, "the spec", SPEC_KEYS)
    if "preset" not in spec:
        raise FastlexError(f"The spec needs a preset: one of {', '.join(PRESETS)}.")
    rules, network = (
        load_rules(spec.get("rules"), spec.get("world")),
        load_network(spec.get("network")),
    )
    changes = normalize_parameter_keys(spec.get("set", {}), "set", rules)
    seeds = parse_seeds(spec.get("seeds", DEFAULT_SEED_COUNT))
    points, rows = _parse_points(spec, len(seeds), rules)
    varied = [*get_parameter_names(rows), *points.columns]
    for name in varied:
        if name in changes:
            raise FastlexError(f"{name} is both set and varied. Choose one.")
        if name in CONSTANT_PER_SWEEP:
            raise FastlexError(f"{name} is the same for a whole sweep: set it, do not vary it.")
    always_varied = [n for n in varied if n in points.columns or all(n in row for row in rows)]
    preset = resolve_preset_name(spec["preset"], [*changes, *always_varied], rules)
    values = resolve_parameters(preset, changes, rules, network, always_varied)
    points = cross_rows_with_grid(rows, points, values, rules) if rows else points
    check_run_count(len(seeds) * len(points), "The seeds and points")
    fixed = {name: value for name, value in values.items() if name not in varied}
    study = Study(preset, fixed, points, seeds, (), rules, network)
    validate_combination(study.parameters, rules.world, network)
    names = spec.get("measures", "default")
    recorded = measures.select_measures(names, study.measure_definitions, study.shares)
    return replace(study, measures=recorded)
