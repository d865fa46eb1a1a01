"""The points of a study. A point assigns one value to each varied parameter."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastlex.errors import FastlexError, resolve_name
from fastlex.model.names import NO_RULES, normalize_name, resolve_parameter
from fastlex.model.parameters import make_unbounded_parameter
from fastlex.model.rules import Rules
from fastlex.parsing.values import ROUNDING_TOLERANCE, expand_ranges, format_value, parse_int

GRID, LIST = "grid", "list"
MAX_POINTS = 10**7


def make_column(name: str, values: Any, rules: Rules = NO_RULES) -> np.ndarray:
    return np.asarray(values, resolve_parameter(name, rules).dtype)


def check_point_count(count: int, cause: str) -> None:
    if count > MAX_POINTS:
        raise FastlexError(f"{cause} make {count:,} points. A file holds at most {MAX_POINTS:,}.")


def _snap_values(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Replace each of `values` by the nearest of `targets` if they differ only by rounding."""
    if values.dtype.kind != "f":
        return values
    targets = np.sort(targets)
    upper_indices = np.minimum(np.searchsorted(targets, values), len(targets) - 1)
    low, high = targets[np.maximum(upper_indices - 1, 0)], targets[upper_indices]
    nearest = np.where(values - low < high - values, low, high)
    is_close = np.abs(nearest - values) <= ROUNDING_TOLERANCE * np.abs(values)
    return np.where(is_close & (nearest.astype("f4") == values.astype("f4")), nearest, values)


@dataclass(frozen=True, eq=False)
class Points:
    """`columns` maps each varied parameter to its values, indexed [point].

    `kind` is GRID, LIST or the kind of a sampled `design`. A grid's axes are sorted.
    """

    kind: str
    columns: dict[str, np.ndarray]
    design: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_axes(cls, axes: Mapping[str, np.ndarray]) -> Points:
        check_point_count(math.prod(map(len, axes.values())), f"The values of {', '.join(axes)}")
        mesh = np.meshgrid(*map(np.sort, axes.values()), indexing="ij")
        return cls(GRID, {name: values.ravel() for name, values in zip(axes, mesh, strict=True)})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), [None]))

    @property
    def axes(self) -> dict[str, np.ndarray]:
        return {name: np.unique(values) for name, values in self.columns.items()}

    def get_values(self, index: int) -> dict[str, Any]:
        return {name: values[index].item() for name, values in self.columns.items()}

    def format_label(self, index: int) -> str:
        return ", ".join(
            f"{name}={format_value(value)}" for name, value in self.get_values(index).items()
        )

    def compute_sort_keys(self, names: Sequence[str]) -> np.ndarray:
        """Return one sortable key per point. Keys are equal if the values of `names` are."""
        rows = np.column_stack([np.zeros(len(self)), *(self.columns[name] for name in names)])
        return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()

    def find_unique_indices(self) -> np.ndarray:
        """Return the index of the first occurrence of each distinct point."""
        return np.sort(np.unique(self.compute_sort_keys(list(self.columns)), return_index=True)[1])

    def take(self, indices: np.ndarray) -> Points:
        return Points(LIST, {name: values[indices] for name, values in self.columns.items()})

    def snap_values_to(self, other: Points) -> Points:
        """Adopt the values of `other` that differ only by rounding (0.30000000000000004, 0.3)."""
        columns = {name: _snap_values(v, other.columns[name]) for name, v in self.columns.items()}
        return replace(self, columns=columns)

    def find_indices_in(self, other: Points) -> np.ndarray:
        """Return each point's index in `other`, or -1. A prefix of `other` keeps its indices."""
        keys, other_keys = (
            self.compute_sort_keys(list(self.columns)),
            other.compute_sort_keys(list(self.columns)),
        )
        if np.array_equal(keys, other_keys[: len(keys)]):
            return np.arange(len(keys))
        keys = self.snap_values_to(other).compute_sort_keys(list(self.columns))
        order = np.argsort(other_keys, kind="stable")
        indices = order[np.minimum(np.searchsorted(other_keys[order], keys), len(order) - 1)]
        return np.where(other_keys[indices] == keys, indices, -1)

    def select_indices(self, at: Mapping[str, Any] | None) -> np.ndarray:
        """Return the indices of the points that match `at`. The key "point" selects by index."""
        mask = np.ones(len(self), bool)
        for key, values in (at or {}).items():
            name = resolve_name(normalize_name(key), [*self.columns, "point"], "varied parameter")
            if name == "point":
                column = np.arange(len(self))
                requested: Any = [
                    parse_int(v, name, 0, len(self) - 1) for v in expand_ranges(values, name, True)
                ]
            else:
                column = self.columns[name]
                parameter = make_unbounded_parameter(name, type(column[0].item()), "file")
                requested = [
                    parameter.parse_value(v)
                    for v in expand_ranges(values, name, parameter.value_type is int)
                ]
                requested = _snap_values(np.array(requested), column)
            if absent := np.setdiff1d(requested, column).tolist():
                present = ", ".join(map(format_value, np.unique(column)[:12]))
                raise FastlexError(
                    f"No point has {name}={format_value(absent[0])}. Values include {present}."
                )
            mask &= np.isin(column, requested)
        if not mask.any():
            raise FastlexError(f"No point has those values of {', '.join(at or ())} together.")
        return np.flatnonzero(mask)


def merge_points(parts: Sequence[Points]) -> Points:
    """Return the union of `parts`, which must vary the same parameters."""
    names = list(parts[0].columns)
    if any(part.design for part in parts):
        longest = max(parts, key=len)
        for part in parts:
            is_prefix = np.array_equal(
                part.compute_sort_keys(names), longest.compute_sort_keys(names)[: len(part)]
            )
            if part.kind != longest.kind or not is_prefix:
                raise FastlexError("the designs differ; only sobol and saltelli can gain samples")
        return longest
    parts = [parts[0], *(part.snap_values_to(parts[0]) for part in parts[1:])]
    concatenated = Points(
        LIST, {name: np.concatenate([p.columns[name] for p in parts]) for name in names}
    )
    if all(part.kind == GRID for part in parts):
        return Points.from_axes(concatenated.axes)
    return concatenated.take(concatenated.find_unique_indices())
