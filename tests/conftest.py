import math
import os
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import matplotlib
import pytest

import fastlex
from fastlex.cli import main
from fastlex.kernels.compiler import registry
from fastlex.kernels.runtime import code_paths
from fastlex.model.rules import Rules
from fastlex.simulation.devices import precompile_kernel

# The tests' own kernel cache persists between runs, and all workers and subprocesses share it.
KERNEL_CACHE = os.environ.get("FASTLEX_CACHE") or Path(__file__).parents[1] / ".kernel_cache"
os.environ["FASTLEX_CACHE"] = str(Path(KERNEL_CACHE).absolute())  # tests change directory
matplotlib.use("agg")  # on a desktop, pyplot would open windows


@pytest.fixture(autouse=True)
def temp_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(monkeypatch, capsys):
    """A function that runs a command in this process, checks its status and returns its output."""

    def run_command(command, status=0):
        arguments = shlex.split(command.replace(os.sep, "/"))  # Windows's separator would escape
        monkeypatch.setattr(sys, "argv", ["fastlex", *arguments])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with warnings.catch_warnings(), pytest.raises(SystemExit) as exit_info:
            warnings.simplefilter("always", UserWarning)
            main()
        output = capsys.readouterr()
        assert (exit_info.value.code or 0) == status, output.err
        return output.out + output.err

    return run_command


@pytest.fixture
def spawn():
    """A function that starts a Python subprocess, which is killed at the end of the test."""
    processes = []

    def start_process(*arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        processes.append(subprocess.Popen([sys.executable, *arguments], **pipes | options))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def grid_file(tmp_path_factory):
    """A finished 3 x 2 grid that tests only read."""
    path = tmp_path_factory.mktemp("grid") / "grid.h5"
    vary = {"duration": [1, 5, 20], "visibility": [0.9, 1]}
    fastlex.sweep("concepts-1999", vary=vary, seeds=24, out=path, steps=9000, bin=2000).close()
    return path


@pytest.fixture(scope="session", autouse=True)
def precompiled_kernel():
    """Compile the general kernel once, and disable background specialisation."""
    registry.SPECIALIZE_AFTER_SECONDS = math.inf, math.inf
    precompile_kernel("cpu", Rules())


@pytest.fixture(params=["runs across lanes", "agents across lanes"])
def lane_mode(request, monkeypatch):
    monkeypatch.setattr(
        code_paths, "should_vectorize_agents", lambda *_: request.param == "agents across lanes"
    )
