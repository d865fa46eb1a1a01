"""Validation of explicitly listed points, and their Cartesian product with a grid."""

import math
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from fastlex.config.points import LIST, Points, check_point_count, make_column
from fastlex.errors import FastlexError
from fastlex.kernels.roles import SIZE_NAMES, split_role
from fastlex.model.names import parse_scheduled_name, resolve_parameter
from fastlex.model.parameters import ParameterValue
from fastlex.model.roles import flatten_roles
from fastlex.model.rules import Rules
from fastlex.model.schedules import Schedule
from fastlex.parsing.text_tables import prefix_errors
from fastlex.parsing.values import normalize_keys

PointRows = list[dict[str, ParameterValue]]


def is_index_column(name: object, rules: Rules) -> bool:
    """Whether `name` is a typical heading of row numbers, and not a user-defined parameter."""
    is_index_name = re.fullmatch(r"(?i)index|point|row|id|x|unnamed: 0|\.\.\.1", str(name))
    return bool(is_index_name) and str(name).lower() not in map(str.lower, rules.parameters)


def is_optional_column(name: object) -> bool:
    """Whether a table's cell may be empty: that of a timed value or of a role's value."""
    return "@" in str(name) or "." in str(name)


def _convert_data_frame(frame: Any, rules: Rules) -> list[dict[str, Any]]:
    """Convert a data frame to rows. Include named index levels; omit missing optional values."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    if not frame.columns.is_unique:
        raise FastlexError("The points have two columns with one name.")
    names = [name for name in frame.columns if not is_index_column(name, rules)]
    rows: list[dict[str, Any]] = [{} for _ in range(len(frame))]
    for name in names:
        omitted = frame[name].isna() & is_optional_column(name)
        for row, value, omit in zip(rows, frame[name].to_numpy(), omitted, strict=True):
            row |= {} if omit else {name: value}
    return rows


def validate_rows(rows: Any, rules: Rules) -> PointRows:
    """Validate a list of dictionaries, or a data frame, with one point per row."""
    if hasattr(rows, "columns") and hasattr(rows, "reset_index"):
        rows = _convert_data_frame(rows, rules)
    if not isinstance(rows, list | tuple) or not rows:
        raise FastlexError("points must be a list of tables of parameters, with at least one.")
    resolve, valid_rows = cache(lambda name: resolve_parameter(name, rules)), []
    for row_number, row in enumerate(rows, 1):
        with prefix_errors(f"Point {row_number}"):
            values = normalize_keys(flatten_roles(row), "it", lambda name: resolve(name).name)
            valid_rows.append(
                {name: resolve(name).parse_varied_value(value) for name, value in values.items()}
            )
    return valid_rows


def get_parameter_names(rows: PointRows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _get_value_in_effect(schedule: Schedule, name: str) -> Any:
    """Return the value for a point that omits `name`, under which its runs do not change."""
    base, step = parse_scheduled_name(name)
    role, plain_name = split_role(base)
    start = -1 if step is None else step  # NAME@0 replaces NAME
    if role and not schedule.select_interval([base], start, start):
        if plain_name in SIZE_NAMES:
            return 0
        if (change_step := schedule.find_next_change(start + 1, plain_name)) < math.inf:
            raise FastlexError(
                f"A point omits {name}, but no constant value can replace it, because of "
                f"{plain_name}@{change_step}. Give {name} in every point."
            )
        base = plain_name
    return schedule.select_interval([base], start, start)[base]


def cross_rows_with_grid(
    rows: PointRows, grid: Points, defaults: Mapping[str, ParameterValue], rules: Rules
) -> Points:
    """Combine each row with each grid point. An omitted value keeps the one then in effect."""
    names = get_parameter_names(rows)
    if duplicates := grid.columns.keys() & names:
        raise FastlexError(f"{min(duplicates)} is both in the points and varied. Choose one.")
    check_point_count(len(rows) * len(grid), "The points and the varied values")
    columns = {name: np.tile(values, len(rows)) for name, values in grid.columns.items()}
    schedule = Schedule({**defaults, **columns})
    # A role's value falls back on the value for all agents, so it comes last.
    for name in sorted(names, key=lambda n: ("." in n, parse_scheduled_name(n)[1] or 0, "@" in n)):
        values = np.repeat([row.get(name, np.nan) for row in rows], len(grid))
        if (omitted := np.isnan(values)).any():
            values = np.where(omitted, _get_value_in_effect(schedule, name), values)
        columns[name] = make_column(name, values, rules)
        schedule.update({name: columns[name]})
    return _deduplicate_points(
        Points(LIST, {n: columns[n] for n in [*names, *grid.columns]}), len(rows), len(grid)
    )


def _deduplicate_points(points: Points, row_count: int, grid_size: int) -> Points:
    """Remove duplicate points. Raise if a row contributes no new point."""
    unique_indices = points.find_unique_indices()
    for row in np.setdiff1d(np.arange(row_count), unique_indices // grid_size)[:1]:
        label = points.format_label(row * grid_size) if points.columns else "no values"
        raise FastlexError(f"Point {row + 1} repeats an earlier one: {label}.")
    return points.take(unique_indices)
