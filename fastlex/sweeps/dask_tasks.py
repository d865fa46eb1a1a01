"""The part of a sweep that executes on a Dask worker."""

import math
import socket
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import psutil
from filelock import BaseFileLock, FileLock, Timeout

from fastlex import versions
from fastlex.errors import FastlexError
from fastlex.kernels.runtime.engine import Snapshot
from fastlex.simulation import devices
from fastlex.simulation.snapshots import find_rows, select_runs
from fastlex.storage.measure_probes import MeasureProbe, find_changed_measure
from fastlex.storage.provenance import ModelIdentity
from fastlex.storage.spec import find_unknown_names
from fastlex.sweeps.batches import Batch, MeasureArrays, run_batch
from fastlex.sweeps.fingerprint import compute_fingerprint
from fastlex.sweeps.measure_checks import compute_measure_probe

HEARTBEAT_SECONDS = 10  # between a long batch's progress events
HANDOVER_SECONDS = 60  # before a worker's lifetime ends; at most a quarter of that lifetime
STARTED, PROGRESSED = "started", "progressed"  # event types
_slot_lock = Lock()


@dataclass(frozen=True)
class TaskContext:
    """What all tasks of a sweep share. `topic` is the Dask event topic that its client reads."""

    device: str
    model: ModelIdentity
    probe_batch: Batch
    measure_probe: MeasureProbe
    topic: str


@dataclass(frozen=True)
class SuspendedBatch:
    """The result of a task whose worker is about to retire.

    `snapshot` holds the runs `batch[start:stop]` at `step`: all, unless the worker split the batch.
    The runs before them have `finished_results`, and those after them have not advanced.
    """

    finished_results: list[MeasureArrays]
    start: int
    stop: int
    step: int
    snapshot: Snapshot


class _LifetimeEnding(Exception):
    pass


def _find_mismatch(batch: Batch, context: TaskContext) -> str | None:
    hint = "Install the same fastlex everywhere."
    if unknown := find_unknown_names(batch.parameters, batch.measures, batch.rules):
        return f"does not know {', '.join(unknown)}. {hint}"
    if difference := ModelIdentity(
        versions.MODEL_VERSION, compute_fingerprint()
    ).describe_difference(context.model):
        return f"has another model than this sweep: {difference}. {hint}"
    if name := find_changed_measure(
        context.measure_probe, compute_measure_probe(context.probe_batch)
    ):
        return (
            f"computes other values of the measure {name} than the client. Give it the same "
            "version of each module that the rules import and each file that they read."
        )
    return None


def acquire_node_slot(directory: Path) -> tuple[int, BaseFileLock]:
    """Return the lowest index that no other worker on this node holds, and its lock."""
    index = 0
    while True:
        path = directory / f"fastlex-gpu-{socket.gethostname()}-{index}.lock"
        with suppress(Timeout):
            (lock := FileLock(path, blocking=False, thread_local=False)).acquire()
            return index, lock
        index += 1


_get_process_slot = cache(acquire_node_slot)  # the cache holds the lock until the process ends


def _select_worker_gpu(worker: Any) -> None:
    """A node's workers share the parent of their `local_directory`."""
    with _slot_lock:
        devices.select_gpu(_get_process_slot(Path(worker.local_directory).parent)[0])


def _compute_suspend_time(lifetime: float | None) -> float:
    """Return the `time.time()` at which a task that starts now has to return its snapshot.

    Dask discards a task that is executing when its worker's lifetime ends. Every task gets some
    time first, so that it makes progress, and short batches never take a snapshot.
    """
    if not lifetime:
        return math.inf
    margin = min(HANDOVER_SECONDS, lifetime / 4)
    return max(psutil.Process().create_time() + lifetime - margin, time.time() + margin / 2)


def _is_assigned(worker: Any, task_key: Any) -> bool:
    """False once the sweep has ended or the worker has retired. Dask cannot stop a thread."""
    from distributed import get_client

    try:
        return task_key in get_client().processing([worker.address])[worker.address]
    except KeyError:  # the scheduler has removed the worker
        return False
    except OSError:  # one dropped connection; a lost scheduler closes the worker
        return not worker.status.name.startswith("clos")


def select_part(snapshot: Snapshot | None, batch: Batch, part: Batch) -> Snapshot | None:
    """Return the rows of `part` in the snapshot of `batch`, if there is one."""
    if snapshot is None or len(part) == len(batch):
        return snapshot
    rows = find_rows(batch.run_indices, part.run_indices)
    return None if rows is None else select_runs(snapshot, rows)


def run_remote_batch(
    batch: Batch, snapshot: Snapshot | None, context: TaskContext
) -> MeasureArrays | SuspendedBatch:
    """Compute `batch`, from `snapshot` if given. Each task checks its worker, which may be new."""
    from distributed import Reschedule, get_worker

    worker, batch_id = get_worker(), int(batch.run_indices[0])
    worker.log_event(context.topic, [STARTED, batch_id, 0, 0])
    if mismatch := _find_mismatch(batch, context):
        raise FastlexError(f"The worker at {worker.address} {mismatch}")
    if context.device == "cuda":
        _select_worker_gpu(worker)
    suspend_time = _compute_suspend_time(worker.lifetime)
    work, heartbeat_time = batch.compute_work_done(0), time.monotonic() + HEARTBEAT_SECONDS
    finished_results: list[MeasureArrays] = []

    def report_work(added_work: Any) -> None:
        nonlocal work, heartbeat_time
        work = work + added_work
        if time.monotonic() > heartbeat_time:
            if not _is_assigned(worker, worker.get_current_task()):
                raise Reschedule
            worker.log_event(context.topic, [PROGRESSED, batch_id, *work.tolist()])
            heartbeat_time = time.monotonic() + HEARTBEAT_SECONDS

    def suspend_if_due(part: Batch, step: int, take_snapshot: Callable[[], Snapshot]) -> None:
        if time.time() > suspend_time and step < batch.parameters["steps"]:
            start = batch.run_indices.tolist().index(part.run_indices[0])
            raise _LifetimeEnding(
                SuspendedBatch(finished_results, start, start + len(part), step, take_snapshot())
            )

    def load_snapshot(part: Batch) -> nullcontext[Snapshot | None]:
        return nullcontext(select_part(snapshot, batch, part))

    try:
        return run_batch(
            batch,
            context.device,
            report_work,
            load_snapshot=load_snapshot,
            on_slice_end=suspend_if_due,
            on_part_end=finished_results.append,
        )
    except _LifetimeEnding as ending:
        return ending.args[0]
