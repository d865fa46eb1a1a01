"""Pairing the points of two results, A and B, by their parameter values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastlex.config.points import LIST, Points
from fastlex.errors import FastlexError, Option, resolve_name
from fastlex.model.names import normalize_name
from fastlex.parsing.values import format_value
from fastlex.storage.results import Results

MAX_LISTED_VALUES = 6


class PointPairs(NamedTuple):
    """`indices` holds each pair's index in A and in B. `points` has the pairs' varied values."""

    points: Points
    indices: list[np.ndarray]
    notes: list[str]


def _select_points(results: Results, at: Mapping[str, Any]) -> np.ndarray:
    try:
        return results.select_points(at)
    except FastlexError as error:
        raise FastlexError(t"{results.name}: {error}") from None


def _match_fixed_values(
    results: Results, indices: np.ndarray, other: Results, at: Mapping[str, Any]
) -> tuple[np.ndarray, list[str]]:
    """Restrict `indices` to the values that `other` fixes, where `at` does not select others."""
    notes = []
    for name, column in results.study.points.columns.items():
        if name not in other.study.fixed_values:
            continue
        value = other.study.fixed_values[name]
        setting = f"{name}={format_value(value)}"
        target = Points(LIST, {name: np.array([value])})
        is_match = Points(LIST, {name: column[indices]}).find_indices_in(target) == 0
        if name in at or not is_match.any():
            notes.append(f"Each {name} of {results.name} is paired with {setting} of {other.name}.")
        elif not is_match.all():
            indices = indices[is_match]
            notes.append(
                f"Only {setting} of {results.name} is used, because {other.name} fixes that value."
            )
    return indices, notes


def _list_values(values: np.ndarray) -> str:
    unique = np.unique(values)
    texts = [format_value(value) for value in unique[:MAX_LISTED_VALUES]]
    return ", ".join(texts + ["..."] * (len(unique) > MAX_LISTED_VALUES))


def _make_disjoint_error(sides: list[Results], keys: list[Points]) -> FastlexError:
    """Name the parameter that has the fewest values in common."""
    a, b = (points.columns for points in keys)
    name = min(a, key=lambda name: len(np.intersect1d(a[name], b[name])))
    return FastlexError(
        f"{sides[0].name} and {sides[1].name} have no point in common: {name} is "
        f"{_list_values(a[name])} in the first, and {_list_values(b[name])} in the second. "
        "Sweep both at the same points."
    )


def _resolve_selection(at: Any, sides: list[Results]) -> dict[str, Any]:
    if not isinstance(at, Mapping | None):
        raise FastlexError(
            t"{Option('at')} takes names and values, as in {Option('at', {'duration': 10})}."
        )
    names = [*sides[0].study.points.columns, *sides[1].study.points.columns, "point"]
    return {
        resolve_name(normalize_name(name), dict.fromkeys(names), "varied parameter"): values
        for name, values in (at or {}).items()
    }


def pair_points(a: Results, b: Results, at: Mapping[str, Any] | None) -> PointPairs:
    """Pair the points that are equal in the parameters that both `a` and `b` vary.

    If only one side varies a parameter, its points share a point of the other side. Each name in
    `at` applies to the sides that vary it, and "point" applies to `a`.
    """
    sides, notes, selections = [a, b], [], []
    at = _resolve_selection(at, sides)
    for results, other in (sides, sides[::-1]):
        names = [*results.study.points.columns, *["point"] * (results is a)]
        indices = _select_points(results, {name: at[name] for name in at if name in names})
        indices, side_notes = _match_fixed_values(results, indices, other, at)
        selections.append(indices)
        notes += side_notes
    selected = [side.study.points.take(i) for side, i in zip(sides, selections, strict=True)]
    shared_names = [name for name in selected[0].columns if name in selected[1].columns]
    unshared_names = [
        [n for n, v in points.columns.items() if n not in shared_names and (v != v[0]).any()]
        for points in selected
    ]
    if all(unshared_names):
        raise FastlexError(
            t"Only {a.name} varies {unshared_names[0][0]}, and only {b.name} varies "
            t"{unshared_names[1][0]}, so their points do not pair. "
            t"Select one value of either with {Option('at')}."
        )
    # Each point of the side with further parameters looks up its point on the other side.
    outer, inner = (1, 0) if unshared_names[1] else (0, 1)
    keys = [Points(LIST, {n: points.columns[n] for n in shared_names}) for points in selected]
    matches = np.broadcast_to(keys[outer].find_indices_in(keys[inner]), len(selections[outer]))
    if (matches < 0).all():
        raise _make_disjoint_error(sides, keys)
    paired = {
        outer: selections[outer][matches >= 0],
        inner: selections[inner][matches[matches >= 0]],
    }
    for index, (side, indices) in enumerate(zip(sides, selections, strict=True)):
        if len(unpaired := indices[~np.isin(indices, paired[index])]):
            notes.append(
                f"Points of {side.name} without a partner are left out: {len(unpaired):,} of "
                f"{len(indices):,}, such as {side.study.points.format_label(unpaired[0])}."
            )
    columns = a.study.points.take(paired[0]).columns | b.study.points.take(paired[1]).columns
    points = Points(LIST, columns, sides[outer].study.points.design)
    return PointPairs(points, [paired[0], paired[1]], notes)
