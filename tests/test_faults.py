"""Crashes, signals, concurrent writers and full disks. FASTLEX_KILLS sets the number of kills."""

import os
import random
import shutil
import signal
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from helpers import (
    SHORT_RUN,
    SHORT_RUN_FLAGS,
    assert_same_runs,
    count_done_runs,
    list_working_directory,
    mark_unfinished,
    run_short_sweep,
    wait_until,
)

import fastlex
from fastlex.config.spec_files import load_study
from fastlex.simulation import devices
from fastlex.sweeps import sweep
from fastlex.sweeps.checkpoints import CheckpointStore
from fastlex.sweeps.execution import ThreadWorkers
from fastlex.sweeps.resources import Resources
from fastlex.sweeps.sweep import run_study
from fastlex.utils import files

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
KILL_COUNT = int(os.environ.get("FASTLEX_KILLS", 4))
LONG_COMMAND = [
    "-m",
    "fastlex",
    "sweep",
    "concepts-1999",
    "--seeds",
    "100000",
    "--threads",
    "1",
    "-o",
    "a.h5",
]

# Executes its argument, with small batches and immediate commits.
CHILD_SCRIPT = """
import dataclasses, sys
import fastlex, fastlex.storage.dataset, fastlex.storage.merge, fastlex.sweeps.sweep
from fastlex.simulation import devices
from fastlex.simulation import cost_model
from fastlex.storage import writer
limits = cost_model.DEVICE_LIMITS
limits["cpu"] = dataclasses.replace(limits["cpu"], batch_run_count=32)
writer.COMMIT_SECONDS = 0
devices.get_kernel_registry()
print("ready", flush=True)
exec(sys.argv[1])
"""
OPTIONS = {"vary": {"agents": [2, 3]}, "steps": 200, "bin": 1, "silent_steps": 50}


def format_sweep_call(seeds):
    return f"fastlex.sweep('concepts-1999', seeds={seeds}, out='a.h5', **{OPTIONS})"


# For each stage, the initial file and the code that is killed
STAGES = {
    "create": (None, format_sweep_call(600)),
    "run": ("empty", format_sweep_call(600)),
    "grow": ("low", format_sweep_call(600)),
    "merge": ("low", "fastlex.merge(['a.h5', 'high.h5'], 'a.h5', overwrite=True)"),
}


def start_stage(spawn, stage):
    start, code = STAGES[stage]
    Path("a.h5").unlink(missing_ok=True)
    if start:
        shutil.copy(f"{start}.h5", "a.h5")
    child = spawn("-c", CHILD_SCRIPT, code + "; print('done', flush=True)")
    assert child.stdout.readline() == "ready\n"
    return child


def test_a_kill_at_any_moment_loses_nothing(spawn):
    complete = fastlex.sweep("concepts-1999", seeds=600, **OPTIONS)
    for name, seeds in (("low", "0:400"), ("high", "400:600"), ("empty", 600)):
        fastlex.sweep("concepts-1999", seeds=seeds, out=f"{name}.h5", **OPTIONS).close()
    mark_unfinished("empty.h5", ...)
    durations, rng = {}, random.Random(0)
    for stage in STAGES:
        child, start = start_stage(spawn, stage), time.monotonic()
        assert child.stdout.readline() == "done\n"
        durations[stage] = (time.monotonic() - start) * (0.3 if stage == "create" else 1)
        child.wait()

    for stage in islice(cycle(STAGES), KILL_COUNT):
        child = start_stage(spawn, stage)
        time.sleep(rng.uniform(0, durations[stage]))
        committed = count_done_runs("a.h5")
        child.kill()
        child.wait()
        if stage != "create" or Path("a.h5").exists():
            with fastlex.load("a.h5") as recovered:
                assert recovered.done.sum() >= max(committed, 800 * (stage in ("grow", "merge")))
                expected = complete.sel(seed=recovered.seed).drop_vars("done").where(recovered.done)
                assert_same_runs(recovered.drop_vars("done"), expected)
        with fastlex.sweep("concepts-1999", seeds=600, out="a.h5", **OPTIONS) as resumed:
            assert_same_runs(resumed, complete)
        assert not files.find_temp_files(Path("a.h5"))


LONG_RUNS = {"seeds": 20, "vary": {"noise@20000": [0.1]}, "measures": "all"}
FREQUENT_CHECKPOINTS = """
from fastlex.sweeps import checkpoints
checkpoints.CHECKPOINT_INTERVAL_SECONDS = 0
limits = cost_model.DEVICE_LIMITS
limits["cpu"] = dataclasses.replace(limits["cpu"], slice_work=1e5)
"""


