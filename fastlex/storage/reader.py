"""Reading the runs of a result file in chunks, and verifying their checksums."""

import json
import math
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fastlex.errors import FastlexError
from fastlex.model.array_measures import get_array_measures
from fastlex.storage import checksums, header
from fastlex.storage.provenance import ModelIdentity
from fastlex.storage.schema import (
    CHUNK_BYTES,
    DONE,
    RUN_CHECKSUMS,
    compute_run_bytes,
    get_variables,
)
from fastlex.utils import interrupts
from fastlex.utils.files import PathLike, format_size, wrap_os_errors
from fastlex.utils.portability import SharedReader
from fastlex.versions import MODEL_VERSION

SKIP_BYTES = 2**15  # reading through a smaller gap is quicker than a second read
NOTICE_DELAY_SECONDS = 3  # before a scan of the entire file prints a notice
REPAIR_HINT = "Repeat the sweep to compute damaged runs again."


def iterate_read_ranges(indices: np.ndarray, item_bytes: int) -> Iterator[slice]:
    """Yield slices of the sorted `indices` that are close enough together for a single read."""
    chunk_indices = indices // max(1, CHUNK_BYTES // item_bytes)
    is_boundary = ((np.diff(indices) - 1) * item_bytes > SKIP_BYTES) | (np.diff(chunk_indices) > 0)
    boundaries = [0, *np.flatnonzero(is_boundary) + 1, len(indices)] if len(indices) else []
    for start, stop in pairwise(boundaries):
        yield slice(start, stop)


