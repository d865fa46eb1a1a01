"""Selecting and rendering the figures of a report."""

import base64
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from fastlex.analysis import sobol
from fastlex.analysis.event_times import MedianTime
from fastlex.analysis.quantities import Quantity
from fastlex.analysis.queries import Query
from fastlex.errors import FastlexError
from fastlex.plotting.figure import LIGHT_RC_PARAMS, render_figure
from fastlex.plotting.lines import MAX_LINES
from fastlex.plotting.point_view import PointView
from fastlex.plotting.query_figures import DEFAULT_PLOT_MEASURES, KINDS, choose_kind
from fastlex.plotting.sobol_bars import plot_sobol_indices

MAX_PANELS_PER_FIGURE, MAX_CURVE_LINES, MAX_HEATMAPS = 6, 4, 9
MAX_DEFAULT_QUANTITIES, SAMPLED_SERIES_COUNT, MAX_LEGEND_PARAMETERS = 6, 6, 3
CSS_PIXELS_PER_INCH = 110


class ReportFigure(NamedTuple):
    caption: str
    url: str
    width: int  # in CSS pixels


def take_evenly(query: Query, max_count: int) -> Query:
    """Return `query` for at most `max_count` of its points, evenly spaced in their order."""
    point_count = len(query.points)
    indices = np.linspace(0, point_count - 1, min(point_count, max_count)).round().astype(int)
    controls = None if query.controls is None else query.controls[indices]
    return replace(query, points=query.points[indices], controls=controls)


def _select_quantities(query: Query) -> list[Quantity]:
    """By default: those of `plot`, the measures of the rules, and the world's first share."""
    if query.is_explicit:
        return query.quantities
    study, by_name = query.results.study, {q.name: q for q in query.quantities}
    names = [*DEFAULT_PLOT_MEASURES, *study.rules.measures, *list(study.world.shares)[:1]]
    selected = [by_name[name] for name in names if name in by_name]
    return (selected or query.quantities)[:MAX_DEFAULT_QUANTITIES]


def _choose_layout(view: PointView) -> tuple[str, int]:
    """Return a kind of figure that fits any number of points, and its panels per quantity."""
    kind, sizes = choose_kind(view), [len(view.axes[name]) for name in view.rank_axes()]
    if kind != "scatter" and math.prod(sizes[1:]) <= MAX_CURVE_LINES:
        return "curve", 1  # unlike a heat map, it shows the intervals
    if kind != "scatter" and math.prod(sizes[2:]) <= MAX_HEATMAPS:
        return "heatmap", math.prod(sizes[2:])
    return "scatter", len(sizes)


def _plot_groups(query: Query, kind: str, size: int, text: str) -> Iterator[tuple[str, Figure]]:
    """Yield a caption and a figure for each `size` quantities. `text` ends the captions."""
    for group in batched(query.quantities, size, strict=False):
        view = PointView(replace(query, quantities=list(group)))
        yield f"{', '.join(quantity.name for quantity in group)} {text}.", KINDS[kind](view)


def _plot_parameters(view: PointView) -> Iterator[tuple[str, Figure]]:
    kind, panel_count = _choose_layout(view)
    size = MAX_PANELS_PER_FIGURE if panel_count == 1 else 1
    yield from _plot_groups(view.query, kind, size, f"by {', '.join(view.varied)}")


def _plot_series(view: PointView) -> Iterator[tuple[str, Figure]]:
    query, text = view.query, "over time"
    if len(query.points) > MAX_LINES:
        text += f", at {SAMPLED_SERIES_COUNT} of the {len(query.points):,} points"
        query = take_evenly(query, SAMPLED_SERIES_COUNT)
    quantities: list[Quantity] = [q for q in query.quantities if not isinstance(q, MedianTime)]
    yield from _plot_groups(
        replace(query, quantities=quantities), "series", MAX_PANELS_PER_FIGURE, text
    )


def _plot_sensitivity(query: Query) -> Iterator[tuple[str, Figure]]:
    """Yield the Sobol indices of the first quantity that has any, if the design is complete."""
    results = query.results
    if query.is_difference or len(query.points) < len(results.study.points):
        return
    for quantity in query.quantities if results.done.all() else ():
        with suppress(FastlexError):  # another design, or a constant or missing value
            sobol.check_design(results)
            frame = sobol.build_sobol_table(replace(query, quantities=[quantity]))
            yield f"Sobol indices of {quantity.name}.", plot_sobol_indices(frame)
            return


def _plot_figures(query: Query) -> Iterator[tuple[str, Figure]]:
    view = PointView(replace(query, quantities=_select_quantities(query)))
    yield from _plot_sensitivity(view.query)
    if view.varied:
        yield from _plot_parameters(view)
    has_series = len(query.results.steps) > 1 and len(view.varied) <= MAX_LEGEND_PARAMETERS
    if has_series or not view.varied:
        yield from _plot_series(view)


@mpl.rc_context(LIGHT_RC_PARAMS)
def render_figures(query: Query) -> list[ReportFigure]:
    """Return the figures as data URLs."""
    return [
        ReportFigure(
            caption,
            f"data:image/png;base64,{base64.b64encode(render_figure(figure, '.png')).decode()}",
            round(figure.get_figwidth() * CSS_PIXELS_PER_INCH),
        )
        for caption, figure in _plot_figures(query)
    ]
