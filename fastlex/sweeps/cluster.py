"""The client side of a sweep on Dask. The worker side is in dask_tasks.py."""

import asyncio
import time
import uuid
from collections import Counter
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastlex import versions
from fastlex.errors import FastlexError
from fastlex.kernels.runtime.engine import Snapshot
from fastlex.storage.provenance import ModelIdentity
from fastlex.sweeps.batches import Batch, MeasureArrays, WorkDone, concatenate_results
from fastlex.sweeps.checkpoints import CheckpointStore
from fastlex.sweeps.dask_tasks import (
    STARTED,
    SuspendedBatch,
    TaskContext,
    run_remote_batch,
    select_part,
)
from fastlex.sweeps.fingerprint import compute_fingerprint
from fastlex.sweeps.jobs import Job
from fastlex.sweeps.measure_checks import build_probe_batch
from fastlex.sweeps.progress import format_duration

CONNECT_TIMEOUT_SECONDS = 8
RECOUNT_SECONDS = 1
RECONNECT_POLL_SECONDS = 0.2
NO_WORKERS_SECONDS, STALLED_SECONDS = 5, 90  # delays before a warning
MAX_ATTEMPTS = 3  # per batch; in each, Dask itself allows a few workers to die
MAX_STARTS = 8  # of one task. Dask does not count a worker that closes gracefully as a failure.


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise FastlexError(
            'A cluster needs Dask. In the fastlex directory, run: pip install ".[cluster]"'
        ) from None
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise FastlexError(f"Cannot reach a Dask scheduler at {address}: {error}") from None


def _make_disconnect_error() -> FastlexError:
    return FastlexError("Lost the Dask scheduler. Finished runs are saved: repeat the command.")


