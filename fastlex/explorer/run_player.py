"""Rendering the steps of a selected run in the background."""

import io
import threading
from typing import Protocol

from matplotlib.figure import Figure

from fastlex.explorer.tasks import Task
from fastlex.simulation.run_inspector import RunInspector
from fastlex.simulation.simulation import Simulation

IMAGE_DPI = 130
TREE_DELAY_SECONDS = 0.3  # a tree is slow to draw, so wait until the user stops moving
MATPLOTLIB_LOCK = threading.Lock()  # its rcParams are global, and figures set them while drawing


class RunSource(Protocol):
    def create_simulation(self) -> Simulation: ...
    def format_command(self, step: int, agent: int) -> str: ...


def _render_png(figure: Figure) -> bytes:
    figure.savefig(image := io.BytesIO(), format="png", dpi=IMAGE_DPI)
    return image.getvalue()


class RunPlayer:
    """Keeps the inspector of the last run, so that another of its steps needs no new run.

    The outputs of `task` are `progress` (a fraction), `step`, `command`, and the PNG images `frame`
    and `tree`.
    """

    def __init__(self) -> None:
        self.task = Task()
        self._lock = threading.Lock()
        self._source: RunSource | None = None
        self._inspector: RunInspector

    def _select_source(self, source: RunSource, task: Task) -> RunInspector:
        def report_progress(fraction: float) -> None:
            task.outputs["progress"] = fraction
            task.raise_if_cancelled()

        if source != self._source:
            self._inspector = RunInspector(source.create_simulation(), report_progress)
            self._source = source
        self._inspector.on_progress = report_progress
        return self._inspector

    def show_step(self, source: RunSource, step: int, agent: int, seek_event: bool = False) -> Task:
        """Cancel the old request, and render `step` or, with `seek_event`, the event after it."""

        def render_step(task: Task) -> None:
            with task.acquire_lock(self._lock):
                inspector = self._select_source(source, task)
                shown_step = inspector.find_next_event(step) if seek_event else step
                (frame,) = inspector.record_frames(shown_step, shown_step + 1)
                with task.acquire_lock(MATPLOTLIB_LOCK):
                    image = _render_png(inspector.draw_frame(frame))
                command = source.format_command(shown_step, agent)
                task.outputs.update(step=shown_step, command=command, frame=image)
                task.raise_if_cancelled(TREE_DELAY_SECONDS)
                with task.acquire_lock(MATPLOTLIB_LOCK):
                    task.outputs["tree"] = _render_png(inspector.plot_tree(shown_step, agent))

        self.task.cancel()
        self.task = Task().start_thread(render_step)
        return self.task
