"""The unit of work of a sweep: runs that advance in lockstep, on a thread or a Dask worker."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastlex.errors import FastlexError
from fastlex.kernels.runtime import readout
from fastlex.kernels.runtime.arrays import (
    UNDERSTANDING_MEASURES,
    count_understanding_sums,
    get_plain_names,
)
from fastlex.kernels.runtime.capacity import MAX_STATE_BYTES, MemoryLimitError, estimate_run_bytes
from fastlex.kernels.runtime.engine import Snapshot
from fastlex.model.array_measures import compute_array_bytes, get_array_measures
from fastlex.model.measures import (
    PREFERRED_WORD,
    SITUATION_INTERVALS,
    compute_bin_ends,
    pad_run_arrays,
)
from fastlex.model.networks import Network
from fastlex.model.rules import Rules
from fastlex.model.worlds import World
from fastlex.simulation.batch_runner import BatchRunner
from fastlex.simulation.cost_model import (
    DEVICE_LIMITS,
    estimate_step_work,
    get_block_run_count,
    needs_agent_listeners,
)
from fastlex.simulation.devices import get_kernel_registry

MAX_GROWTH_FACTOR = 3  # a batch is split if its state exceeds this multiple of `batch_bytes`
WorkDone = np.ndarray  # [agent-steps, cost-model work]: for the rate and the remaining time
MeasureArrays = dict[str, np.ndarray]  # [run, ...] by measure name


@dataclass(frozen=True)
class Batch:
    """Runs with equal shared parameters. Each other parameter is a scalar or an array [run]."""

    run_indices: np.ndarray  # in the result file: seed_index * point_count + point_index
    seeds: np.ndarray
    parameters: Mapping[str, Any]
    measures: tuple[str, ...]
    rules: Rules
    network: Network | None
    start_step: int = 0  # the step of its checkpoint, used only to account for progress

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, runs: slice) -> Batch:
        parameters = {name: v[runs] if np.ndim(v) else v for name, v in self.parameters.items()}
        return replace(
            self, run_indices=self.run_indices[runs], seeds=self.seeds[runs], parameters=parameters
        )

    def split(self) -> tuple[Batch, Batch]:
        return self[: len(self) // 2], self[len(self) // 2 :]

    def compute_work_done(self, step_count: int) -> WorkDone:
        """Return the work of advancing all runs by `step_count`."""
        return len(self) * step_count * compute_step_work_done(self.parameters, self.rules.world)

    def create_runner(self, device: str = "cpu", max_bytes: int = MAX_STATE_BYTES) -> BatchRunner:
        arguments = self.parameters, self.seeds, self.measures, self.rules, self.network
        return BatchRunner(*arguments, device=device, max_bytes=max_bytes)


CheckpointCallback = Callable[[Batch, int, Callable[[], Snapshot]], None]
SnapshotLoader = Callable[[Batch], AbstractContextManager[Snapshot | None]]


def compute_step_work_done(parameters: Mapping[str, Any], world: World) -> WorkDone:
    return np.array([parameters["agents"], estimate_step_work(parameters, world)])


def estimate_initial_bytes(
    parameters: Mapping[str, Any], rules: Rules, measures: tuple[str, ...]
) -> int:
    """Return one run's initial memory: its state, and its series in float64 and in float32.

    An array-valued measure counts twice, because a finished batch waits for the writer while its
    thread computes the next.
    """
    world, arrays = rules.world, get_array_measures(rules, measures).values()
    spec, has_agent_listeners = (
        world.get_spec(parameters),
        np.any(needs_agent_listeners(parameters)),
    )
    size = estimate_run_bytes(parameters, spec, bool(has_agent_listeners))
    if UNDERSTANDING_MEASURES & get_plain_names(measures):
        size += 8 * count_understanding_sums(len(spec.meanings), int(np.max(parameters["words"])))
    size += 2 * sum(compute_array_bytes(measure, parameters, world) for measure in arrays)
    return size + 12 * (len(measures) - len(arrays)) * len(compute_bin_ends(parameters))


def estimate_batch_bytes(
    parameters: Mapping[str, Any],
    rules: Rules,
    measures: tuple[str, ...],
    run_count: int,
    device: str,
) -> int:
    """Return the initial memory of a batch, which reserves at least one block of runs."""
    return max(run_count, get_block_run_count(parameters, device)) * estimate_initial_bytes(
        parameters, rules, measures
    )


def get_max_state_bytes(parameters: Mapping[str, Any], run_count: int, device: str) -> int:
    """Return the state size above which a batch is split or, if it is one block, fails."""
    is_divisible = _is_divisible(parameters, run_count, device)
    return (
        min(MAX_GROWTH_FACTOR * DEVICE_LIMITS[device].batch_bytes, MAX_STATE_BYTES)
        if is_divisible
        else MAX_STATE_BYTES
    )


def _is_divisible(parameters: Mapping[str, Any], run_count: int, device: str) -> bool:
    return run_count > get_block_run_count(parameters, device)


def _concatenate_padded(parts: list[np.ndarray]) -> np.ndarray:
    shape = np.max([part.shape[1:] for part in parts], axis=0).tolist()
    return np.concatenate([pad_run_arrays(part, shape) for part in parts])


def concatenate_results(parts: list[MeasureArrays]) -> MeasureArrays:
    return {name: _concatenate_padded([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True)
class _BatchTask:
    device: str
    report_work: Callable[[WorkDone], None]
    on_slice_end: CheckpointCallback | None
    load_snapshot: SnapshotLoader | None

    def _create_runner(self, batch: Batch) -> BatchRunner:
        runner = batch.create_runner(
            self.device, get_max_state_bytes(batch.parameters, len(batch), self.device)
        )
        with self.load_snapshot(batch) if self.load_snapshot else nullcontext() as snapshot:
            if snapshot is not None:
                runner.restore_snapshot(snapshot)
                del snapshot  # free it before another thread loads one
        return runner

    def run_unsplit(self, batch: Batch) -> MeasureArrays:
        runner = self._create_runner(batch)
        work_per_step, reported_steps = batch.compute_work_done(1), runner.step - batch.start_step
        if reported_steps:
            self.report_work(reported_steps * work_per_step)
        try:
            for step_count in runner.advance_in_slices(batch.parameters["steps"]):
                reported_steps += step_count
                if self.on_slice_end:
                    self.on_slice_end(batch, runner.step, runner.take_snapshot)
                self.report_work(step_count * work_per_step)
        except MemoryLimitError, MemoryError:
            self.report_work(-reported_steps * work_per_step)
            raise
        state, results = runner.engine.get_leading_tables(), runner.get_series()
        results[PREFERRED_WORD] = readout.read_preferred_words(state, len(batch))
        if SITUATION_INTERVALS in batch.measures:
            state, world = runner.engine.get_state(), runner.engine.world
            results[SITUATION_INTERVALS] = readout.read_intervals(state, len(batch), world)
        return results

    def run_with_bisection(self, batch: Batch) -> Iterator[MeasureArrays]:
        """Yield each part's results in order, halving the batch while it exceeds the memory."""
        is_divisible = _is_divisible(batch.parameters, len(batch), self.device)
        size = estimate_batch_bytes(
            batch.parameters, batch.rules, batch.measures, len(batch), self.device
        )
        if not is_divisible or size <= get_kernel_registry(self.device).device.batch_bytes:
            try:
                yield self.run_unsplit(batch)
                return
            except MemoryLimitError, MemoryError:
                if not is_divisible:
                    raise
        for half in batch.split():
            yield from self.run_with_bisection(half)


