"""Figures of a sweep with many points: heat maps and scatter plots."""

import math
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LogNorm, Normalize
from matplotlib.figure import Figure

from fastlex.errors import FastlexError
from fastlex.plotting import style
from fastlex.plotting.point_view import PointView, check_element_count

MAX_PANELS, MAX_WRITTEN_CELLS, MAX_DOTS = 24, 64, 100_000
DENSITY_CELLS = 150  # along each side


def _build_colour_scale(values: np.ndarray, is_difference: bool) -> dict[str, Any]:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if is_difference:
        return {"cmap": "RdBu", "norm": CenteredNorm(0, max(-low, high) or 1)}
    return {"cmap": "viridis", "norm": Normalize(low, high)}


def _draw_map(
    axes: Axes, grid: np.ndarray, axis_values: dict[str, np.ndarray], scale: dict[str, Any]
) -> Any:
    axes.set_facecolor("#C8C8C8")
    image: Any = axes.imshow(
        grid.T, origin="lower", aspect="auto", interpolation_stage="data", **scale
    )
    for axis, (name, values) in zip((axes.xaxis, axes.yaxis), axis_values.items(), strict=True):
        label_length = max(
            len(style.format_tick(value)) for value in values[:: -(-len(values) // 8)]
        )
        max_tick_count = (
            min(8, style.MAX_TICK_CHARACTERS // (label_length + 1)) if axis is axes.xaxis else 8
        )
        ticks = range(0, len(values), -(-len(values) // max(max_tick_count, 2)))
        axis.set_ticks(ticks, [style.format_tick(values[i]) for i in ticks])
        axis.set_label_text(name)
    if grid.size <= MAX_WRITTEN_CELLS and len(grid) <= 8:
        largest = max(-image.norm.vmin, image.norm.vmax)
        number_format = "z,.0f" if largest >= 100 else "z.2f" if largest >= 0.05 else "z.3f"
        for (column, row), value in np.ndenumerate(grid):
            if np.isfinite(value):
                brightness = np.dot(image.to_rgba(value)[:3], (0.3, 0.6, 0.1))
                font = {"fontsize": 6.5, "color": "black" if brightness > 0.5 else "white"}
                axes.text(column, row, format(value, number_format), font, ha="center", va="center")
    return image


@style.apply_style
def plot_heatmap(view: PointView) -> Figure:
    """Plot against two varied parameters, with a panel per combination of the others."""
    if len(view.axes) < 2:
        raise FastlexError("A heat map needs two varied parameters.")
    axis_names, quantities = view.rank_axes()[:2], view.query.quantities
    axis_names = axis_names if view.x else [name for name in view.axes if name in axis_names]
    panel_values = {name: values for name, values in view.axes.items() if name not in axis_names}
    count = math.prod(map(len, panel_values.values()))
    check_element_count(count * len(quantities), MAX_PANELS, "panels")
    axis_values = {name: view.axes[name] for name in axis_names}
    titles = [
        ", ".join(
            f"{n} = {style.format_tick(v)}" for n, v in zip(panel_values, values, strict=True)
        )
        for values in product(*panel_values.values())
    ]
    columns = len(list(panel_values.values())[-1]) if panel_values else None
    figure, panels = style.create_panels(
        count * len(quantities), columns if columns and columns <= 4 else None, 0.9
    )
    has_missing = False
    for i, (quantity, estimate) in enumerate(
        zip(quantities, view.compute_estimates(), strict=True)
    ):
        grids = view.arrange_on_grid(estimate.value, [*panel_values, *axis_names])
        scale, quantity_panels = (
            _build_colour_scale(grids, view.query.is_difference),
            panels[i * count : (i + 1) * count],
        )
        for axes, grid, title in zip(
            quantity_panels, grids.reshape(-1, *grids.shape[-2:]), titles, strict=True
        ):
            image = _draw_map(axes, grid, axis_values, scale)
            axes.set_title(title)
        figure.colorbar(
            image, ax=quantity_panels, label=view.format_label(quantity), format="{x:,g}"
        )
        has_missing |= not np.isfinite(grids).all()
    return view.finalize_figure(figure, *["grey cells have no value"] * has_missing)


def _draw_dots(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    axes.plot(
        x,
        y,
        "o",
        color=style.COLOURS[0],
        markersize=np.interp(np.log10(len(x)), [1, 5], [5, 0.8]),
        markeredgewidth=0,
        alpha=min(1, 30 / len(x) ** 0.5),
        rasterized=True,
    )


def _draw_density(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """Draw a 2D histogram. Millions of markers would be slow, and would overlap."""

    def bin_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, span = values.min(), np.ptp(values) or 1
        indices = ((values - low) * ((DENSITY_CELLS - 1) / span) + 0.5).astype(np.int32)
        return indices, low + (np.arange(DENSITY_CELLS + 1) - 0.5) * span / (DENSITY_CELLS - 1)

    if (is_finite := np.isfinite(y)).any():
        scale = axes.xaxis.get_transform()
        (columns, xs), (rows, ys) = (
            bin_values(scale.transform(x[is_finite])),
            bin_values(y[is_finite]),
        )
        counts = np.bincount(rows * DENSITY_CELLS + columns, minlength=DENSITY_CELLS**2)
        mesh_options: dict[str, Any] = {"cmap": "Blues", "norm": LogNorm(0.05), "rasterized": True}
        axes.pcolormesh(
            scale.inverted().transform(xs), ys, counts.reshape(DENSITY_CELLS, -1), **mesh_options
        )


@style.apply_style
def plot_scatter(view: PointView) -> Figure:
    """Each point's value against each parameter, for points that form no grid."""
    if not view.varied:
        raise FastlexError("A scatter plot needs a varied parameter.")
    names, quantities = [view.x] if view.x else list(view.varied), view.query.quantities
    count, is_dense = len(names), len(view.query.points) > MAX_DOTS
    columns = count if 1 < count <= 4 and len(quantities) > 1 else 4 if count > 6 else None
    figure, panels = style.create_panels(count * len(quantities), columns)
    for i, (quantity, estimate) in enumerate(
        zip(quantities, view.compute_estimates(), strict=True)
    ):
        for axes, name in zip(panels[i * count :], names, strict=False):
            style.configure_parameter_axis(axes, name, view.axes[name])
            x = view.varied[name]
            (_draw_density if is_dense else _draw_dots)(axes, x.astype(np.float64), estimate.value)
            axes.set_ylabel(view.format_label(quantity))
            if view.query.is_difference:
                style.draw_zero_line(axes)
    return view.finalize_figure(
        figure, *["darker cells hold more points, on a log scale"] * is_dense
    )
