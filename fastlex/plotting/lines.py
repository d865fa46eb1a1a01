"""Figures of a sweep as lines with bands: time series and response curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastlex.analysis.event_times import MedianTime
from fastlex.analysis.intervals import Estimate
from fastlex.errors import FastlexError
from fastlex.plotting import style
from fastlex.plotting.point_view import PointView, check_element_count

MAX_LINES, MAX_DRAWN_BINS = 12, 2000


def _describe_bands(view: PointView) -> str:
    methods = dict.fromkeys(map(view.query.get_method_name, view.query.quantities))
    return f"bands are 95% intervals ({', '.join(methods)})"


def _label_panels(view: PointView, figure: Figure, panels: list[Axes], legend: list[str]) -> None:
    for axes, quantity in zip(panels, view.query.quantities, strict=True):
        axes.set_ylabel(view.format_label(quantity))
        if isinstance(quantity, MedianTime):
            style.set_thousands_format(axes.yaxis)
        if view.query.is_difference:
            style.draw_zero_line(axes)
    if legend:
        style.add_side_legend(figure, panels[0], ",\n".join(legend))


@style.apply_style
def plot_series(view: PointView) -> Figure:
    query, results = view.query, view.query.results
    check_element_count(len(query.points), MAX_LINES, "lines")
    drawn_bins = slice(None, None, -(-len(results.steps) // MAX_DRAWN_BINS))
    figure, panels = style.create_panels(len(query.quantities))
    for axes, series in zip(
        panels, query.expand_over_bins(drawn_bins).compute_estimates(), strict=True
    ):
        for i, colour in enumerate(style.get_sequential_colours(len(query.points))):
            label = ", ".join(style.format_tick(values[i]) for values in view.varied.values())
            style.draw_band(
                axes, results.steps[drawn_bins], series.select(i), i, color=colour, label=label
            )
        style.reveal_overlaps(axes)
        style.configure_step_axis(axes, results.steps[-1])
        style.mark_changes(axes, results.study.parameters)
    _label_panels(view, figure, panels, list(view.varied))
    return view.finalize_figure(figure, _describe_bands(view), shows_bin_range=False)


@style.apply_style
def plot_curve(view: PointView) -> Figure:
    """Plot against one varied parameter, with a line per combination of the others."""
    if not view.varied:
        raise FastlexError("A curve needs a varied parameter.")
    x_name = view.rank_axes()[0]
    x, line_names = view.axes[x_name], [name for name in view.axes if name != x_name]
    settings = np.column_stack(
        [np.zeros(len(view.varied[x_name])), *(view.varied[n] for n in line_names)]
    )
    _, first_indices, line_indices = np.unique(
        settings, axis=0, return_index=True, return_inverse=True
    )
    check_element_count(len(first_indices), MAX_LINES, "lines")
    figure, panels = style.create_panels(len(view.query.quantities))
    for axes, estimate in zip(panels, view.compute_estimates(), strict=True):
        grids = np.full((len(estimate), len(first_indices), len(x)), np.nan)
        grids[:, line_indices.ravel(), np.searchsorted(x, view.varied[x_name])] = estimate
        for i, colour in enumerate(style.get_sequential_colours(len(first_indices))):
            label = ", ".join(
                style.format_tick(view.varied[name][first_indices[i]]) for name in line_names
            )
            line = Estimate(*grids[:, i])
            style.draw_band(axes, x.astype(np.float64), line, i, color=colour, label=label)
        style.reveal_overlaps(axes)
        style.configure_parameter_axis(axes, x_name, x)
    _label_panels(view, figure, panels, line_names)
    return view.finalize_figure(figure, _describe_bands(view))
