"""The animation's panel for a world file: each agent's sensors, actions and reward."""

import textwrap
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from fastlex.kernels.worlds.spec import WorldSpec
from fastlex.plotting.cell_table import CellTable
from fastlex.plotting.frame import AnimationFrame, WorldPanel

COLOURS = {
    "senses": (0.86, 0.92, 0.96),
    "does": (0.93, 0.93, 0.93),
    "does, on words against its senses": (0.93, 0.74, 0.85),
}
SENSOR_COLOUR, ACTION_COLOUR, OVERRIDE_COLOUR = COLOURS.values()


def _format_field(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, np.floating) else str(value)


class SensorPanel(WorldPanel):
    BOXES: ClassVar = {
        "world": (0.06, 0.38, 0.38, 0.37),
        "legend": (0.03, 0.11, 0.5, 0.24),
        "words": (0.52, 0.38, 0.47, 0.37),
        "series": (0.62, 0.2, 0.35, 0.11),
    }
    WORDS_TITLE = "Word for meaning"

    def __init__(self, axes: Axes, legend_axes: Axes, spec: WorldSpec, agent_count: int) -> None:
        self._table = CellTable(axes, [*spec.enabled_sensors, *spec.actions, "reward"], agent_count)
        handles = [Patch(color=colour, label=label) for label, colour in COLOURS.items()]
        legend_axes.legend(handles=handles, ncols=3, loc="upper left", columnspacing=1)
        legend_axes.set_axis_off()
        self._world_text = legend_axes.text(0.025, 0.6, "", fontsize=8, va="top")

    @staticmethod
    def label_meanings(spec: WorldSpec) -> list[str]:
        return list(spec.meanings)

    @staticmethod
    def score_steps(
        world_fields: Mapping[str, np.ndarray], sensors: np.ndarray, overrode_sensors: np.ndarray
    ) -> np.ndarray:
        """Prefer a step in which many sensors change, and in which words override sensors."""
        change_counts = np.count_nonzero(np.diff(sensors, axis=0, prepend=sensors[:1]), axis=(1, 2))
        return change_counts * (1 + overrode_sensors.any(axis=1))

    def draw_frame(self, frame: AnimationFrame) -> None:
        integers, sensor_count = np.hstack([frame.sensors, frame.actions]), frame.sensors.shape[1]
        colours = np.ones((len(integers), integers.shape[1] + 1, 3))
        colours[:, :sensor_count], colours[:, sensor_count:-1] = SENSOR_COLOUR, ACTION_COLOUR
        colours[frame.overrode_sensors, sensor_count:-1] = OVERRIDE_COLOUR
        pairs = zip(integers, frame.rewards, strict=True)
        self._table.update([[*map(str, row), f"{reward:.3g}"] for row, reward in pairs], colours)
        fields = ", ".join(
            f"{name}={_format_field(value)}"
            for name, value in frame.world_fields.items()
            if not name.startswith("_")
        )
        self._world_text.set_text(
            textwrap.fill(f"World: {fields}" * bool(fields), 60, max_lines=4, placeholder=" ...")
        )
