"""A table of coloured text cells with a row per agent, which an animation updates per frame."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes

from fastlex.plotting.frame import CENTRED

MAX_HEADING_LENGTH = 12
POINTS_PER_INCH, CHARACTER_ASPECT = 72, 0.58  # a character's width over the font size
CELL_CHARACTERS = 5


class CellTable:
    def __init__(self, axes: Axes, headings: Sequence[str], agent_count: int) -> None:
        column_count = len(headings)
        edges = np.arange(column_count + 1) - 0.5, np.arange(agent_count + 1) - 0.5
        self._cells = axes.pcolormesh(
            *edges, np.ones((agent_count, column_count, 3)), ec="white", lw=1
        )
        cell_points = axes.bbox.width / axes.figure.dpi * POINTS_PER_INCH / column_count
        size = min(8, max(cell_points / (CELL_CHARACTERS * CHARACTER_ASPECT), 4))
        self._texts = [
            [axes.text(column, agent, "", size=size, **CENTRED) for column in range(column_count)]
            for agent in range(agent_count)
        ]
        headings = [
            text if len(text) <= MAX_HEADING_LENGTH else f"{text[: MAX_HEADING_LENGTH - 1]}…"
            for text in headings
        ]
        spacing = max(len(left) + len(right) for left, right in pairwise(headings)) / 2
        is_too_wide = spacing * CHARACTER_ASPECT * size > cell_points + 0.5
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.set_xticks(range(column_count), headings, fontsize=size, rotation=90 * is_too_wide)
        axes.set_yticks(range(agent_count))
        axes.set(ylabel="Agent", ylim=(max(agent_count, 4) - 0.5, -0.5))
        axes.spines[:].set_visible(False)

    def update(self, rows: Sequence[Sequence[str]], colours: np.ndarray) -> None:
        """`colours` is [agent, column, RGB]."""
        self._cells.set_array(colours)
        for texts, row in zip(self._texts, rows, strict=True):
            for text, content in zip(texts, row, strict=True):
                text.set_text(content)
