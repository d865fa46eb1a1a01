"""The figure of one run: its trees, and the words that compete for each meaning."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastlex.errors import FastlexError
from fastlex.model.trees import Node
from fastlex.model.words import format_word
from fastlex.plotting import style
from fastlex.plotting.figure import StyledFigure
from fastlex.plotting.tree_figures import count_leaves, count_levels, draw_tree, get_max_test_length

LABELLED_WORD_COUNT, MAX_LEAVES = 4, 300
INCHES_PER_LEAF, INCHES_PER_CHARACTER, MIN_LEVEL_INCHES = 0.2, 0.08, 0.62


def _draw_competition(panels: list[Axes], steps: np.ndarray, strengths: np.ndarray) -> None:
    ranked_words = np.argsort(-strengths.mean(axis=0).max(axis=0)).tolist()
    for meaning, axes in enumerate(panels):
        series = strengths[:, meaning].T
        labelled_words = {
            series[:, -1].argmax(),
            *np.argsort(-series.mean(axis=1))[: LABELLED_WORD_COUNT - 1],
        }
        for word in np.flatnonzero(series.any(axis=1)).tolist():
            cycle, colour = divmod(ranked_words.index(word), len(style.COLOURS))
            if word in labelled_words:
                axes.plot(
                    steps,
                    series[word],
                    "-" if cycle == 0 else "--",
                    color=style.COLOURS[colour],
                    linewidth=1.1,
                    label=format_word(word),
                )
            else:
                axes.plot(steps, series[word], color="#CCCCCC", linewidth=0.6, zorder=1)
        axes.set(
            ylabel="Mean strength",
            ylim=(0, 1.25 * (strengths.max() or 1)),
        )
        style.configure_step_axis(axes, max(steps[-1], 1))
        if series.any():
            axes.legend(
                ncols=LABELLED_WORD_COUNT,
                loc="upper center",
                handlelength=1.4,
                columnspacing=0.9,
                borderaxespad=0,
            )


@style.apply_style
def plot_run(
    trees: Mapping[int, Node],
    history: Iterable[tuple[int, np.ndarray]],
    meaning_names: Sequence[str],
    parameters: Mapping[str, Any],
    description: str,
) -> Figure:
    """`trees` is keyed by agent. `history` yields a step and its mean strengths [meaning, word]."""
    leaves, depth = (max(map(count, trees.values())) for count in (count_leaves, count_levels))
    if leaves > MAX_LEAVES:
        raise FastlexError(
            f"A tree with {leaves:,} leaves is too large to draw; the limit is {MAX_LEAVES}. "
            "Try an earlier step."
        )
    test_length = max(map(get_max_test_length, trees.values()))
    level_inches = max(MIN_LEVEL_INCHES, INCHES_PER_CHARACTER * test_length)
    columns, meanings = min(3, len(trees)), len(meaning_names)
    tree_rows, word_rows = -(-len(trees) // columns), -(-meanings // 2)
    heights = tree_rows * (0.5 + INCHES_PER_LEAF * max(leaves, 4)), 2.0 * word_rows
    figure = StyledFigure(max(8.5, columns * (depth + 0.7) * level_inches), sum(heights) + 0.4)
    grid = figure.add_gridspec(2, height_ratios=heights)
    above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    for i, (agent, tree) in enumerate(trees.items()):
        axes = above.add_subplot(tree_rows, columns, i + 1)
        draw_tree(axes, tree)
        axes.set_title(f"Agent {agent}")
    panels = [below.add_subplot(word_rows, 2, i + 1) for i in range(meanings)]
    _draw_competition(panels, *map(np.array, zip(*history, strict=True)))
    for axes, name in zip(panels, meaning_names, strict=True):
        axes.set_title(name[:1].upper() + name[1:])
        style.mark_changes(axes, parameters)
    style.add_caption(
        figure,
        f"{description}. Boxes are situations with their preferred words; numbers are expected "
        "rewards. Lesser words are grey.",
    )
    return figure
