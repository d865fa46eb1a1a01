"""Figures of the array-valued measures: words rising and falling, and the understanding matrix."""

from itertools import chain, repeat
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fastlex.analysis.queries import format_bin_range
from fastlex.config.seeds import MAX_SEED, format_seed_ranges
from fastlex.errors import FastlexError
from fastlex.kernels.roles import split_role
from fastlex.model.measures import LEXICON
from fastlex.model.words import SYLLABLES, format_word
from fastlex.parsing.values import parse_int
from fastlex.plotting import style
from fastlex.plotting.captions import describe_run
from fastlex.plotting.figure import StyledFigure
from fastlex.plotting.point_view import PointView, check_element_count

MAX_LEXICON_PANELS, MAX_MATRIX_PANELS, MAX_COLUMNS = 48, 24, 4
MAX_DRAWN_BINS, MAX_WRITTEN_MEANINGS = 1000, 8
LEXICON_PANEL_SIZE = (2.9, 1.9)  # inches
LABEL_SIZE = (0.1, 0.11)  # the room that a word's label needs, as shares of a panel
LEGEND_ENTRY_INCHES = 0.85
# The palette without black, then Matplotlib's light colours without grey
WORD_COLOURS = (*style.COLOURS[:-1], *mpl.colormaps["tab20"]([1, 3, 5, 7, 9, 11, 13, 17, 19]))
RARE_WORD_COLOUR = "#BBBBBB"


def _find_seed_index(view: PointView, seed: Any) -> int:
    """Return the index of `seed` or, for None, of the first seed that is done at every point."""
    results = view.query.results
    seeds, is_done = results.study.seeds, results.done[:, view.query.points].all(axis=1)
    matches = is_done if seed is None else is_done & (seeds == parse_int(seed, "seed", 0, MAX_SEED))
    if not matches.any():
        done_seeds = format_seed_ranges(np.sort(seeds[is_done]))[:200] if is_done.any() else "none"
        raise FastlexError(
            f"{results.name} has no {'seed' if seed is None else f'seed {seed}'} that is done at "
            f"every plotted point. The seeds that are: {done_seeds}."
        )
    return int(matches.argmax())


def _get_meanings(view: PointView, axis: str, point: int) -> dict[int, str]:
    """Return the names of a point's meanings, by their index along `axis`."""
    results = view.query.results
    labels, names = results.axes[axis].tolist(), results.list_meanings()
    if not names:
        return {index: f"meaning {label}" for index, label in enumerate(labels)}
    return {i: names[point][label] for i, label in enumerate(labels) if label < len(names[point])}


def _format_point(view: PointView, position: int) -> str:
    return ", ".join(f"{n} = {style.format_tick(v[position])}" for n, v in view.varied.items())


def _add_run_caption(figure: Figure, view: PointView, seed_index: int, note: str) -> Figure:
    study = view.query.results.study
    values = study.get_point_values(view.query.points[0])
    values = {name: value for name, value in values.items() if name not in view.varied}
    run = describe_run(study.preset, study.seeds[seed_index], values, study.rules, study.network)
    style.add_caption(figure, f"{run}; {note}.")
    style.fit_labels(figure)
    return figure


def _compute_word_shares(words: np.ndarray) -> np.ndarray:
    """Convert preferred words [bin, agent] to the share of agents with each, as [word, bin]."""
    bin_count, agent_count = words.shape
    cells = (np.fmax(words, -1).astype(np.int64) + 1) * bin_count + np.arange(bin_count)[:, None]
    counts = np.bincount(cells.ravel(), minlength=(len(SYLLABLES) + 1) * bin_count)
    return counts.reshape(-1, bin_count)[1:] / max(agent_count, 1)


