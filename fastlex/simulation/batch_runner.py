"""Driving the engine: between kernel calls, apply `NAME@STEP` changes and call user measures."""

import math
import time
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastlex.kernels.roles import count_role_agents, split_role
from fastlex.kernels.runtime import readout
from fastlex.kernels.runtime.capacity import MAX_STATE_BYTES
from fastlex.kernels.runtime.engine import Engine, Snapshot
from fastlex.model.array_measures import check_array_sizes, compute_bin_shape, get_array_measures
from fastlex.model.measures import ARRAY_MEASURES, compute_bin_ends
from fastlex.model.networks import Network
from fastlex.model.roles import convert_labels_to_ids
from fastlex.model.rules import Rules
from fastlex.model.schedules import Schedule
from fastlex.model.settings import get_values_at_step
from fastlex.simulation.cost_model import DEVICE_LIMITS, estimate_step_work, get_block_run_count
from fastlex.simulation.devices import get_kernel_registry
from fastlex.simulation.snapshots import crop_tables, restore_series, save_series
from fastlex.simulation.user_measures import UserMeasure

SLICE_SECONDS = 0.3
FIRST_SORT_STEP = 2000
TURN_MEANS = ("success", "signal_use")  # the engine records their sums


class BatchRunner:
    """One run per seed. Each of `parameters` is a scalar or an array [run], and may be timed."""

    def __init__(
        self,
        parameters: Mapping[str, Any],
        seeds: np.ndarray,
        measures: Sequence[str],
        rules: Rules,
        network: Network | None,
        *,
        device: str = "cpu",
        max_bytes: int = MAX_STATE_BYTES,
        tracing: bool = False,
    ) -> None:
        check_array_sizes(rules, measures, parameters)
        self.world = rules.world
        self._built_in_names = [
            name for name in measures if split_role(name)[1] in self.world.measure_table
        ]
        self._user_measures = [
            UserMeasure(rules, name, is_optional=tracing and name not in rules.measures)
            for name in measures
            if split_role(name)[1] in rules.measures
        ]
        self.engine = Engine(
            get_kernel_registry(device),
            rules.program,
            self.world.get_spec(parameters),
            convert_labels_to_ids(get_values_at_step(parameters, 0), network),
            seeds,
            self._built_in_names,
            links=None if network is None else network.links,
            max_bytes=max_bytes,
            array_shapes={
                name: compute_bin_shape(measure.axes, parameters, self.world)
                for name, measure in get_array_measures(rules, measures).items()
                if split_role(name)[1] in ARRAY_MEASURES
            },
            records_frames=tracing or bool(self._user_measures),
            tracing=tracing,
        )
        self._bin_ends, self._measured_bin_count = compute_bin_ends(parameters), 0
        shape = len(seeds), len(self._bin_ends)
        self._user_series = {
            measure.name: np.zeros((*shape, *measure.compute_shape(parameters)), np.float32)
            for measure in self._user_measures
        }
        self._device, self._network = device, network
        self.schedule, self._first_pending_step = Schedule(parameters), 1
        self._work_per_step = estimate_step_work(parameters, self.world)

    @property
    def step(self) -> int:
        return self.engine.step

    @property
    def parameters(self) -> dict[str, Any]:
        return self.schedule.values

    def add_changes(self, changes: Mapping[str, Any]) -> None:
        """Add `NAME@STEP` values. No STEP may be 0, or before the current step."""
        self.schedule.update(changes)
        self._first_pending_step = max(1, self.step)
        changed_values = get_values_at_step(
            self.engine.parameters | dict(changes), self.parameters["steps"]
        )
        self._work_per_step = max(
            self._work_per_step, estimate_step_work(changed_values, self.world)
        )

    def _find_next_change(self) -> int:
        """Return the step of the first change that has not been applied, or else `steps`."""
        change_step = self.schedule.find_next_change(self._first_pending_step)
        return int(min(change_step, self.parameters["steps"]))

    def _apply_pending_events(self, step: int) -> None:
        """Evaluate user measures for the ended bins, then apply the changes up to `step`."""
        ended_bin_count = bisect_right(self._bin_ends, self.step) if self._user_measures else 0
        for index in range(self._measured_bin_count, ended_bin_count):
            frame, end_step = self.engine.get_frame(index), int(self._bin_ends[index])
            for measure in self._user_measures:
                values = measure.evaluate(frame, self.engine.parameters, end_step)
                self._user_series[measure.name][:, index] = values
            self._measured_bin_count += 1
        while (change_step := self._find_next_change()) <= step:
            changes = self.schedule.get_changes(change_step)
            self.engine.set_parameters(convert_labels_to_ids(changes, self._network))
            self._first_pending_step = change_step + 1

    def advance(self, step_count: int) -> None:
        stop_step = self.step + step_count
        while True:
            self._apply_pending_events(min(self.step, stop_step - 1))
            if self.step == stop_step:
                return
            next_event_step = min(stop_step, self._find_next_change())
            if self._user_measures:
                last_buffered_bin = self._measured_bin_count + self.engine.settings["frame_count"]
                next_event_step = min(next_event_step, last_buffered_bin * self.parameters["bin"])
            self.engine.advance(next_event_step - self.step)

    def record_fields(self, step_count: int, fields: readout.FieldNames) -> dict[str, np.ndarray]:
        """Advance `step_count` steps, and return fields of the first run as [step, ...]."""
        return readout.record_fields(self.engine, lambda: self.advance(1), step_count, fields)

    def advance_in_slices(self, stop_step: int) -> Iterator[int]:
        """Advance to `stop_step`, yielding each slice's length. A kernel is not interruptible."""
        limits = DEVICE_LIMITS[self._device]
        run_count = max(self.engine.run_count, get_block_run_count(self.parameters, self._device))
        step_work = max(run_count * self._work_per_step, limits.parallel_work)
        max_slice_steps = max(1, int(limits.slice_work / step_work))
        slice_steps = math.ceil(min(max_slice_steps / 4, limits.max_first_slice_steps))
        # Tree sizes change mostly early, so the interval between lane sorts doubles.
        next_sort_step = FIRST_SORT_STEP
        while self.step < stop_step:
            if self.step >= next_sort_step:
                if stop_step - self.step > self.step / 2:
                    self.engine.sort_lanes()
                next_sort_step = 2 * self.step
            step_count = min(slice_steps, min(stop_step, next_sort_step) - self.step)
            start_time = time.perf_counter()
            self.advance(step_count)
            # Large trees can make steps much slower than estimated.
            seconds = time.perf_counter() - start_time + 1e-6
            slice_steps = min(max_slice_steps, math.ceil(step_count * SLICE_SECONDS / seconds))
            yield step_count

    def _count_turns(self, role: str) -> np.ndarray:
        """Return the agent-steps [run or 1, bin] of a role or, for "", of all agents."""
        edges = np.append(0, self._bin_ends)
        if not role:
            return np.diff(edges) * self.parameters["agents"]
        totals, size = np.zeros((1, len(edges)), np.int64), np.zeros((1, 1), np.int64)
        for step, values in self.schedule.iterate_stages():
            if (change := np.reshape(count_role_agents(values).get(role, 0), (-1, 1)) - size).any():
                totals, size = totals + change * np.maximum(edges - step, 0), size + change
        return np.diff(totals)

    def get_series(self) -> dict[str, np.ndarray]:
        """Return [run, bin, ...] by measure, in the stored dtype. Only ended bins are valid."""
        self._apply_pending_events(-1)
        series = {}
        for name, values in zip(self._built_in_names, self.engine.get_series(), strict=True):
            role, plain_name = split_role(name)
            if plain_name in TURN_MEANS:
                with np.errstate(invalid="ignore"):  # an empty role gives NaN
                    values = values / self._count_turns(role)
            series[name] = values.astype(self.world.measure_table[plain_name].dtype)
        return series | self._get_separate_series()

    def _get_separate_series(self) -> dict[str, np.ndarray]:
        """Return the measures that are not in the engine's `series`, without a copy."""
        return self.engine.get_array_measures() | self._user_series

    def take_snapshot(self) -> Snapshot:
        self._apply_pending_events(-1)
        return self.engine.take_snapshot() | save_series(self._get_separate_series())

    def restore_snapshot(self, snapshot: Snapshot) -> None:
        """Call this only at step 0."""
        step = int(snapshot["step"])
        self._apply_pending_events(step - 1)
        restore_series(self._get_separate_series(), snapshot)  # the engine then uploads its own
        self.engine.restore_snapshot(crop_tables(snapshot, self.engine))
        self._measured_bin_count = bisect_right(self._bin_ends, step)
