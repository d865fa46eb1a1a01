"""Random access to the steps of one run: its frames, its trees and their figures."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

from fastlex.kernels.runtime.engine import Snapshot
from fastlex.model.parameters import MAX_BINS
from fastlex.plotting.frame import AnimationFrame
from fastlex.plotting.paper_field import FieldPanel
from fastlex.plotting.renderer import FrameRenderer
from fastlex.plotting.run_figure import plot_run
from fastlex.plotting.sensor_panel import SensorPanel
from fastlex.simulation.animation_frames import MAX_FRAMES, generate_frames
from fastlex.simulation.simulation import ANIMATED_BIN_COUNT, Simulation

SAMPLED_STEP_COUNT = 100
SNAPSHOT_INTERVAL = 10  # in sampled steps
MAX_SNAPSHOT_BYTES = 2**28  # of all snapshots together

type ProgressCallback = Callable[[float], None]


class RunInspector:
    """Computes the whole run of `simulation` once, and then seeks from its snapshots.

    `on_progress` receives the position as a fraction of the run after each slice. It may raise to
    cancel a call, and the inspector stays usable. An inspector is not thread-safe.
    """

    def __init__(self, simulation: Simulation, on_progress: ProgressCallback) -> None:
        self.on_progress, self._description = on_progress, simulation._description
        self.step_count = step_count = simulation.parameters["steps"]
        finer_bins = {"bin": max(step_count // ANIMATED_BIN_COUNT, -(-step_count // MAX_BINS))}
        self._run = Simulation(
            simulation.preset, simulation.seed, **simulation._arguments | finer_bins
        )
        self._spec = self._run._runner.engine.world
        self._panel_class = FieldPanel if self._run._rules.world.is_default else SensorPanel
        self._snapshots: dict[int, Snapshot] = {}
        self._mean_strengths = {0: self._run.strengths().mean(axis=0)}
        self._sampled_frames: list[AnimationFrame] = []  # they determine the words' colours
        self._renderer: FrameRenderer | None = None
        steps = np.unique(np.linspace(0, step_count - 1, SAMPLED_STEP_COUNT).astype(int)).tolist()
        for index, step in enumerate(steps):
            self._sampled_frames += self.record_frames(step, step + 1)
            self._mean_strengths[step + 1] = self._run.strengths().mean(axis=0)
            if index and index % SNAPSHOT_INTERVAL == 0:
                self._store_snapshot()
        self._measures = self._run.measures()

    def _store_snapshot(self) -> None:
        snapshots = self._snapshots | {self._run.step: self._run._runner.take_snapshot()}
        arrays = (array for snapshot in snapshots.values() for array in snapshot.values())
        if sum(np.asarray(array).nbytes for array in arrays) <= MAX_SNAPSHOT_BYTES:
            self._snapshots = snapshots

    def _seek_step(self, step: int) -> None:
        snapshot_step = max((s for s in self._snapshots if s <= step), default=0)
        if not snapshot_step <= self._run.step <= step:
            self._run = self._run.restarted()
            if snapshot_step:
                self._run._restore_snapshot(self._snapshots[snapshot_step])
        for _ in self._run._runner.advance_in_slices(step):
            self.on_progress(self._run.step / self.step_count)

    def record_frames(self, start: int, stop: int) -> list[AnimationFrame]:
        """Return the frames of steps `start` to `stop` - 1, of which there are up to MAX_FRAMES."""
        self._seek_step(start)
        runner = self._run._runner
        return list(generate_frames(runner, self._seek_step, start, stop, self._panel_class))

    def find_next_event(self, step: int) -> int:
        """Return the step that an animation would choose among the MAX_FRAMES - 1 after `step`."""
        frames = self.record_frames(step, min(step + MAX_FRAMES, self.step_count))
        scores = self._panel_class.score_steps(
            {
                name: np.array([f.world_fields[name] for f in frames])
                for name in frames[0].world_fields
            },
            np.array([frame.sensors for frame in frames]),
            np.array([frame.overrode_sensors for frame in frames]),
        )[1:]
        return step + 1 + int(scores.argmax()) if scores.any() else frames[-1].step

    def draw_frame(self, frame: AnimationFrame) -> Figure:
        """Return the figure of the world and the lexicon. Each call redraws the same figure."""
        self._renderer = self._renderer or FrameRenderer(
            self._sampled_frames,
            self._measures,
            self._run.parameters,
            self._description,
            self._spec,
            self._panel_class,
        )
        self._renderer.draw_frame(frame)
        return self._renderer.figure

    def plot_tree(self, step: int, agent: int) -> Figure:
        """Plot the tree of `agent` after `step`, and the word strengths up to then."""
        self._seek_step(step + 1)
        history = {s: strengths for s, strengths in self._mean_strengths.items() if s <= step}
        history[step + 1] = self._run.strengths().mean(axis=0)
        return plot_run(
            {agent: self._run.tree(agent)},
            history.items(),
            list(self._spec.meanings),
            self._run.parameters,
            f"{self._description}, after {step + 1:,} steps",
        )