class ClusterWorkers:
    """`scheduler` is an address, or a `distributed.Client`, which is left open."""

    def __init__(self, scheduler: Any, device: str, job: Job, checkpoints: CheckpointStore) -> None:
        self._topic, self._checkpoints = f"fastlex-{uuid.uuid4().hex}", checkpoints
        model = ModelIdentity(versions.MODEL_VERSION, compute_fingerprint())
        probe_batch = build_probe_batch(job.study)
        self._context = TaskContext(device, model, probe_batch, job.measure_probe, self._topic)
        self._owns_client = not hasattr(scheduler, "submit")
        self._client = _connect(str(scheduler)) if self._owns_client else scheduler
        self._futures: set[Future[MeasureArrays]] = set()
        self._finished_work, self._thread_count, self._next_recount_time = np.zeros(2), 0, 0.0
        self._running_work: dict[int, WorkDone] = {}  # by batch id: its first run index
        self._start_counts: Counter[int] = Counter()  # of the current task, by batch id
        self._last_progress_at = self._workers_seen_at = time.monotonic()
        self._is_restarting_forever = False
        self._client.subscribe_topic(self._topic, self._handle_event)

    def _handle_event(self, event: tuple[float, list[Any]]) -> None:
        event_type, batch_id, *task_work = event[1]
        if (work := self._running_work.get(batch_id)) is not None:
            work[:] = task_work
            self._start_counts[batch_id] += event_type == STARTED
            self._is_restarting_forever |= self._start_counts[batch_id] > MAX_STARTS
        self._last_progress_at = time.monotonic()

    @property
    def work_done(self) -> WorkDone:
        return sum(list(self._running_work.values()), self._finished_work)

    def count_threads(self) -> int:
        if self._client.status == "connecting":  # reconnecting; it closes if that times out
            return self._thread_count
        if self._client.status != "running":
            raise _make_disconnect_error()
        if self._is_restarting_forever:
            raise FastlexError(
                f"One batch was restarted {MAX_STARTS} times, because its workers closed. Give "
                "`dask worker --lifetime` a few minutes less than their time limit, so that they "
                "hand over unfinished batches. Finished runs are saved: repeat the command."
            )
        if (now := time.monotonic()) >= self._next_recount_time:
            with suppress(OSError):  # one dropped connection; a lost scheduler changes the status
                self._thread_count = sum(self._client.nthreads().values())
            self._next_recount_time = now + RECOUNT_SECONDS
        if self._thread_count:
            self._workers_seen_at = now
        else:
            self._last_progress_at = now  # the stall timer runs only while workers exist
        return self._thread_count

    def get_warning(self) -> str:
        now = time.monotonic()
        if not self._thread_count and now - self._workers_seen_at > NO_WORKERS_SECONDS:
            duration = format_duration(now - self._workers_seen_at)
            return f"the cluster has had no workers for {duration}, waiting for some"
        if now - self._last_progress_at > STALLED_SECONDS:
            duration = format_duration(now - self._last_progress_at)
            return f"no worker has made progress for {duration}: see their logs"
        return ""

    async def _run_task(
        self, batch: Batch, snapshot: Snapshot | None
    ) -> MeasureArrays | SuspendedBatch:
        """Submit one task, with retries if its workers die. Dask recomputes a lost result."""
        import dask
        from distributed import KilledWorker

        for _ in range(MAX_ATTEMPTS):
            # A snapshot goes through the scheduler, because it has to outlive every worker.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
                arguments = batch, snapshot, self._context
                priority = int(snapshot is not None)
                task = self._client.submit(
                    partial(run_remote_batch, *arguments),
                    key=f"fastlex-{uuid.uuid4().hex}",
                    priority=priority,
                )
            try:
                with suppress(KilledWorker):
                    return await task
            finally:
                task.release()
        raise FastlexError(
            f"Workers keep dying on one batch, which was submitted {MAX_ATTEMPTS} times. Have they "
            "enough memory (see `fastlex sweep --dry-run`) and time? "
            "Finished runs are saved: repeat the command."
        )

    async def _wait_for_reconnection(self) -> None:
        await asyncio.sleep(RECONNECT_POLL_SECONDS)
        while self._client.status == "connecting":
            await asyncio.sleep(RECONNECT_POLL_SECONDS)
        if self._client.status != "running":
            raise _make_disconnect_error()
        self._client.subscribe_topic(self._topic, self._handle_event)

    async def _compute_batch(self, batch: Batch, snapshot: Snapshot | None) -> MeasureArrays:
        """Submit the batch again whenever a retiring worker returns it unfinished."""
        from distributed.comm import CommClosedError

        batch_id = int(batch.run_indices[0])
        while True:
            self._running_work[batch_id] = np.zeros(2)
            try:
                result = await self._run_task(batch, snapshot)
            except CancelledError, CommClosedError:  # the client's connection has dropped
                await self._wait_for_reconnection()
                continue
            self._running_work.pop(batch_id, None)
            self._start_counts.pop(batch_id, None)
            if not isinstance(result, SuspendedBatch):
                self._add_finished_work(batch, batch.parameters["steps"])
                return result
            self._add_finished_work(batch[: result.start], batch.parameters["steps"])
            self._add_finished_work(part := batch[result.start : result.stop], result.step)
            part = replace(part, start_step=result.step)
            await asyncio.to_thread(
                self._checkpoints.save_snapshot, part, result.step, result.snapshot.copy
            )
            if len(part) < len(batch):
                tasks = [self._compute_batch(part, result.snapshot)]
                if rest := batch[result.stop :]:
                    tasks.append(self._compute_batch(rest, select_part(snapshot, batch, rest)))
                return concatenate_results(result.finished_results + await asyncio.gather(*tasks))
            batch, snapshot = part, result.snapshot

    def _add_finished_work(self, batch: Batch, step: int) -> None:
        if len(batch):
            self._finished_work += batch.compute_work_done(step - batch.start_step)

    def submit(self, batch: Batch) -> Future[MeasureArrays]:
        with self._checkpoints.load_snapshot(batch) as snapshot:
            coroutine = self._compute_batch(batch, snapshot)
        loop = self._client.loop.asyncio_loop
        self._futures.add(future := asyncio.run_coroutine_threadsafe(coroutine, loop))
        return future

    def collect(self, future: Future[MeasureArrays], batch: Batch) -> MeasureArrays:
        self._futures.remove(future)
        try:
            results = future.result()
        except FastlexError:
            raise
        except CancelledError:
            raise _make_disconnect_error() from None
        except Exception as error:
            self.count_threads()  # raises if the cause is a lost scheduler
            raise FastlexError(
                f"A batch failed on the cluster: {type(error).__name__}: {error} "
                "Do the scheduler and every worker have this fastlex?"
            ) from None
        self._last_progress_at = time.monotonic()
        return results

    def close(self) -> None:
        for future in self._futures:
            future.cancel()
        if self._owns_client:
            self._client.close(timeout=1)
        elif self._client.status == "running":
            self._client.unsubscribe_topic(self._topic)
