"""The view of one run: a step's world and lexicon, and an agent's tree."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import panel as pn

from fastlex.config.seeds import MAX_SEED
from fastlex.errors import FastlexError
from fastlex.explorer import widgets
from fastlex.explorer.run_player import RunPlayer, RunSource
from fastlex.explorer.tasks import Task, format_error
from fastlex.parsing.values import parse_int

PLAYBACK_SECONDS = 0.25  # per step; less than TREE_DELAY_SECONDS, so that no tree delays a frame


class RunView:
    """`select_run` returns the run with a given seed. Call `set_parameters` before `refresh`."""

    def __init__(self, select_run: Callable[[int], RunSource], seed: int) -> None:
        self._select_run, self._player = select_run, RunPlayer()
        self._is_stale, self._seeks_event, self._is_syncing = True, False, False
        self._agent_count, self._last_step, self._request_time = 1, -1, 0.0
        self._unshown_task: Task | None = None  # until its frame is shown
        self.seed_input = self._create_input("Seed", seed)
        self._agent_input = self._create_input("Tree of agent", 0)
        self._step_input = self._create_input("Step", 0)
        self._slider: Any = pn.widgets.IntSlider(
            end=1, show_value=False, tooltips=False, margin=(8, 16), **widgets.STRETCH
        )
        self._slider.param.watch(self._handle_slider, "value")
        button_layout: dict[str, Any] = {"align": "end", "margin": (5, 3)}
        self._play_toggle = pn.widgets.Toggle(label="Play", width=64, **button_layout)
        self._play_toggle.param.watch(self._handle_play, "value")
        actions = {
            "Previous step": lambda _: self._move_step(-1),
            "Next step": lambda _: self._move_step(1),
            "Next event": self._seek_event,
        }
        buttons = [
            pn.widgets.Button(label=n, on_click=f, **button_layout) for n, f in actions.items()
        ]
        self._error, self._status = widgets.ErrorMessage(), widgets.Text()
        self._frame = widgets.create_image("The world and the lexicon")
        self._tree = widgets.create_image("The tree and the word strengths")
        self._command = widgets.CommandBox()
        self._status.pane.param.update(sizing_mode=None, width=190, margin=(10, 10))
        inputs = self.seed_input, self._agent_input, self._step_input
        self.layout = pn.Column(
            pn.FlexBox(
                *inputs,
                *buttons,
                self._play_toggle,
                self._status.pane,
                align_items="end",
                **widgets.STRETCH,
            ),
            self._slider,
            self._error.pane,
            self._frame,
            self._tree,
            self._command.layout,
            **widgets.STRETCH,
        )

    def _create_input(self, label: str, value: int) -> Any:
        text_input = pn.widgets.TextInput(label=label, value=str(value), width=100)
        text_input.param.watch(self.mark_stale, "value")
        return text_input

    def mark_stale(self, *_: object) -> None:
        self._is_stale = True

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        """Adopt the limits of a new run. The first run starts in its middle."""
        self.cancel_tasks()
        is_first, last_step = self._last_step < 0, values["steps"] - 1
        self._last_step, self._agent_count = last_step, values["agents"]
        self._set_step(values["steps"] // 2 if is_first else min(self._slider.value, last_step))
        if self._agent_input.value.isdecimal() and int(self._agent_input.value) >= values["agents"]:
            self._agent_input.value = "0"
        self.mark_stale()

    def cancel_tasks(self) -> None:
        self._player.task.cancel()

    def _set_step(self, step: int) -> None:
        self._is_syncing = True
        self._slider.param.update(end=max(1, self._last_step), value=step)
        self._is_syncing = False
        self._step_input.value = str(step)

    def _handle_slider(self, event: Any) -> None:
        if not self._is_syncing:
            self._step_input.value = str(min(event.new, self._last_step))

    def _handle_play(self, event: Any) -> None:
        self._play_toggle.label = "Pause" if event.new else "Play"

    def _move_step(self, offset: int) -> None:
        self._set_step(min(max(self._slider.value + offset, 0), self._last_step))

    def _seek_event(self, _event: object) -> None:
        self._seeks_event = self._is_stale = True

    def _request_step(self) -> None:
        self.cancel_tasks()
        try:
            seed = parse_int(self.seed_input.value, "The seed", 0, MAX_SEED)
            agent = parse_int(self._agent_input.value, "The agent", 0, self._agent_count - 1)
            step = parse_int(self._step_input.value, "The step", 0, self._last_step)
        except FastlexError as error:
            self._player.task = self._unshown_task = Task()
            self._player.task.error = format_error(error)
        else:
            self._set_step(step)
            source = self._select_run(seed)
            self._unshown_task = self._player.show_step(source, step, agent, self._seeks_event)
        self._is_stale = self._seeks_event = False
        self._request_time = time.monotonic()

    def _show_outputs(self) -> None:
        task, outputs = self._player.task, dict(self._player.task.outputs)
        if self._unshown_task is task and "frame" in outputs:
            self._unshown_task, self._frame.object = None, outputs["frame"]
            self._command.show_text(outputs["command"])
            if not self._is_stale:
                self._set_step(outputs["step"])
                self._is_stale = False
        if "tree" in outputs and self._tree.object is not outputs["tree"]:
            self._tree.object = outputs["tree"]
        widgets.set_dimmed(self._frame, "frame" not in outputs)
        widgets.set_dimmed(self._tree, "tree" not in outputs)
        self._error.show_text(task.error)
        is_slow = "frame" not in outputs and time.monotonic() > self._request_time + 0.5
        progress = f"Computing the run: {outputs.get('progress', 0):.0%}"
        self._status.show_text(progress if is_slow and not task.error else "")

    def refresh(self) -> None:
        self._show_outputs()
        has_failed = self._unshown_task is not None and self._unshown_task.error
        if has_failed or self._slider.value >= self._last_step:
            self._play_toggle.value = False
        is_frame_due = time.monotonic() > self._request_time + PLAYBACK_SECONDS
        if self._play_toggle.value and is_frame_due and not (self._unshown_task or self._is_stale):
            self._move_step(1)
        if self._is_stale:
            self._request_step()
