"""Computing the runs of settings in memory, in batches that start small and double."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fastlex.config.points import LIST, Points, make_column
from fastlex.config.study import Study
from fastlex.errors import FastlexError
from fastlex.explorer.tasks import Task
from fastlex.model.measures import compute_bin_ends
from fastlex.simulation.cost_model import get_block_run_count
from fastlex.simulation.devices import get_lane_count
from fastlex.storage.results import Results
from fastlex.sweeps.batches import run_batch
from fastlex.sweeps.planning import Plan
from fastlex.sweeps.resources import get_usable_memory
from fastlex.utils.files import format_size

MAX_SAMPLE_BYTES = 2**27
MAX_BATCH_SIZE = 128  # larger batches are no faster per run, and would delay the updates


def _move_values_to_point(study: Study) -> Study:
    """Return `study` with its numeric per-run parameters as the columns of its one point.

    Fixed values are compiled into the fastest kernel, so each slider position would need its own.
    """
    parameters = study.rules.parameter_table.values()
    names = [p.name for p in parameters if not p.is_shared and p.value_type is not bool]
    columns = {
        name: make_column(name, [study.fixed_values[name]], study.rules)
        for name in names
        if name != "sharpness"  # it selects a code path, which is faster if it is constant
    }
    fixed = {name: value for name, value in study.fixed_values.items() if name not in columns}
    return replace(study, fixed_values=fixed, points=Points(LIST, columns))


class RunSample:
    """The runs of a study with one point. `computed_fraction` includes unfinished batches."""

    def __init__(self, study: Study, thread_count: int) -> None:
        self.study, self._steps = study, compute_bin_ends(study.fixed_values)
        definitions, seed_count = study.measure_definitions, len(study.seeds)
        self._measures = {name: definitions[name] for name in study.measures}
        bin_bytes = sum(np.dtype(measure.dtype).itemsize for measure in self._measures.values())
        self.byte_count = seed_count * len(self._steps) * bin_bytes
        if self.byte_count > MAX_SAMPLE_BYTES:
            raise FastlexError(
                f"{seed_count:,} seeds of {len(self._steps):,} bins need "
                f"{format_size(self.byte_count)}, above the explorer's limit of "
                f"{format_size(MAX_SAMPLE_BYTES)}. Reduce seeds or increase bin, or use a sweep."
            )
        pending_mask, memory_bytes = np.ones(study.shape, bool), get_usable_memory()
        self._plan = Plan(
            _move_values_to_point(study), pending_mask, "cpu", thread_count, memory_bytes
        )
        self.max_thread_count = self._plan.worker_count
        self._series = {
            name: np.empty((seed_count, len(self._steps)), measure.dtype)
            for name, measure in self._measures.items()
        }
        self._done = np.zeros(seed_count + 1, bool)  # the last is a sentinel for argmin
        self._step_counts = np.zeros(seed_count)

    @property
    def run_count(self) -> int:
        """The number of finished runs before the first unfinished one."""
        return int(self._done.argmin())

    @property
    def computed_fraction(self) -> float:
        return self._step_counts.mean() / self._steps[-1]

    def iterate_pending_ranges(self) -> Iterator[range]:
        """Yield the seed indices of each unfinished batch. The first is one vector of lanes."""
        max_size = min(MAX_BATCH_SIZE, self._plan.compute_batch_size(self._plan.groups[0]))
        min_size = min(get_lane_count("cpu"), get_block_run_count(self.study.fixed_values, "cpu"))
        start = 0
        while start < len(self.study.seeds):
            stop = min(start + min(max(start, min_size), max_size), len(self.study.seeds))
            if not self._done[start]:
                yield range(start, stop)
            start = stop

    def compute_runs(self, seed_indices: range, task: Task) -> None:
        indices = np.array(seed_indices)

        def on_slice_end(_batch: object, step: int, _take_snapshot: object) -> None:
            self._step_counts[indices] = step
            if step < self._steps[-1]:  # keep a finished batch
                task.raise_if_cancelled()

        arrays = run_batch(self._plan.build_batch(indices), "cpu", on_slice_end=on_slice_end)
        for name, values in self._series.items():
            values[indices] = arrays[name]
        self._done[indices] = True

    def get_results(self, run_count: int) -> Results:
        """Return the first `run_count` runs, which must be finished."""

        def read(name: str, seeds: np.ndarray, _points: np.ndarray, bins: slice) -> np.ndarray:
            return self._series[name][seeds, None, bins]

        study = replace(self.study, seeds=self.study.seeds[:run_count])
        axes = {"point": np.arange(1), "step": self._steps}
        done = np.ones(study.shape, bool)
        return Results("The setting", study, self._measures, axes, done, read)


def start_sampling(
    samples: Sequence[RunSample], thread_count: int, semaphore: threading.Semaphore
) -> Task:
    """Compute the unfinished runs of `samples`, lowest seeds first. A batch holds `semaphore`."""
    batches = [(seeds, sample) for sample in samples for seeds in sample.iterate_pending_ranges()]
    queue = deque(sorted(batches, key=lambda batch: batch[0].start))

    def compute_batches(task: Task) -> None:
        while True:
            with task.acquire_lock(semaphore):
                try:
                    seed_indices, sample = queue.popleft()
                except IndexError:
                    return
                sample.compute_runs(seed_indices, task)

    task = Task()
    for _ in range(min(thread_count, len(queue), *(s.max_thread_count for s in samples))):
        task.start_thread(compute_batches)
    return task
