"""Checkpoints: snapshots of unfinished batches, as .npz files in `.FILE.checkpoints`.

A sweep calls `CheckpointStore` in this order:

1. The constructor validates the existing files, and maps their runs to run indices of the study.
2. `find_partial_batches` tells the plan which pending runs have a checkpoint.
3. `load_snapshot` provides the state with which such a batch continues.
4. The callback of `create_callback` saves new checkpoints while a batch runs.
5. `discard` deletes them once their runs are committed to the result file.
6. `remove_obsolete_files` cleans up after a complete sweep.
"""

import errno
import hashlib
import json
import math
import time
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Event, Lock

import numpy as np

from fastlex.config.points import LIST, Points
from fastlex.config.study import Study
from fastlex.errors import FastlexError, FastlexWarning
from fastlex.kernels.runtime.engine import Snapshot
from fastlex.simulation.snapshots import compute_layout_digest, find_rows, select_runs
from fastlex.storage.measure_probes import MeasureProbe, find_changed_measure
from fastlex.storage.provenance import ModelIdentity
from fastlex.sweeps.batches import Batch, CheckpointCallback
from fastlex.sweeps.fingerprint import compute_fingerprint
from fastlex.utils.files import format_size, replace_atomically, wrap_os_errors
from fastlex.versions import MODEL_VERSION

CHECKPOINT_INTERVAL_SECONDS = 40  # between the checkpoints of a batch
MIN_CHECKPOINT_WORK_SECONDS = 10  # less work than this is not saved when a sweep is stopped
STATE_PREFIX, POINT_PREFIX = "state.", "point."  # of the array names in a file
NOT_IN_STUDY = -1  # the run index of a stored run whose seed or point the study lacks
READ_ERRORS = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile)


@dataclass(frozen=True)
class PartialBatch:
    """Runs whose checkpoint is at `step`."""

    run_indices: np.ndarray
    step: int


@dataclass(frozen=True)
class _Checkpoint:
    """The metadata of one file."""

    run_indices: np.ndarray  # [stored run]: its index in the result file, or NOT_IN_STUDY
    step: int


def get_checkpoint_directory(result_path: Path) -> Path:
    return result_path.absolute().with_name(f".{result_path.name}.checkpoints")


def find_checkpoint_files(result_path: Path) -> list[Path]:
    """Return the checkpoints' paths, without the hidden temporary files and locks of saves."""
    return sorted(get_checkpoint_directory(result_path).glob("[!.]*.npz"))


def _is_corruption(error: Exception) -> bool:
    """An OS error may be transient, except EINVAL, which zipfile gets from a corrupt offset."""
    return getattr(error, "errno", None) in (None, errno.EINVAL)