def test_long_runs_make_progress_between_kills(spawn):
    study = load_study("concepts-1999", **LONG_RUNS)

    def count_saved_steps():
        partial_batches = CheckpointStore(Path("a.h5"), study).find_partial_batches(
            np.ones(20, bool)
        )
        return sum(
            len(runs.run_indices) * runs.step for runs in partial_batches
        ) + 50_000 * count_done_runs("a.h5")

    rng, saved_steps = random.Random(0), 0
    for _ in range(min(KILL_COUNT // 2, 10)):
        options = LONG_RUNS | {"out": "a.h5", "threads": rng.randint(1, 3)}
        child = spawn(
            "-c", CHILD_SCRIPT, f"{FREQUENT_CHECKPOINTS}fastlex.sweep('concepts-1999', **{options})"
        )
        wait_until(lambda: child.poll() is not None or count_saved_steps() > saved_steps)  # noqa: B023
        time.sleep(rng.uniform(0, 0.02))
        child.kill(), child.wait()
        saved_steps, before = count_saved_steps(), saved_steps
        assert saved_steps > before or count_done_runs("a.h5") == 20
    statistics = run_study(study, "a.h5", Resources(), overwrite=False, progress=False)
    assert statistics.agent_steps == 5 * (20 * 50_000 - saved_steps)
    assert_same_runs(fastlex.load("a.h5"), fastlex.sweep("concepts-1999", **LONG_RUNS))
    assert list_working_directory() == ["a.h5"]


@requires_posix
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_running_sweep_can_be_read_but_not_written_and_stops_on_a_signal(
    spawn, cli, signal_number
):
    devices.get_kernel_registry()
    process = spawn(*LONG_COMMAND, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(lambda: count_done_runs("a.h5"))
    committed = count_done_runs("a.h5")
    with h5py.File("a.h5") as file:
        assert file["done"][:].sum() >= committed
    assert "Another fastlex process is writing a.h5" in cli(" ".join(LONG_COMMAND[2:]), status=1)
    process.send_signal(signal_number)
    output = process.communicate()[0]
    assert process.returncode == 130
    assert "To go on, repeat the command" in output
    assert "Traceback" not in output
    assert committed <= count_done_runs("a.h5") < 100_000


@pytest.mark.parametrize(
    ("function_name", "message"),
    [("create_job", "a.h5 exists"), ("_write_results", "written over")],
)
def test_a_file_that_another_node_has_written_is_kept(monkeypatch, function_name, message):
    """Where locks are local to a node, they do not exclude the other job."""
    expected = run_short_sweep("other.h5", seeds="100:102").load()
    function = getattr(sweep, function_name)

    def call_then_replace_file(*arguments):
        result = function(*arguments)
        shutil.copyfile("other.h5", "a.h5")
        return result

    monkeypatch.setattr(sweep, function_name, call_then_replace_file)
    with pytest.raises(fastlex.FastlexError, match=message):
        run_study(
            load_study("concepts-1999", set=SHORT_RUN, seeds=2),
            "a.h5",
            Resources(),
            overwrite=False,
            progress=False,
        )
    assert_same_runs(fastlex.load("a.h5"), expected)
    assert list_working_directory() == ["a.h5", "other.h5"]


def test_too_little_disk_is_found_before_computing(cli, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    monkeypatch.setattr(devices, "_create_registry", lambda *_: pytest.fail("reached the compiler"))
    assert "needs 648 MB, and 1 MB is free" in cli("sweep lexicon-1998 --seeds 1e5", status=1)


@requires_posix
@pytest.mark.parametrize("max_file_bytes", [100, 2_000, 20_000, 165_000, 170_000, 1_000_000])
def test_a_disk_that_fills_while_a_file_grows(spawn, max_file_bytes):
    import resource

    before = run_short_sweep("a.h5", seeds=3).load()
    command = f"-m fastlex sweep concepts-1999 {SHORT_RUN_FLAGS} --seeds 20000 -o a.h5".split()
    process = spawn(
        *command,
        preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)
        ),
    )
    assert process.communicate()[0] == "Error: Cannot write a.h5: File too large.\n"
    assert_same_runs(fastlex.load("a.h5"), before)
    assert not files.find_temp_files(Path("a.h5"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a directory that even root cannot write")
def test_read_only_output_directory(cli):
    assert "Cannot write /sys/a.h5" in cli("sweep lexicon-1998 -o /sys/a.h5", status=1)


def test_threads_are_limited_to_what_memory_allows(cli, monkeypatch):
    thread_counts, command = [], f"sweep lexicon-1998 {SHORT_RUN_FLAGS} --seeds 64 --threads 4"
    monkeypatch.setattr(
        sweep, "ThreadWorkers", lambda n, *a: thread_counts.append(n) or ThreadWorkers(n, *a)
    )
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**6))
    assert "and 1 MB is free" in cli(command, status=1)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=7 * 10**6))
    assert "Computed 64 runs" in cli(command)
    assert thread_counts == [2]


def test_full_disk_while_growing_the_situation_axis_loses_nothing(cli, monkeypatch):
    """The file is rebuilt in the middle of a sweep when a run's intervals do not fit."""
    split_flags = "--set split_score=0 --set split_distance=0 --set steps=2500"

    def disk_usage(_):
        return SimpleNamespace(free=0 if Path("a.h5").exists() else 10**9)

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    command = f"sweep concepts-1999 {split_flags} --seeds 2 --measures situation_intervals -o a.h5"
    assert "Not enough disk space" in cli(command, status=1)
    assert fastlex.load("a.h5").sizes["seed"] == 2