def _label_band(axes: Axes, word: int, x: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Write the word where its band has the most room, if it has enough."""
    left, right = axes.get_xlim()
    grid = np.linspace(left, right, 201)
    windows = (
        np.lib.stride_tricks.sliding_window_view(values, int(LABEL_SIZE[0] * len(grid)))
        for values in (grid, np.interp(grid, x, low), np.interp(grid, x, high, left=0))
    )
    centres, bottoms, tops = next(windows).mean(1), next(windows).max(1), next(windows).min(1)
    if (heights := tops - bottoms).max() >= LABEL_SIZE[1]:
        candidates = np.flatnonzero(heights >= 0.95 * heights.max())
        best = candidates[len(candidates) // 2]
        box = {"boxstyle": "round,pad=0.15", "color": "white", "alpha": 0.75, "linewidth": 0}
        position = centres[best], (bottoms[best] + tops[best]) / 2
        font = {"fontsize": 7.5, "color": "black"}
        axes.text(*position, format_word(word), font, ha="center", va="center", bbox=box)


def _draw_word_shares(
    axes: Axes, steps: np.ndarray, shares: np.ndarray, colours: dict[int, Any]
) -> None:
    """Stack the words of `shares` [word, bin] in the order of their mean step."""
    style.configure_step_axis(axes, steps[-1])
    axes.set(ylim=(0, 1), xlim=(0, steps[-1]))
    axes.locator_params(axis="x", nbins=3)
    if len(steps) == 1:  # an area needs two ends
        steps, shares = np.array([0, steps[0]]), shares.repeat(2, axis=1)
    words, low = np.flatnonzero(shares.any(axis=1)).tolist(), np.zeros(len(steps))
    for word in sorted(words, key=lambda word: np.average(steps, weights=shares[word])):
        high = low + shares[word]
        axes.fill_between(
            steps, low, high, color=colours[word], linewidth=0, label=format_word(word)
        )
        _label_band(axes, word, steps, low, high)
        low = high


def _choose_word_colours(shares: np.ndarray) -> dict[int, Any]:
    """Return a colour for each word that occurs in `shares` [panel, word, bin], commonest first."""
    totals = shares.sum(axis=(0, 2))
    ranked_words = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)].tolist()
    return dict(zip(ranked_words, chain(WORD_COLOURS, repeat(RARE_WORD_COLOUR)), strict=False))


def _add_word_legend(figure: Figure, colours: dict[int, Any]) -> None:
    handles = [Patch(color=colour, label=format_word(word)) for word, colour in colours.items()]
    if len(handles) > len(WORD_COLOURS):
        handles[len(WORD_COLOURS) :] = [Patch(color=RARE_WORD_COLOUR, label="others")]
    if handles:
        column_count = min(len(handles), int(figure.get_figwidth() / LEGEND_ENTRY_INCHES))
        figure.legend(handles=handles, loc="outside upper center", ncols=column_count)


def _read_word_shares(
    view: PointView, seed_index: int, point: int, bins: np.ndarray
) -> list[np.ndarray]:
    """Return [word, bin] for each meaning of one run."""
    results = view.query.results
    words = results.read(LEXICON, np.array([seed_index]), np.array([point]))[0, 0, bins]
    words = words[:, results.axes["agent"] < results.get_parameter_values("agents")[point]]
    return [_compute_word_shares(words[..., i]) for i in _get_meanings(view, "meaning", point)]


@style.apply_style
def plot_lexicon(view: PointView, name: str, seed: Any) -> Figure:
    """Plot one run per point, because runs choose different words. A panel shows one meaning."""
    results, points = view.query.results, view.query.points
    measure = results.get_array_measure(name)
    meaning_counts = np.minimum(
        results.count_axis_items(measure.axes[1]), len(results.axes["meaning"])
    )
    check_element_count(int(meaning_counts[points].sum()), MAX_LEXICON_PANELS, "panels")
    seed_index, bins = _find_seed_index(view, seed), np.arange(len(results.steps))[view.query.bins]
    stride = -(-len(bins) // MAX_DRAWN_BINS)
    bins = bins[(len(bins) - 1) % stride :: stride]
    shares = [_read_word_shares(view, seed_index, point, bins) for point in points]
    if not any(shares):
        raise FastlexError("The selected points have none of the selected meanings.")
    colours = _choose_word_colours(np.array(list(chain(*shares))))

    column_count = min(MAX_COLUMNS, max(map(len, shares)))
    first_rows = np.cumsum([0, *(-(-len(panels) // column_count) for panels in shares)])
    width, height = np.multiply(LEXICON_PANEL_SIZE, (column_count, first_rows[-1]))
    figure = StyledFigure(max(width, 5), height + 0.7)
    for position, point in enumerate(points):
        for index, meaning in enumerate(_get_meanings(view, "meaning", point).values()):
            cell = first_rows[position] * column_count + index + 1
            axes = figure.add_subplot(first_rows[-1], column_count, cell)
            _draw_word_shares(axes, results.steps[bins], shares[position][index], colours)
            axes.set_title("\n".join(filter(None, [_format_point(view, position), meaning])))
            axes.set_ylabel("Share of agents" * (index % column_count == 0))
            style.mark_changes(axes, results.study.parameters)
    _add_word_legend(figure, colours)
    note = "each band is the share of agents that prefer one word; the rest have no word"
    return _add_run_caption(figure, view, seed_index, note)


def _compute_mean_matrix(
    view: PointView, name: str, point: int, seed_index: int | None
) -> np.ndarray:
    """Average over the query's bins, weighted by their lengths, and over one or all runs."""
    results, bins = view.query.results, view.query.bins
    shape = [len(results.axes[axis]) for axis in results.array_measures[name].axis_names]
    total, weight = np.zeros(shape), np.zeros(shape)
    chunks = results.iterate_seed_chunks(16 * total.size * len(results.steps))
    for seeds in chunks if seed_index is None else [np.array([seed_index])]:
        results.progress.update("Reading the runs", seeds[0] / len(results.done))
        values = results.read(name, seeds, np.array([point]), bins)[:, 0]
        total += np.tensordot(results.bin_lengths[bins], np.nansum(values, 0, np.float64), 1)
        weight += np.tensordot(results.bin_lengths[bins], np.sum(~np.isnan(values), axis=0), 1)
    with np.errstate(invalid="ignore"):
        return total / weight


def _draw_matrix(axes: Axes, matrix: np.ndarray, rows: list[str], columns: list[str]) -> Any:
    axes.set_facecolor("#C8C8C8")
    image = axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1)
    font_size = 8 if len(rows) <= MAX_WRITTEN_MEANINGS else 5
    axes.set_yticks(range(len(rows)), rows, fontsize=font_size)
    axes.set_xticks(range(len(columns)), columns, fontsize=font_size, rotation=90)
    axes.set(xlabel="Understood meaning", ylabel="Spoken meaning")
    for (row, column), value in np.ndenumerate(matrix):
        if max(matrix.shape) <= MAX_WRITTEN_MEANINGS and not np.isnan(value):
            font = {"fontsize": 6.5, "color": "white" if value > 0.55 else "black"}
            axes.text(column, row, f"{value:.2f}", font, ha="center", va="center")
    return image


