"""Draws an animation frame: the world's panel, the agents' words, and measures over time."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from PIL import Image

from fastlex.kernels.worlds.spec import WorldSpec
from fastlex.model.words import SYLLABLES, format_word
from fastlex.plotting import style
from fastlex.plotting.cell_table import CellTable
from fastlex.plotting.figure import LIGHT_RC_PARAMS, StyledFigure
from fastlex.plotting.frame import CENTRED, AnimationFrame, WorldPanel

SERIES_STYLES = {"coherence": ("-", "black"), "specificity": ("--", style.GREY)}


class _WordPanel:
    """A table with each agent's spoken word, trusted word, and preferred word per meaning."""

    def __init__(
        self, axes: Axes, frames: Sequence[AnimationFrame], title: str, labels: Sequence[str]
    ) -> None:
        # The most frequent words get the most distinct colours.
        counts = Counter(int(w) for frame in frames for w in frame.lexicon.flat if w >= 0)
        hues = np.array(mpl.colormaps["tab20"].colors).reshape(10, 2, 3)  # type: ignore[attr-defined]
        palette = np.vstack([0.35 + 0.65 * hues[:, 0], 0.5 + 0.5 * hues[:, 1]])
        self._colours = np.full((len(SYLLABLES) + 1, 3), 0.93)
        for rank, (word, _) in enumerate(counts.most_common()):
            self._colours[word] = palette[rank % len(palette)]
        self._colours[-1] = 1  # no word
        self._table = CellTable(axes, ["says", "trusts", "", *labels], len(frames[0].lexicon))
        axes.set_title(title, x=(3 + len(labels) / 2) / (len(labels) + 3))

    def draw_frame(self, frame: AnimationFrame) -> None:
        gap = np.full(len(frame.spoken_words), -1)
        words = np.column_stack([frame.spoken_words, frame.trusted_words, gap, frame.lexicon])
        rows = [[format_word(word).strip("-") for word in row] for row in words]
        self._table.update(rows, self._colours[words])


class FrameRenderer:
    """Owns the figure and updates it per frame."""

    @mpl.rc_context(LIGHT_RC_PARAMS)
    def __init__(
        self,
        frames: Sequence[AnimationFrame],
        measures: pd.DataFrame,
        parameters: Mapping[str, Any],
        description: str,
        spec: WorldSpec,
        panel_class: type[WorldPanel],
    ) -> None:
        agents = len(frames[0].spoken_words)
        self.figure = figure = StyledFigure(8, 4.4, LIGHT_RC_PARAMS)
        with mpl.rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)  # with one, every frame would be drawn twice
        panels = {name: figure.add_axes(box) for name, box in panel_class.BOXES.items()}
        self._panels = panels
        self._world = panel_class(panels["world"], panels["legend"], spec, agents)
        labels = panel_class.label_meanings(spec)
        self._words = _WordPanel(panels["words"], frames, panel_class.WORDS_TITLE, labels)
        self._title = figure.text(0.02, 0.94, "Step", size=mpl.rcParams["axes.titlesize"])
        self._cursor = self._draw_series(panels["series"], measures, parameters, frames[-1].step)
        subset_note = f". The first {agents} of {parameters['agents']:,} agents"
        caption = textwrap.fill(
            f"{description}{subset_note * (agents < parameters['agents'])}.", 130
        )
        figure.text(0.5, 0.05, caption, color=style.DARK_GREY, fontsize=7.5, **CENTRED)

    @staticmethod
    def _draw_series(
        axes: Axes, measures: pd.DataFrame, parameters: Mapping[str, Any], last_step: int
    ) -> Line2D:
        for name, (dashes, colour) in SERIES_STYLES.items():
            values = [0, *measures[name]]  # both measures are 0 at step 0
            axes.plot([0, *measures.index], values, dashes, color=colour, linewidth=1, label=name)
        axes.set(ylim=(0, 1.05), yticks=[0, 1])
        style.configure_step_axis(axes, last_step + 1)
        style.mark_changes(axes, parameters)
        axes.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), borderaxespad=0)
        return axes.axvline(0, color=style.COLOURS[0], clip_on=False)

    @mpl.rc_context(LIGHT_RC_PARAMS)
    def draw_frame(self, frame: AnimationFrame) -> None:
        self._title.set_text(f"Step {frame.step:,}")
        self._cursor.set_xdata([frame.step] * 2)
        self._world.draw_frame(frame)
        self._words.draw_frame(frame)

    def _list_animated_artists(self) -> list[Artist]:
        """Return the artists that a frame may change or that cover those, in drawing order."""
        artists: list[Artist] = []
        for name in ("world", "legend", "words"):
            axes = self._panels[name]
            contents = {*axes.collections, *axes.lines, *axes.patches, *axes.texts}
            children = [child for child in axes.get_children() if child in contents]
            artists += sorted(children, key=Artist.get_zorder)
        return [*artists, self._cursor, *self._panels["series"].spines.values(), self._title]

    @mpl.rc_context(LIGHT_RC_PARAMS)
    def render_images(self, frames: Sequence[AnimationFrame], dpi: float) -> list[Image.Image]:
        """Return an RGB image per frame, by blitting: ticks and legends are drawn only once.

        This takes over the figure's canvas, so the figure cannot be shown afterwards.
        """
        self.figure.set_dpi(dpi)
        canvas, images = FigureCanvasAgg(self.figure), []
        for artist in self._list_animated_artists():
            artist.set_animated(True)
        canvas.draw()
        background = canvas.copy_from_bbox(self.figure.bbox)
        for frame in frames:
            self.draw_frame(frame)
            canvas.restore_region(background)
            for artist in self._list_animated_artists():
                self.figure.draw_artist(artist)
            images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
        return images
