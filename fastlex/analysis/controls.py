"""Pairing each point with its control."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlex.config.points import LIST, Points
from fastlex.errors import FastlexError, Option, resolve_name
from fastlex.model.names import normalize_name
from fastlex.parsing.values import format_value
from fastlex.storage.results import Results


def pair_with_controls(
    results: Results, points: np.ndarray, versus: Any
) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """Return the non-control `points`, each one's control, and `versus` with resolved names.

    Points are indices into `results`. A point's control has the parameter values in `versus`, and
    equals the point in all other parameters.
    """
    if not isinstance(versus, Mapping):
        raise FastlexError(
            t"{Option('versus')} takes names and values, "
            t"as in {Option('versus', {'communication': False})}."
        )
    candidates, all_points = results.select_points(versus), results.study.points
    labels = all_points.columns | {"point": results.axes["point"]}
    names = [resolve_name(normalize_name(name), labels, "varied parameter") for name in versus]
    if ambiguous_names := [
        name for name in names if np.ptp(labels[name][candidates].astype(float))
    ]:
        raise FastlexError(t"{Option('versus')} takes one value of {ambiguous_names[0]}.")
    control = {name: labels[name][candidates[0]].item() for name in names}
    text = ", ".join(f"{name}={format_value(value)}" for name, value in control.items())

    points = points[~np.isin(points, candidates)]
    if not len(points):
        raise FastlexError(f"Every selected point has {text}, so there is nothing to compare.")
    if "point" in control or control.keys() == all_points.columns.keys():
        return points, np.full(len(points), candidates[0]), control
    other_names = [name for name in all_points.columns if name not in control]
    point_keys, control_keys = (
        Points(LIST, {n: labels[n][i] for n in other_names}) for i in (points, candidates)
    )
    control_indices = point_keys.find_indices_in(control_keys)
    if (control_indices < 0).any():
        raise FastlexError(
            t"The point {all_points.format_label(points[control_indices.argmin()])} "
            t"has no control: no point with {text} matches its other parameters. "
            t"Select points with {Option('at')}, "
            t"or one control with {Option('versus', {'point': ...}, flag='--versus point=N')}."
        )
    return points, candidates[control_indices], control