class CheckpointStore:
    """The checkpoints of one result file. Thread-safe.

    A file identifies its runs by seed and point, so it stays valid if the study gains or loses
    some. It is deleted once each of its runs is committed or has a later checkpoint.
    """

    def __init__(
        self, result_path: Path, study: Study, measure_probe: MeasureProbe | None = None
    ) -> None:
        self.directory = get_checkpoint_directory(result_path)
        self.has_snapshot_memory = True
        self._study, self._measure_probe = study, measure_probe or {}
        self._index_lock, self._snapshot_lock = Lock(), Lock()
        self._checkpoints: dict[Path, _Checkpoint] = {}
        self._needed_runs: dict[Path, np.ndarray] = {}  # run indices for which a file is kept
        self._incompatibilities: dict[Path, str] = {}
        self._corrupt_paths: set[Path] = set()
        for path in find_checkpoint_files(result_path):
            try:
                self._read_file(path)
            except READ_ERRORS as error:
                self._handle_read_error(path, error)
        for reason in sorted(set(self._incompatibilities.values())):
            paths = [path for path, cause in self._incompatibilities.items() if cause == reason]
            size = format_size(sum(path.stat().st_size for path in paths))
            warnings.warn(
                f"Not resuming from {len(paths):,} of the checkpoints in {self.directory} "
                f"({size}): {reason}. "
                "Delete them if you will not repeat the sweep that saved them.",
                stacklevel=2,
            )

    def _handle_read_error(self, path: Path, error: Exception) -> None:
        if _is_corruption(error):
            self._corrupt_paths.add(path)
            warnings.warn(f"{path} is damaged, so its runs start again.", stacklevel=2)
        else:
            warnings.warn(f"Cannot read {path}, so its runs start again: {error}", stacklevel=2)

    @cached_property
    def _study_digest(self) -> str:
        """A digest of the study, without its seeds and its varied values."""
        study, network = self._study, self._study.network
        inputs = (
            study.fixed_values,
            study.measures,
            study.rules.text,
            study.world.text,
            repr(study.world.default_spec),
            sorted(study.points.columns),
        )
        digest = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode())
        digest.update(b"network" + network.links.tobytes() if network else b"")
        return digest.hexdigest()

    def _find_incompatibility(self, stored: Mapping[str, np.ndarray]) -> str | None:
        if str(stored.get("layout")) != compute_layout_digest():
            return "they were saved by a fastlex release with another state layout"
        stored_model = ModelIdentity(*json.loads(str(stored["model"])))
        if difference := stored_model.describe_difference(
            ModelIdentity(MODEL_VERSION, compute_fingerprint())
        ):
            return f"they were saved by another model ({difference})"
        if stored["key"] != self._study_digest:
            return "they have other parameters, measures or rules, or another world or network"
        stored_probe = json.loads(str(stored["measure_probe"]))
        if name := find_changed_measure(stored_probe, self._measure_probe):
            return f"the measure {name} has changed since they were saved"
        return None

    def _locate_runs(self, stored: Mapping[str, np.ndarray]) -> _Checkpoint:
        study, seeds, point_indices = self._study, stored["seeds"], stored["points"]
        columns = {name: stored[POINT_PREFIX + name] for name in study.points.columns}
        # A design may repeat a point, but only grows at its end. A grid's indices shift.
        if columns and not study.points.design:
            point_indices = Points(LIST, columns).find_indices_in(study.points)
        point_indices = point_indices.clip(0, len(study.points) - 1)
        seed_indices = np.searchsorted(study.seeds, seeds).clip(0, len(study.seeds) - 1)
        in_study = study.seeds[seed_indices] == seeds
        for name, values in columns.items():
            in_study &= study.points.columns[name][point_indices] == values
        run_indices = seed_indices * len(study.points) + point_indices
        return _Checkpoint(np.where(in_study, run_indices, NOT_IN_STUDY), int(stored["step"]))

    def _read_file(self, path: Path) -> None:
        with np.load(path, allow_pickle=False) as stored:
            if stored.zip.testzip() or sorted(stored) != stored["names"].tolist():
                raise ValueError
            if reason := self._find_incompatibility(stored):
                self._incompatibilities[path] = reason
                return
            checkpoint = self._locate_runs(stored)
        if (checkpoint.run_indices == NOT_IN_STUDY).all():
            self._incompatibilities[path] = "their batches have seeds or points outside this study"
        else:
            self._checkpoints[path], self._needed_runs[path] = checkpoint, checkpoint.run_indices

    def _list_latest_first(self) -> list[tuple[Path, _Checkpoint]]:
        with self._index_lock:
            return sorted(self._checkpoints.items(), key=lambda entry: -entry[1].step)

    def find_partial_batches(self, pending_mask: np.ndarray) -> list[PartialBatch]:
        """Return batches that resume each run of `pending_mask` from its latest checkpoint."""
        batches, is_unassigned = [], pending_mask.flatten()
        for _, checkpoint in self._list_latest_first():
            run_indices = checkpoint.run_indices[checkpoint.run_indices != NOT_IN_STUDY]
            if (run_indices := run_indices[is_unassigned[run_indices]]).size:
                batches.append(PartialBatch(run_indices, checkpoint.step))
                is_unassigned[run_indices] = False
        return batches

    def has_any_run(self, run_indices: np.ndarray) -> bool:
        return any(np.isin(c.run_indices, run_indices).any() for _, c in self._list_latest_first())

    def _read_snapshot(self, batch: Batch) -> Snapshot | None:
        for path, checkpoint in self._list_latest_first():
            rows = find_rows(checkpoint.run_indices, batch.run_indices)
            if rows is None:
                continue
            try:
                with np.load(path, allow_pickle=False) as stored:
                    snapshot: Snapshot = {}
                    for name in (name for name in stored if name.startswith(STATE_PREFIX)):
                        snapshot |= select_runs(
                            {name.removeprefix(STATE_PREFIX): stored[name]}, rows
                        )
                    return snapshot
            except READ_ERRORS as error:
                self._handle_read_error(path, error)
        return None

    @contextmanager
    def load_snapshot(self, batch: Batch) -> Iterator[Snapshot | None]:
        """Yield the batch's latest snapshot, or None. Other loads and saves wait for the exit."""
        if not self.has_any_run(batch.run_indices):
            yield None
            return
        with self._snapshot_lock:
            yield self._read_snapshot(batch)

    def _save(self, part: Batch, step: int, snapshot: Snapshot) -> None:
        point_indices = part.run_indices % len(self._study.points)
        columns = {
            name: values[point_indices] for name, values in self._study.points.columns.items()
        }
        identity = {
            "key": np.array(self._study_digest),
            "layout": np.array(compute_layout_digest()),
            "model": np.array(json.dumps([MODEL_VERSION, compute_fingerprint()])),
            "measure_probe": np.array(json.dumps(self._measure_probe)),
            "seeds": part.seeds,
            "points": point_indices,
        }
        identity |= {POINT_PREFIX + name: values for name, values in columns.items()}
        digest = hashlib.sha256(b"".join(values.tobytes() for values in identity.values()))
        path = self.directory / f"{digest.hexdigest()[:24]}.npz"
        arrays = (
            identity
            | {"step": np.array(step)}
            | {STATE_PREFIX + name: v for name, v in snapshot.items()}
        )
        arrays["names"] = np.array(sorted([*arrays, "names"]))
        with wrap_os_errors("create", self.directory):
            self.directory.mkdir(exist_ok=True)
        with replace_atomically(path) as temp_path:
            np.savez(temp_path, allow_pickle=False, **arrays)
        with self._index_lock:
            self._checkpoints[path] = _Checkpoint(part.run_indices, step)
            self._needed_runs[path] = part.run_indices
        self.discard(part.run_indices, before_step=step)

    def save_snapshot(self, part: Batch, step: int, take_snapshot: Callable[[], Snapshot]) -> None:
        """Write a checkpoint, or warn. Threads take turns, so that one snapshot is in memory."""
        try:
            if not self.has_snapshot_memory:
                raise MemoryError
            with self._snapshot_lock:
                self._save(part, step, take_snapshot())
        except (FastlexError, MemoryError) as error:
            cause = error if str(error) else "Out of memory."
            warning = FastlexWarning(t"{cause} The sweep goes on without this checkpoint.")
            warnings.warn(warning, stacklevel=2)

    def create_callback(self, batch: Batch, stop_event: Event) -> CheckpointCallback:
        """Return an `on_slice_end` callback that cancels the batch once `stop_event` is set.

        It saves at intervals, before cancelling, and after each finished part of a split batch.
        """
        start_time = last_save_time = time.monotonic()

        def on_slice_end(part: Batch, step: int, take_snapshot: Callable[[], Snapshot]) -> None:
            nonlocal last_save_time
            now, is_stopping = time.monotonic(), stop_event.is_set()
            if step == part.parameters["steps"] and not is_stopping:
                is_due = len(part) < len(batch) and now - start_time > MIN_CHECKPOINT_WORK_SECONDS
            else:
                is_due = now - last_save_time > (
                    MIN_CHECKPOINT_WORK_SECONDS if is_stopping else CHECKPOINT_INTERVAL_SECONDS
                )
            if is_due:
                self.save_snapshot(part, step, take_snapshot)
                last_save_time = time.monotonic()
            if is_stopping:
                raise CancelledError

        return on_slice_end

    def discard(self, run_indices: np.ndarray, before_step: float = math.inf) -> None:
        """Release these runs' checkpoints from before `before_step`, and delete unneeded files."""
        with self._index_lock:
            for path, checkpoint in list(self._checkpoints.items()):
                if checkpoint.step < before_step:
                    self._needed_runs[path] = np.setdiff1d(self._needed_runs[path], run_indices)
                if not self._needed_runs[path].size:
                    del self._checkpoints[path], self._needed_runs[path]
                    with suppress(OSError):
                        path.unlink()

    def remove_obsolete_files(self, done_mask: np.ndarray, overwrite: bool) -> None:
        """Delete finished and corrupt checkpoints and, with `overwrite`, incompatible ones."""
        for _, checkpoint in self._list_latest_first():
            run_indices = checkpoint.run_indices[checkpoint.run_indices != NOT_IN_STUDY]
            self.discard(run_indices[done_mask.flat[run_indices]])
        obsolete_paths = self._corrupt_paths | set(self._incompatibilities if overwrite else ())
        obsolete_paths |= set(self.directory.glob(".*"))  # left by processes killed during a save
        with suppress(OSError):
            for path in obsolete_paths - self._checkpoints.keys():
                path.unlink(missing_ok=True)
            self.directory.rmdir()
