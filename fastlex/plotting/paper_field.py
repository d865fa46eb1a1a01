"""The animation's panel for the papers' world: the field of de Jong's (1999) Figure 3."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fastlex.kernels.worlds.spec import WorldSpec
from fastlex.model.words import format_word
from fastlex.plotting import style
from fastlex.plotting.frame import CENTRED, AnimationFrame, WorldPanel

AGENT_COLOUR, DANGER_COLOUR = style.COLOURS[:2]
SAFE_COLOUR, INFLUENCE_COLOUR = "#CDEBDD", "#A8447F"
MAX_GRID_LINES = 40
PREDATOR_SENSOR = 2  # the index of S3


def _create_marker(label: str, shape: str, face: str, edge: str) -> Line2D:
    return Line2D([], [], ls="", marker=shape, ms=8, mfc=face, mec=edge, label=label)


def find_blind_agents(predator: Any, sensors: np.ndarray) -> np.ndarray:
    """Return a mask [..., agent], for `predator` [...] and `sensors` [..., agent, sensor]."""
    return sensors[..., PREDATOR_SENSOR] != np.expand_dims(predator, -1)


class FieldPanel(WorldPanel):
    BOXES: ClassVar = {
        "world": (0.02, 0.29, 0.57, 0.63),
        "legend": (0.02, 0.11, 0.57, 0.17),
        "words": (0.66, 0.42, 0.33, 0.45),
        "series": (0.66, 0.2, 0.31, 0.14),
    }
    WORDS_TITLE = "Word for predator"

    def __init__(self, axes: Axes, legend_axes: Axes, spec: WorldSpec, agent_count: int) -> None:
        width, rows = spec.sensors["S1"], spec.sensors["S2"]
        self._draw_legend(legend_axes)
        self._axes, self._arrows = axes, list[Any]()
        axes.set(xlim=(0, width), ylim=(0, 1.15 * rows), xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
        lines = range(width + 1) if width <= MAX_GRID_LINES else (0, width)
        axes.vlines(lines, 0, rows, color="#DDDDDD", linewidth=0.7, clip_on=False)
        axes.hlines(range(rows + 1), 0, width, color="#BBBBBB", linewidth=0.7, clip_on=False)
        self._safe = axes.axhspan(0, 1, color=SAFE_COLOUR, zorder=0)
        self._predator_y = 1.06 * rows
        (self._predator,) = axes.plot(
            [], [], "v", color=DANGER_COLOUR, markersize=17, clip_on=False
        )
        self._predator_label = axes.text(
            0, self._predator_y + 0.01 * rows, "", color="white", fontsize=8, **CENTRED
        )
        self._agents = axes.scatter([], [], s=190, linewidths=1.6, zorder=3, clip_on=False)
        self._agent_labels = [
            axes.text(0, 0, str(agent), fontsize=8, **CENTRED) for agent in range(agent_count)
        ]
        self._words = [
            axes.annotate("", (0, 0), (9, 0), textcoords="offset points", va="center", fontsize=8)
            for _ in range(agent_count)
        ]

    @staticmethod
    def _draw_legend(axes: Axes) -> None:
        handles = [
            _create_marker("predator, with its type", "v", DANGER_COLOUR, DANGER_COLOUR),
            Patch(color=SAFE_COLOUR, label="safe row"),
            Line2D([], [], color=INFLUENCE_COLOUR, lw=0.9, label="trusted against the senses"),
            _create_marker("agent, with its word", "o", AGENT_COLOUR, AGENT_COLOUR),
            _create_marker("blind to the predator", "o", "white", AGENT_COLOUR),
            _create_marker("caught: reward 0", "o", DANGER_COLOUR, DANGER_COLOUR),
        ]
        axes.legend(handles=handles, ncols=2, loc="upper center")
        axes.set_axis_off()

    @staticmethod
    def label_meanings(spec: WorldSpec) -> list[str]:
        return ["none", *map(str, range(1, len(spec.meanings)))]

    @staticmethod
    def score_steps(
        world_fields: Mapping[str, np.ndarray], sensors: np.ndarray, overrode_sensors: np.ndarray
    ) -> np.ndarray:
        """Prefer a predator's arrival, and most of all one that an agent does not see."""
        is_blind = find_blind_agents(world_fields["predator"], sensors)
        return world_fields["_onset"] * (1 + is_blind.any(axis=1))

    @staticmethod
    def _compute_positions(frame: AnimationFrame) -> np.ndarray:
        """Return [agent, x or y]. Agents in the same cell are stacked vertically."""
        cells = list(zip(frame.agent_fields["_x"], frame.agent_fields["_y"], strict=True))
        return np.array(
            [
                (x + 0.3, y + 1 - (cells[:agent].count((x, y)) + 0.5) / cells.count((x, y)))
                for agent, (x, y) in enumerate(cells)
            ]
        )

    def draw_frame(self, frame: AnimationFrame) -> None:
        predator, predator_position = (
            frame.world_fields[n] for n in ("predator", "predator_place")
        )
        is_blind, is_caught = find_blind_agents(predator, frame.sensors), frame.rewards == 0
        for artist in (self._safe, self._predator, self._predator_label):
            artist.set_visible(predator != 0)
        self._safe.set_y(predator - 1)
        self._predator.set_data([predator_position], [self._predator_y])
        self._predator_label.set(x=predator_position, text=str(predator))
        positions = self._compute_positions(frame)
        self._agents.set(
            offsets=positions,
            facecolor=np.where(is_blind, "white", np.where(is_caught, DANGER_COLOUR, AGENT_COLOUR)),
            edgecolor=np.where(is_caught, DANGER_COLOUR, AGENT_COLOUR),
        )
        for agent, position in enumerate(positions):
            self._agent_labels[agent].set(
                position=position, color="black" if is_blind[agent] else "white"
            )
            self._words[agent].xy = position
            self._words[agent].set_text(format_word(frame.spoken_words[agent]).strip("-"))
        while self._arrows:
            self._arrows.pop().remove()
        arrow_style = {
            "arrowstyle": "-|>",
            "color": INFLUENCE_COLOUR,
            "shrinkA": 8,
            "shrinkB": 8,
            "lw": 0.9,
        }
        arrow_style |= {"connectionstyle": "arc3,rad=0.3"}  # curved, to avoid agents in between
        for hearer, speaker in positions[np.argwhere(frame.influence_matrix)]:
            self._arrows.append(
                self._axes.annotate("", hearer, speaker, arrowprops=arrow_style, zorder=2)
            )