def run_batch(
    batch: Batch,
    device: str,
    report_work: Callable[[WorkDone], None] = lambda _: None,
    *,
    load_snapshot: SnapshotLoader | None = None,
    on_slice_end: CheckpointCallback | None = None,
    on_part_end: Callable[[MeasureArrays], None] = lambda _: None,
) -> MeasureArrays:
    """Compute the batch on `device`. The results depend only on its parameters and seeds.

    A slice is the steps between two returns from the kernel. A part is the batch or, after a
    split, one of its halves. The callbacks may raise to cancel the batch.

    Parameters
    ----------
    report_work
        Receives the work of each slice, and a negative amount when a split discards work.
    load_snapshot
        Provides the snapshot that a part resumes from, or None to start at step 0.
    on_slice_end
        Receives the part, its current step, and a function that takes a snapshot.
    on_part_end
        Receives the results of each part. Parts finish in the order of their runs.
    """
    task, parts = _BatchTask(device, report_work, on_slice_end, load_snapshot), []
    try:
        for results in task.run_with_bisection(batch):
            on_part_end(results)
            parts.append(results)
        return parts[0] if len(parts) == 1 else concatenate_results(parts)
    except MemoryError:
        raise FastlexError(
            f"Out of memory in a batch of {len(batch):,} runs. Reduce threads, or increase bin."
        ) from None