def _iterate_chunk_slices(
    seed_count: int, point_count: int, run_bytes: int
) -> Iterator[tuple[slice, slice]]:
    """Yield (seed slice, point slice) for chunks of about CHUNK_BYTES, in the file's order."""
    runs_per_chunk = max(1, CHUNK_BYTES // run_bytes)
    seeds_per_chunk = max(1, runs_per_chunk // max(1, point_count))
    for first_seed in range(0, seed_count, seeds_per_chunk):
        for first_point in range(0, point_count, runs_per_chunk):
            yield (
                slice(first_seed, min(first_seed + seeds_per_chunk, seed_count)),
                slice(first_point, min(first_point + runs_per_chunk, point_count)),
            )


def _gather_runs(dataset: h5py.Dataset, seeds: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return `dataset[np.ix_(seeds, points)]` for sorted indices, with few reads."""
    values = np.empty((len(seeds), len(points), *dataset.shape[2:]), dataset.dtype)
    item_bytes = dataset.dtype.itemsize * math.prod(dataset.shape[2:])
    for point_slice in iterate_read_ranges(points, item_bytes):
        first_point, last_point = points[point_slice][[0, -1]]
        # HDF5 reads full rows with one call, but partial rows with one call per seed.
        if (dataset.shape[1] - (last_point + 1 - first_point)) * item_bytes <= SKIP_BYTES:
            first_point, last_point = 0, dataset.shape[1] - 1
        for seed_slice in iterate_read_ranges(seeds, item_bytes * (last_point + 1 - first_point)):
            first_seed, last_seed = seeds[seed_slice][[0, -1]]
            block = dataset[first_seed : last_seed + 1, first_point : last_point + 1]
            if block.shape[:2] != (len(seeds[seed_slice]), len(points[point_slice])):
                block = block[
                    np.ix_(seeds[seed_slice] - first_seed, points[point_slice] - first_point)
                ]
            if block.shape == values.shape:
                return block
            values[seed_slice, point_slice] = block
    return values


def make_replaced_error(path: Path) -> FastlexError:
    return FastlexError(
        f"{path} was deleted, moved or written over while this command was using it. "
        "Give each job its own output file."
    )


class ResultFile:
    """An open result file. Runs that a sweep commits after it was opened are not visible.

    `done` is a boolean [seed, point] mask. `salt` identifies the header: see `compute_salt`.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        with ExitStack() as stack:
            with wrap_os_errors("read", self.path):
                # HDF5 would lock a file opened by name, and share stale buffers between handles.
                stream = stack.enter_context(SharedReader(self.path))
            try:
                self.file = stack.enter_context(h5py.File(stream, "r"))
                self._read_header()
            except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
                raise self._make_unreadable_error(error) from None
            self.close = stack.pop_all().close

    def _make_unreadable_error(self, error: Exception) -> FastlexError:
        if not h5py.is_hdf5(self.path):
            return FastlexError(f"{self.path} is not a fastlex result file: it is not HDF5.")
        condition = "truncated" if "truncated" in str(error) else "damaged"
        return FastlexError(f"{self.path} is {condition}. Was it copied completely?")

    def _read_header(self) -> None:
        self.format_version = header.read_format_version(self.file, self.path)
        parts, part_checksums = header.read_parts(self.file, self.format_version, self.path)
        self.salt = checksums.compute_salt(part_checksums)
        model_version = int(self.file.attrs["model_version"])
        self.header = header.parse_header(parts, model_version, self.salt, self.path)
        self.study, self.steps = self.header.study, parts["step"]
        self.variables = get_variables(self.study)
        self.array_measures = get_array_measures(self.study.rules, self.study.measures)
        stored_measures = json.loads(parts["spec"].item())["measures"]
        stored_names = dict(zip(self.study.measures, stored_measures, strict=True))
        self.datasets = {name: self.file[stored_names.get(name, name)] for name in self.variables}
        self._run_checksums = self.file[RUN_CHECKSUMS] if self.format_version > 1 else None
        self.done: np.ndarray = self.file[DONE][:] != 0

    def __enter__(self) -> ResultFile:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def check_salt(self, expected_salt: int | None) -> None:
        """Raise if this is not the file that had `expected_salt` when it was last opened."""
        if self.salt != expected_salt:
            raise make_replaced_error(self.path)

    def check_model_identity(self, fingerprint: Mapping[str, str] | None = None) -> None:
        """Raise if another model wrote the file. Without `fingerprint`, compare versions only."""
        if difference := self.header.model.describe_difference(
            ModelIdentity(MODEL_VERSION, fingerprint or {})
        ):
            raise FastlexError(
                f"{self.path} was made by another model than this fastlex has: {difference}."
            )

    def _read_and_verify(
        self, names: list[str], seeds: np.ndarray, points: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return [seed, point, ...] values by name, and a [seed, point] mask of valid checksums."""
        intact = np.ones((len(seeds), len(points)), bool)
        with wrap_os_errors("read", self.path):
            runs = {name: _gather_runs(self.datasets[name], seeds, points) for name in names}
            if self._run_checksums is None:
                return runs, intact
            stored = _gather_runs(self._run_checksums, seeds, points)
        run_indices = seeds[:, None] * len(self.study.points) + points
        for name, values in runs.items():
            column = list(self.variables).index(name)
            intact &= (
                checksums.compute_run_checksums(values, run_indices, self.salt)
                == stored[..., column]
            )
        return runs, intact

    def describe_damage(self, damaged: np.ndarray) -> str:
        """Return a message. `damaged` has a row (seed index, point index) per damaged run."""
        seed, point = damaged[0]
        run = ", ".join(
            filter(None, [f"seed {self.study.seeds[seed]}", self.study.points.format_label(point)])
        )
        suffix = f", and so do {len(damaged) - 1:,} more" * (len(damaged) > 1)
        return f"{self.path} is damaged: the run with {run} fails its checksum{suffix}."

    def read(
        self, name: str, seeds: np.ndarray, points: np.ndarray, *inner_slices: Any
    ) -> np.ndarray:
        """Return [seed, point, ...] for sorted indices. Unfinished runs get the fill value."""
        dataset = self.datasets[name]
        inner_shape = np.broadcast_to(0, dataset.shape[2:])[inner_slices].shape
        values = np.empty((len(seeds), len(points), *inner_shape), dataset.dtype)
        for seed_slice, point_slice in _iterate_chunk_slices(
            len(seeds), len(points), dataset.nbytes // self.done.size
        ):
            runs, intact = self._read_and_verify([name], seeds[seed_slice], points[point_slice])
            done = self.done[np.ix_(seeds[seed_slice], points[point_slice])]
            if (damaged := np.argwhere(done & ~intact)).size:
                damaged = np.c_[
                    seeds[seed_slice][damaged[:, 0]], points[point_slice][damaged[:, 1]]
                ]
                raise FastlexError(f"{self.describe_damage(damaged[:1])} {REPAIR_HINT}")
            values[seed_slice, point_slice] = runs[name][:, :, *inner_slices]
            values[seed_slice, point_slice][~done] = self.variables[name].fill_value
        return values

    def iterate_chunks(self) -> Iterator[tuple[slice, slice, dict[str, np.ndarray], np.ndarray]]:
        """Yield (seed slice, point slice, values by name, mask of done and intact runs)."""
        item_bytes = compute_run_bytes(self.study, self.header.situation_capacity)
        notice_time = time.monotonic() + NOTICE_DELAY_SECONDS
        for seed_slice, point_slice in _iterate_chunk_slices(*self.study.shape, item_bytes):
            interrupts.raise_if_interrupted()
            if time.monotonic() > notice_time:
                notice_time, size = math.inf, format_size(item_bytes * self.done.size)
                print(f"Reading {size} of runs and checking them...", file=sys.stderr)
            if (done := self.done[seed_slice, point_slice]).any():
                seeds, points = np.r_[seed_slice], np.r_[point_slice]
                runs, intact = self._read_and_verify(list(self.variables), seeds, points)
                yield seed_slice, point_slice, runs, done & intact

    def find_intact_runs(self) -> np.ndarray:
        """Return a [seed, point] mask of the done and intact runs. Reads the entire file."""
        intact_mask = np.zeros_like(self.done)
        with interrupts.defer_signals():
            for seed_slice, point_slice, _, intact in self.iterate_chunks():
                intact_mask[seed_slice, point_slice] = intact
        return intact_mask
