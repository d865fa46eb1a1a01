"""Selecting the steps that an animation shows, and building a frame for each."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from fastlex.kernels.frontend.world_interface import MAX_ACTION_COUNT
from fastlex.kernels.roles import get_agent_values, stack_role_values
from fastlex.kernels.runtime import readout
from fastlex.model.settings import get_values_at_step
from fastlex.plotting.frame import AnimationFrame, WorldPanel
from fastlex.simulation.batch_runner import BatchRunner

MAX_FRAMES, SCENE_FRAMES, LEAD_IN_FRAMES = 100, 10, 2
MAX_SHOWN_AGENTS = 12
MAX_SEARCH_STEPS, MAX_SEARCH_AGENT_STEPS = 500, 100_000  # per scene, to find its best step
ACTIONS = tuple(f"action{index}" for index in range(MAX_ACTION_COUNT))
FRAME_FIELDS: readout.FieldNames = {
    "world_field": ("value",),
    "agent_field": ("value",),
    "agent": (
        *("sensors", "perceived_situation", "spoken_word", "guessed_situation"),
        *("deciding_word", "trusts", *ACTIONS, "reward"),
    ),
    "preference": ("word",),
}


def _is_broadcast(values: Mapping[str, Any]) -> bool:
    """Return whether all agents hear all words unchanged, so that a word's speakers are known."""
    is_one_group = values["groups"] == 1 or np.all(values["contact"] == 1)
    return bool(is_one_group and not np.any((values["noise"] > 0) | (values["hearing"] < 1)))


class _Recording:
    """`FRAME_FIELDS` of the first `MAX_SHOWN_AGENTS` agents, over the next `step_count` steps."""

    def __init__(self, runner: BatchRunner, step_count: int) -> None:
        self.first_step, self._runner = runner.step, runner
        previous_words = runner.engine.get_state().read_field("agent", "spoken_word")[
            :, :MAX_SHOWN_AGENTS
        ]
        recorded, engine = runner.record_fields(step_count, FRAME_FIELDS), runner.engine
        self._world_fields = readout.unpack_fields(engine, "world", recorded.pop("world_field"))
        self._fields = fields = {name: v[:, :MAX_SHOWN_AGENTS] for name, v in recorded.items()}
        self._agent_fields = readout.unpack_fields(engine, "agent", fields["agent_field"])
        self._sensors = engine.world.unpack_sensors(fields["sensors"])
        self._actions = np.stack([fields[n] for n in ACTIONS[: len(engine.world.actions)]], axis=-1)
        self._spoken_words = np.vstack([previous_words, fields["spoken_word"]])
        self._trusted_words = np.where(fields["trusts"], fields["deciding_word"], -1)
        self._overrode_sensors = (self._trusted_words >= 0) & (
            fields["guessed_situation"] != fields["perceived_situation"]
        )

    def select_scene(self, panel_class: type[WorldPanel]) -> range:
        """Return the indices around the step to which `panel_class` gives the highest score."""
        scores = panel_class.score_steps(self._world_fields, self._sensors, self._overrode_sensors)
        start = int(scores[LEAD_IN_FRAMES:][: len(scores) - SCENE_FRAMES + 1].argmax())
        return range(start, start + SCENE_FRAMES)

    def build_frame(self, index: int) -> AnimationFrame:
        values = get_values_at_step(self._runner.parameters, self.first_step + index)
        has_graph = self._runner.engine.graph is not None  # its labels are not ids
        delays = 0 if has_graph else get_agent_values(values, "delay")[:MAX_SHOWN_AGENTS]
        audible_words = np.where(delays, *self._spoken_words[index : index + 2])
        trusted_words, overrode_sensors = self._trusted_words[index], self._overrode_sensors[index]
        influence_matrix = overrode_sensors[:, None] & (trusted_words[:, None] == audible_words)
        influence_matrix &= _is_broadcast(stack_role_values(values)) and not has_graph
        np.fill_diagonal(influence_matrix, False)
        return AnimationFrame(
            step=self.first_step + index,
            world_fields={name: v[index] for name, v in self._world_fields.items()},
            agent_fields={name: v[index] for name, v in self._agent_fields.items()},
            sensors=self._sensors[index],
            actions=self._actions[index],
            rewards=self._fields["reward"][index],
            spoken_words=self._fields["spoken_word"][index],
            trusted_words=trusted_words,
            overrode_sensors=overrode_sensors,
            influence_matrix=influence_matrix,
            lexicon=self._fields["word"][index],
        )


def generate_frames(
    runner: BatchRunner,
    advance_to: Callable[[int], object],
    start: int,
    stop: int,
    panel_class: type[WorldPanel],
) -> Iterator[AnimationFrame]:
    """Yield every step of a range of up to `MAX_FRAMES`, or else scenes that span the range."""
    if stop - start <= MAX_FRAMES:
        advance_to(start)
        yield from map(_Recording(runner, stop - start).build_frame, range(stop - start))
        return
    scene_count = MAX_FRAMES // SCENE_FRAMES
    step_budget = max(SCENE_FRAMES, MAX_SEARCH_AGENT_STEPS // runner.parameters["agents"])
    search_steps = min(MAX_SEARCH_STEPS, step_budget, (stop - start) // scene_count)
    for scene in range(scene_count):
        # A lexicon forms early, so the gaps between scenes grow quadratically.
        skipped_steps = (
            (stop - start - scene_count * search_steps) * scene**2 // (scene_count - 1) ** 2
        )
        advance_to(start + scene * search_steps + skipped_steps)
        recording = _Recording(runner, search_steps)
        yield from map(recording.build_frame, recording.select_scene(panel_class))