@style.apply_style
def plot_understanding(view: PointView, name: str, seed: Any) -> Figure:
    """Plot the matrix `name` per point: the mean of all runs or, with `seed`, of that run."""
    results, points = view.query.results, view.query.points
    measure = results.get_array_measure(name)
    check_element_count(len(points), MAX_MATRIX_PANELS, "panels")
    seed_index = None if seed is None else _find_seed_index(view, seed)
    figure, panels = style.create_panels(len(points), extra_width=0.6)
    figure.set_figheight(1.3 * figure.get_figheight())
    for position, (point, axes) in enumerate(zip(points, panels, strict=True)):
        rows, columns = (_get_meanings(view, axis, point) for axis in measure.axis_names)
        matrix = _compute_mean_matrix(view, name, point, seed_index)
        matrix = matrix[np.ix_(list(rows), list(columns))]
        image = _draw_matrix(axes, matrix, list(rows.values()), list(columns.values()))
        axes.set_title(_format_point(view, position))
    figure.colorbar(image, ax=panels, label="Probability", shrink=0.7)
    note = f"{format_bin_range(results, view.query.bins)}; the rest of a row is not understood"
    if role := split_role(name)[0]:
        note = f"speakers and hearers of the role {role}; {note}"
    if seed_index is None:
        return view.finalize_figure(figure, note)
    return _add_run_caption(figure, view, seed_index, note)
