"""Writing runs into a result file, and building a larger file from smaller ones."""

import math
import os
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from fastlex.config.study import Study
from fastlex.errors import FastlexError
from fastlex.model.measures import SITUATION_INTERVALS, pad_run_arrays
from fastlex.storage import checksums
from fastlex.storage.allocation import create_result_file
from fastlex.storage.reader import ResultFile, make_replaced_error
from fastlex.storage.schema import (
    CHUNK_BYTES,
    DONE,
    PART_CHECKSUMS,
    RUN_CHECKSUMS,
    Header,
    estimate_file_bytes,
)
from fastlex.utils import portability
from fastlex.utils.files import (
    check_disk_space,
    replace_atomically,
    validate_output_path,
    wrap_os_errors,
)

COMMIT_SECONDS = 3
# Run indices (seed_index * point_count + point_index), and [run, ...] values by variable name
BatchResult = tuple[np.ndarray, Mapping[str, np.ndarray]]


class ResultWriter:
    """Writes runs in any order. Readers ignore a run until `commit` has set its `done` flag.

    The caller must hold the file's lock. Opening fails unless the file's salt equals `salt`.
    """

    def __init__(self, path: Path, salt: int) -> None:
        self.path = path
        self._uncommitted: list[np.ndarray] = []
        self._last_commit_time = time.monotonic()
        self._open(salt)

    def _open(self, salt: int) -> None:
        with ResultFile(self.path) as file:
            file.check_salt(salt)
            self._header, self._variables, self.salt = file.header, list(file.variables), file.salt
            datasets = file.datasets | {
                n: file.file[n] for n in (RUN_CHECKSUMS, PART_CHECKSUMS, DONE)
            }
            self._layout = {
                n: (d.id.get_offset(), d.dtype, d.shape[2:]) for n, d in datasets.items()
            }
            self._part_checksums = bytes(datasets[PART_CHECKSUMS][()])
        with wrap_os_errors("write", self.path):
            self._stream = self.path.open("r+b", buffering=0)

    def _check_same_file(self) -> None:
        self._stream.seek(self._layout[PART_CHECKSUMS][0])
        if not (
            self.path.exists()
            and os.path.samestat(self.path.stat(), os.fstat(self._stream.fileno()))
            and self._stream.read(len(self._part_checksums)) == self._part_checksums
        ):
            self._uncommitted = []
            raise make_replaced_error(self.path)

    def _iterate_stored_chunks(
        self, name: str, run_indices: np.ndarray, values: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield run indices and their padded values. Padding can make a batch far larger."""
        _, dtype, shape = self._layout[name]
        run_count = max(1, CHUNK_BYTES // (dtype.itemsize * math.prod(shape)))
        for runs in (slice(i, i + run_count) for i in range(0, len(run_indices), run_count)):
            yield (
                run_indices[runs],
                np.ascontiguousarray(pad_run_arrays(values[runs], shape), dtype),
            )

    def _iterate_contiguous_ranges(
        self, name: str, run_indices: np.ndarray, values: np.ndarray
    ) -> Iterator[memoryview]:
        """For each range of consecutive runs, seek to its offset and yield its bytes."""
        offset, dtype, shape = self._layout[name]
        run_bytes = dtype.itemsize * math.prod(shape)
        boundaries = (np.flatnonzero(np.diff(run_indices) != 1) + 1).tolist()
        for start, stop in pairwise([0, *boundaries, len(run_indices)]):
            self._stream.seek(offset + int(run_indices[start]) * run_bytes)
            yield values[start:stop].data.cast("B")

    def _write_values(self, name: str, run_indices: np.ndarray, values: np.ndarray) -> None:
        for data in self._iterate_contiguous_ranges(name, run_indices, values):
            while data:
                data = data[self._stream.write(data) :]

    def has_same_values(self, name: str, run_indices: np.ndarray, values: np.ndarray) -> bool:
        return all(
            self._stream.read(len(data)) == bytes(data)
            for chunk in self._iterate_stored_chunks(name, run_indices, values)
            for data in self._iterate_contiguous_ranges(name, *chunk)
        )

    def _write_variable(self, name: str, run_indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Write the runs' values, and return their checksums."""
        run_checksums = []
        for indices, chunk in self._iterate_stored_chunks(name, run_indices, values):
            self._write_values(name, indices, chunk)
            run_checksums.append(checksums.compute_run_checksums(chunk, indices, self.salt))
        return np.concatenate(run_checksums)

    def _grow_situation_axis(self, situation_count: int) -> None:
        self.close()
        # A power of 2, so that the length does not depend on the order of the batches
        header = replace(self._header, situation_capacity=2 ** (situation_count - 1).bit_length())
        self._open(build_result_file(self.path, header, {self.path: self.salt}))

    def write(self, run_indices: np.ndarray, results: Mapping[str, np.ndarray]) -> None:
        with wrap_os_errors("write", self.path):
            self._check_same_file()
            intervals = results.get(SITUATION_INTERVALS)
            if intervals is not None and intervals.shape[2] > self._header.situation_capacity:
                self._grow_situation_axis(intervals.shape[2])
            run_checksums = [
                self._write_variable(name, run_indices, results[name]) for name in self._variables
            ]
            self._write_values(RUN_CHECKSUMS, run_indices, np.column_stack(run_checksums))
        self._uncommitted.append(run_indices)

    def commit(self) -> None:
        """Sync the values before writing the `done` flags, so that a crash marks no partial run."""
        with wrap_os_errors("write", self.path):
            self._check_same_file()
            if self._uncommitted:
                run_indices, self._uncommitted = np.sort(np.concatenate(self._uncommitted)), []
                portability.sync_to_disk(self._stream.fileno())
                self._write_values(DONE, run_indices, np.ones(len(run_indices), np.uint8))
                portability.sync_to_disk(self._stream.fileno())
        self._last_commit_time = time.monotonic()

    def commit_if_due(self) -> None:
        if time.monotonic() - self._last_commit_time > COMMIT_SECONDS:
            self.commit()

    def close(self) -> None:
        """Commit and close. Idempotent, because it is called again after a failed rebuild."""
        if not self._stream.closed:
            with wrap_os_errors("write", self.path), self._stream:
                self.commit()


def is_writable(file: ResultFile) -> bool:
    """False for format 1, and for datasets that another tool has chunked or compressed."""
    datasets = [*file.datasets.values(), *map(file.file.get, (RUN_CHECKSUMS, PART_CHECKSUMS, DONE))]
    return all(dataset is not None and dataset.id.get_offset() for dataset in datasets)


def _copy_runs(
    source: ResultFile, study: Study, writer: ResultWriter, copied_mask: np.ndarray
) -> None:
    """Copy the intact runs of `source`. `copied_mask` is [run], and is updated in place."""
    seed_indices, point_indices = source.study.find_indices_in(study)
    damaged = source.done.copy()
    for seed_slice, point_slice, stored, intact in source.iterate_chunks():
        damaged[seed_slice, point_slice] &= ~intact
        if not intact.any():
            continue
        run_indices = (
            seed_indices[seed_slice, None] * len(study.points) + point_indices[point_slice]
        )[intact]
        runs = {name: values[intact] for name, values in stored.items()}
        is_duplicate = copied_mask[run_indices]
        for name in runs if is_duplicate.any() else ():
            if not writer.has_same_values(
                name, run_indices[is_duplicate], runs[name][is_duplicate]
            ):
                raise FastlexError(
                    f"{source.path} and an earlier file differ in {name} for the same run."
                )
        writer.write(run_indices, runs)
        copied_mask[run_indices] = True
    if damaged.any():
        warnings.warn(
            f"{source.describe_damage(np.argwhere(damaged))} Damaged runs are left out.",
            stacklevel=2,
        )


def build_result_file(
    path: Path,
    header: Header,
    sources: Mapping[Path, int | None],
    new_results: Iterable[BatchResult] = (),
    overwrite: bool = True,
) -> int:
    """Atomically replace `path` with a file of the intact runs of `sources`, and `new_results`.

    `sources` maps each path to the salt that it had when `header` was derived from it.
    Returns the salt of the new file.
    """
    check_disk_space(path, estimate_file_bytes(header.study, header.situation_capacity))
    with replace_atomically(path) as temp_path:
        # Checked after creating the temporary file, which any later writer would delete.
        validate_output_path(path, overwrite)
        salt = create_result_file(temp_path, header)
        copied_mask = np.zeros(header.study.run_count, bool)
        with closing(ResultWriter(temp_path, salt)) as writer:
            for source, source_salt in sources.items():
                with ResultFile(source) as file:
                    file.check_salt(source_salt)
                    _copy_runs(file, header.study, writer, copied_mask)
                writer.commit_if_due()
            for run_indices, results in new_results:
                writer.write(run_indices, results)
    return writer.salt
