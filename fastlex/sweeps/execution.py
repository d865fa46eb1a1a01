"""Submitting a plan's batches to workers, and the workers that are local threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from threading import Event, Lock
from typing import Protocol

import numpy as np

from fastlex.kernels.runtime.buffers import enable_buffer_reuse
from fastlex.storage.writer import BatchResult
from fastlex.sweeps.batches import Batch, MeasureArrays, WorkDone, run_batch
from fastlex.sweeps.checkpoints import CheckpointStore
from fastlex.sweeps.planning import Plan
from fastlex.utils import interrupts

POLL_SECONDS = 0.1


class Workers(Protocol):
    @property
    def work_done(self) -> WorkDone: ...  # the total so far
    def count_threads(self) -> int: ...
    def submit(self, batch: Batch) -> Future[MeasureArrays]: ...
    def collect(self, future: Future[MeasureArrays], batch: Batch) -> MeasureArrays: ...
    def get_warning(self) -> str: ...
    def close(self) -> None: ...


class ThreadWorkers:
    """Kernels release the GIL, so threads use all cores."""

    def __init__(self, thread_count: int, device: str, checkpoints: CheckpointStore) -> None:
        self.work_done, self._thread_count, self._device = np.zeros(2), thread_count, device
        self._checkpoints, self._stop_event = checkpoints, Event()
        self._pool = ThreadPoolExecutor(thread_count, initializer=enable_buffer_reuse)
        self._work_lock = Lock()

    def _add_work(self, work: WorkDone) -> None:
        with self._work_lock:
            self.work_done = self.work_done + work

    def _run(self, batch: Batch) -> MeasureArrays:
        on_slice_end = self._checkpoints.create_callback(batch, self._stop_event)
        load_snapshot = self._checkpoints.load_snapshot
        return run_batch(
            batch,
            self._device,
            self._add_work,
            load_snapshot=load_snapshot,
            on_slice_end=on_slice_end,
        )

    def count_threads(self) -> int:
        return self._thread_count

    def submit(self, batch: Batch) -> Future[MeasureArrays]:
        return self._pool.submit(self._run, batch)

    def collect(self, future: Future[MeasureArrays], batch: Batch) -> MeasureArrays:
        return future.result()

    def get_warning(self) -> str:
        return ""

    def close(self) -> None:
        self._stop_event.set()
        self._pool.shutdown(cancel_futures=True)


def execute_plan(
    plan: Plan, workers: Workers, report_progress: Callable[..., None]
) -> Iterator[BatchResult | None]:
    """Yield each finished batch, and None before each wait. Two per thread are in flight."""
    batches, finished_count = plan.iterate_batches(), 0
    in_flight: dict[Future[MeasureArrays], Batch] = {}
    while finished_count < plan.run_count:
        free_slot_count = max(0, 2 * max(1, workers.count_threads()) - len(in_flight))
        in_flight |= {workers.submit(batch): batch for batch in islice(batches, free_slot_count)}
        yield None
        finished = wait(in_flight, POLL_SECONDS, FIRST_COMPLETED).done
        # A failed batch raises, so yield the successful ones first.
        for future in sorted(finished, key=lambda f: f.cancelled() or f.exception() is not None):
            batch = in_flight.pop(future)
            yield batch.run_indices, workers.collect(future, batch)
            finished_count += len(batch)
        report_progress(finished_count, *workers.work_done, workers.get_warning())
        interrupts.raise_if_interrupted()
