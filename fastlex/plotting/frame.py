"""The data that one frame of an animation shows, and the interface of its main panel."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastlex.kernels.worlds.spec import WorldSpec

CENTRED: Any = {"ha": "center", "va": "center"}

type Box = tuple[float, float, float, float]  # left, bottom, width and height in the figure


@dataclass(frozen=True)
class AnimationFrame:
    """The state after the agents have acted. Arrays are indexed by agent; -1 is no word."""

    step: int
    world_fields: Mapping[str, Any]
    agent_fields: Mapping[str, np.ndarray]
    sensors: np.ndarray  # [agent, enabled sensor]
    actions: np.ndarray  # [agent, action]
    rewards: np.ndarray
    spoken_words: np.ndarray
    trusted_words: np.ndarray
    overrode_sensors: np.ndarray  # whether it acted on words that contradict its sensors
    # [hearer, speaker]: True if the speaker's word overrode the hearer's sensors
    influence_matrix: np.ndarray
    lexicon: np.ndarray  # [agent, meaning]


class WorldPanel(ABC):
    """The part of an animation that shows the world and what the agents do in it."""

    BOXES: ClassVar[dict[str, Box]]  # of the axes "world", "legend", "words" and "series"
    WORDS_TITLE: ClassVar[str]

    @abstractmethod
    def __init__(self, axes: Any, legend_axes: Any, spec: WorldSpec, agent_count: int) -> None: ...

    @staticmethod
    @abstractmethod
    def label_meanings(spec: WorldSpec) -> list[str]:
        """Return the column headings of the lexicon."""

    @staticmethod
    @abstractmethod
    def score_steps(
        world_fields: Mapping[str, np.ndarray], sensors: np.ndarray, overrode_sensors: np.ndarray
    ) -> np.ndarray:
        """Return a score per step; a scene shows the highest. Arrays are indexed by step first."""

    @abstractmethod
    def draw_frame(self, frame: AnimationFrame) -> None: ...
