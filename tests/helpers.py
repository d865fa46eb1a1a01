"""Constants, assertions and file manipulations that several test modules share."""

import time
from pathlib import Path
from unittest import mock

import h5py
import numpy as np

import fastlex
from fastlex.kernels.compiler import registry
from fastlex.storage import checksums
from fastlex.storage.reader import ResultFile

SHORT_RUN = {"steps": 600, "bin": 200, "silent_steps": 200}
SHORT_RUN_FLAGS = " ".join(f"--set {name}={value}" for name, value in SHORT_RUN.items())
SCALED_MEASURE = """
import numpy as np

def measure_scaled(strengths, step, duration):
    scale = np.loadtxt("scale.txt", ndmin=1)
    return strengths.sum(axis=(1, 2, 3)) * (scale[-1] if duration == 3 else scale[0])
"""


def run_short_sweep(out=None, preset="concepts-1999", **options):
    return fastlex.sweep(preset, out=out, **SHORT_RUN | options)


def enable_specialization():
    """Return a context in which long runs get a kernel specialised for their code paths."""
    return mock.patch.object(registry, "SPECIALIZE_AFTER_SECONDS", (0.4, np.inf))


def assert_same_runs(first, second):
    assert set(first.data_vars) == set(second.data_vars)
    for name in first.variables:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def assert_matches_simulation(stored, simulation):
    np.testing.assert_array_equal(stored.preferred_word, simulation.preferred_words())
    for name, values in simulation.measures().items():
        np.testing.assert_array_equal(stored[name], values, err_msg=name)


def mark_unfinished(path, index):
    """Clear `done[index]`, as a crash between writing and committing runs would leave it."""
    with h5py.File(path, "r+") as file:
        file["done"][index] = 0


def recompute_checksums(path):
    """Update the checksums after a test has edited a file's values."""
    with ResultFile(path) as file:
        run_indices = np.arange(file.done.size).reshape(file.done.shape)
        run_checksums = [
            checksums.compute_run_checksums(dataset[:], run_indices, file.salt)
            for dataset in file.datasets.values()
        ]
    with h5py.File(path, "r+") as file:
        file["checksums/runs"][:] = np.stack(run_checksums, axis=-1)


def set_attribute(path, name, value):
    with h5py.File(path, "r+") as file:
        file.attrs[name] = value


def list_working_directory():
    return sorted(path.name for path in Path().iterdir())


def count_done_runs(path):
    try:
        with fastlex.load(path) as results:
            return int(results.done.sum())
    except fastlex.FastlexError:
        return 0


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.02)
