"""Shared colours, layout and axis formatting for figures."""

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from itertools import compress
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Affine2D

from fastlex.analysis.intervals import Estimate
from fastlex.model.names import parse_scheduled_name
from fastlex.parsing.values import format_value
from fastlex.plotting.figure import RC_PARAMS, StyledFigure

# Okabe and Ito's palette, which readers with colour blindness can tell apart
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>PX*ph"
GREY, DARK_GREY = "#777777", "#555555"
PANEL_SIZE = (3.6, 2.7)  # inches
MAX_MARKED, MAX_VERTICES, MAX_NAMED_CHANGES = 25, 4000, 6
OVERLAP_TOLERANCE = 0.008  # of the y range, which is about a line's width
MIN_STRIPE_COUNT, MAX_MARKER_SIZE, MAX_NESTED_MARKERS = 36, 10, 8
MAX_TICK_CHARACTERS = 34  # that fit side by side under a panel
MIN_LINE_LENGTH, LEGEND_LINE_LENGTH = 12, 32  # in a line of a label


def apply_style[**Arguments](draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Decorate `draw` to run with RC_PARAMS, leaving the global rcParams unchanged."""

    @wraps(draw)
    def styled_draw(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        with mpl.rc_context(RC_PARAMS):
            return draw(*args, **kwargs)

    return styled_draw


def get_caption_colour() -> str:
    """Return the style's text colour, moved toward its background. The default is DARK_GREY."""
    text, background = (to_rgb(mpl.rcParams[name]) for name in ("text.color", "figure.facecolor"))
    return to_hex(tuple(np.average([text, background], axis=0, weights=[2, 1])))


def create_panels(
    count: int, columns: int | None = None, extra_width: float = 0
) -> tuple[Figure, list[Axes]]:
    columns = columns or (count if count <= 3 else 2 if count == 4 else 3)
    rows, scale = math.ceil(count / columns), 1.35 if count == 1 else 1
    figure = StyledFigure(
        scale * PANEL_SIZE[0] * columns + extra_width, scale * PANEL_SIZE[1] * rows + 0.25
    )
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _wrap_lines(text: str, line_length: int) -> str:
    return "\n".join(textwrap.fill(line, line_length) for line in text.split("\n"))


def _wrap_to_fit(label: Text, text: str, max_pixels: float) -> bool:
    """Wrap `text` into `label` until it fits `max_pixels`. Return whether `label` changed."""
    before, dimension = label.get_text(), int(label.get_rotation() == 90)
    line_length = max(map(len, before.split("\n")))
    while (
        line_length > MIN_LINE_LENGTH
        and (length := label.get_window_extent().size[dimension]) > max_pixels
    ):
        line_length = max(
            MIN_LINE_LENGTH, min(line_length - 1, int(line_length * max_pixels / length))
        )
        label.set_text(_wrap_lines(text, line_length))
    return label.get_text() != before


def fit_labels(figure: Figure) -> None:
    """Wrap labels that are longer than their axes, which constrained layout does not do."""
    labels = [
        (axes, dimension, label, label.get_text())
        for axes in figure.axes
        for dimension, label in ((0, axes.xaxis.label), (0, axes.title), (1, axes.yaxis.label))
    ]
    layout: Any = figure.get_layout_engine()
    while sum(
        _wrap_to_fit(label, text, axes.bbox.size[dimension])
        for axes, dimension, label, text in labels
    ):
        layout.execute(figure)  # wrapped labels shrink the panels


def add_caption(figure: Figure, text: str) -> None:
    label = figure.supxlabel(text, color=get_caption_colour())
    line = label.get_window_extent().height
    _wrap_to_fit(label, text, 0.95 * figure.bbox.width)
    figure.set_figheight(
        (figure.bbox.height + label.get_window_extent().height - line) / figure.dpi
    )


def add_side_legend(figure: Figure, axes: Axes, title: str) -> None:
    """Add the legend of `axes` on the right, and enlarge `figure` to fit it."""
    handles, labels = axes.get_legend_handles_labels()
    labels, title = (
        [_wrap_lines(text, LEGEND_LINE_LENGTH) for text in labels],
        _wrap_lines(title, LEGEND_LINE_LENGTH),
    )
    legend = figure.legend(handles, labels, loc="outside right upper", title=title)
    width, height = np.divide(legend.get_window_extent().size, figure.dpi)
    figure.set_size_inches(figure.get_figwidth() + width, max(figure.get_figheight(), height + 0.5))


def get_sequential_colours(count: int) -> Sequence[Any]:
    return (
        COLOURS[:count]
        if count <= 2
        else list(mpl.colormaps["viridis"](np.linspace(0, 0.88, count)))
    )


def _downsample(x: Any, value: Any, low: Any, high: Any) -> list[np.ndarray]:
    """Keep each segment's minimum and maximum. Segments suit both linear and log axes."""
    spaced = np.linspace(1, len(x), MAX_VERTICES // 4), np.geomspace(1, len(x), MAX_VERTICES // 4)
    starts = np.unique(np.concatenate(spaced).astype(int)) - 1
    lowest, low = np.fmin.reduceat([value, low], starts, axis=1)
    highest, high = np.fmax.reduceat([value, high], starts, axis=1)
    return [x[starts].repeat(2), np.c_[lowest, highest].ravel(), low.repeat(2), high.repeat(2)]


def draw_band(axes: Axes, x: Any, estimate: Estimate, index: int = 0, **style: Any) -> None:
    """Draw a line and its interval, omitting censored times. `index` selects the style."""
    value, low, high = (np.where(np.isinf(estimate.value), np.nan, part) for part in estimate[:3])
    if len(x) > MAX_VERTICES:
        x, value, low, high = _downsample(x, value, low, high)
    style = {"color": COLOURS[index % len(COLOURS)]} | style
    marker = MARKERS[index % len(MARKERS)] if len(x) <= MAX_MARKED else None
    axes.plot(x, value, marker=marker, **style)
    axes.fill_between(x, low, high, color=style["color"], alpha=0.25, linewidth=0)


def _find_overlapping_lines(lines: Sequence[Line2D]) -> list[Line2D]:
    """Return the `lines` that have a segment, or their only point, close to another line."""
    if len({np.size(line.get_xdata()) for line in lines}) != 1:
        return []
    values = np.array([line.get_ydata() for line in lines], float)  # [line, vertex]
    tolerance = OVERLAP_TOLERANCE * np.ptp(lines[0].axes.get_ylim())  # type: ignore[union-attr]
    is_close = np.abs(values[:, None] - values) <= tolerance
    is_close[np.diag_indices(len(lines))] = False
    if values.shape[1] > 1:
        is_close = is_close[..., 1:] & is_close[..., :-1]
    return list(compress(lines, is_close.any(axis=(1, 2))))


def reveal_overlaps(axes: Axes) -> None:
    """Keep coinciding lines visible. Call it when `axes` holds only lines with the same x values.

    The panel is divided into vertical stripes, and the overlapping lines take turns to be on top,
    so a shared stretch alternates between their colours. A few markers get nested sizes.
    """
    lines = _find_overlapping_lines(list(axes.lines))
    if not lines:
        return
    stripe_count = max(MIN_STRIPE_COUNT, 4 * len(lines))
    sizes = np.linspace(min(2 + 2.5 * len(lines), MAX_MARKER_SIZE), 3, len(lines))
    for index, (line, size) in enumerate(zip(lines, sizes, strict=True)):
        if np.size(line.get_xdata()) <= MAX_NESTED_MARKERS:  # more would cover the lines
            line.set(markersize=size, markerfacecolor="auto" if line is lines[-1] else "none")
        if line is lines[-1]:  # it is on top already
            break
        stripes = [
            Path.unit_rectangle().transformed(
                Affine2D().translate(stripe, 0).scale(1 / stripe_count, 1)
            )
            for stripe in range(index, stripe_count, len(lines))
        ]
        overlay = LineCollection(
            [line.get_xydata()],
            colors=[line.get_color()],
            linewidths=line.get_linewidth(),
            zorder=line.get_zorder() + 0.1,
        )
        axes.add_collection(overlay, autolim=False)
        overlay.set_clip_path(Path.make_compound_path(*stripes), axes.transAxes)


def draw_zero_line(axes: Axes) -> None:
    axes.axhline(0, color=GREY, linewidth=0.7, zorder=1)


def set_thousands_format(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))


def configure_step_axis(axes: Axes, last_step: int) -> None:
    axes.set(xlabel="Step", xlim=(0, last_step * 1.02))
    set_thousands_format(axes.xaxis)


def mark_changes(axes: Axes, names: Iterable[str]) -> None:
    """Draw a vertical line at the step of each NAME@STEP in `names`."""
    changes: dict[int, list[str]] = {}
    for name, step in map(parse_scheduled_name, names):
        if step and step <= axes.get_xlim()[1]:
            changes.setdefault(step, []).append(name)
    labels: dict[float, list[str]] = {}  # nearby changes share a label
    for step, changed in sorted(changes.items()):
        axes.axvline(step, color=GREY, linestyle=":", linewidth=1, zorder=1)
        nearby_steps = [
            label_step for label_step in labels if step - label_step < 0.05 * axes.get_xlim()[1]
        ]
        labels.setdefault(nearby_steps[0] if nearby_steps else step, []).extend(changed)
    for label_step, changed in labels.items() if len(labels) <= MAX_NAMED_CHANGES else ():
        axes.annotate(
            textwrap.shorten(
                ", ".join(dict.fromkeys(changed)), LEGEND_LINE_LENGTH, placeholder="..."
            ),
            (label_step, 0.02),
            (-1, 0),
            xycoords=axes.get_xaxis_transform(),
            textcoords="offset points",
            rotation=90,
            ha="right",
            va="bottom",
            fontsize=7,
            color=get_caption_colour(),
        )


def format_tick(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float | np.floating) else format_value(value)


def configure_parameter_axis(axes: Axes, name: str, values: np.ndarray) -> None:
    """Set the x axis for sorted unique `values`; logarithmic if their spacing is nearer to that."""
    axes.set_xlabel(name)
    low, high = float(values[0]), float(values[-1])
    middle = values[(len(values) - 1) // 2 : len(values) // 2 + 1].mean()
    if (
        low > 0
        and high >= 5 * low
        and abs(middle - math.sqrt(low * high)) < abs(middle - (low + high) / 2)
    ):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
    axes.update_datalim([(low, 0), (high, 0)], updatey=False)  # also where there is no value
    axes.autoscale_view()
    if len(values) <= 9:
        positions = np.ravel(axes.xaxis.get_transform().transform(values.astype(float)))
        texts = list(map(format_tick, values))
        min_spacings = np.convolve(list(map(len, texts)), [0.5, 0.5], "valid") + 1
        if np.all(np.diff(positions) >= np.ptp(positions) * min_spacings / MAX_TICK_CHARACTERS):
            axes.set_xticks(values.astype(float), texts)
