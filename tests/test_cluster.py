"""Sweeps on a real Dask scheduler and workers, on the loopback address."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
from helpers import SHORT_RUN_FLAGS, assert_same_runs, count_done_runs, run_short_sweep, wait_until

import fastlex
from fastlex import FastlexError
from fastlex.simulation import devices
from fastlex.sweeps import cluster, dask_tasks, progress

distributed = pytest.importorskip("distributed")
OPTIONS = {"seeds": 400, "steps": 10_000, "vary": {"agents": [4, 5]}}
# Small batches and immediate commits, so that a test can act on a partly finished sweep
CLIENT_SCRIPT = f"""
import dataclasses, sys, fastlex
from fastlex.simulation import cost_model
from fastlex.storage import writer
limits = cost_model.DEVICE_LIMITS
limits["cpu"] = dataclasses.replace(limits["cpu"], batch_run_count=16)
writer.COMMIT_SECONDS = 0
fastlex.sweep("concepts-1999", out="a.h5", scheduler=sys.argv[1], **{OPTIONS})
"""


class DaskCluster:
    def __init__(self, spawn):
        self._spawn = spawn
        self.scheduler = self._start_process(
            "scheduler",
            "--port",
            "0",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            "dask.json",
        )
        wait_until(
            lambda: Path("dask.json").exists() and Path("dask.json").read_text().endswith("}")
        )
        self.address = json.loads(Path("dask.json").read_text())["address"]

    def _start_process(self, *arguments):
        return self._spawn(
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            stdout=subprocess.DEVNULL,
        )

    def start_worker(self, *options):
        return self._start_process(
            "worker",
            self.address,
            "--nthreads",
            "1",
            "--no-nanny",
            "--dashboard-address",
            "127.0.0.1:0",
            *options,
        )

    def start_client(self):
        return self._spawn("-c", CLIENT_SCRIPT, self.address)


@pytest.fixture
def dask(spawn):
    devices.get_kernel_registry()
    return DaskCluster(spawn)


@pytest.fixture(scope="module")
def local_results():
    return fastlex.sweep("concepts-1999", **OPTIONS)


def test_two_workers_by_address_and_by_client(dask, local_results):
    dask.start_worker(), dask.start_worker()
    with distributed.Client(dask.address, set_as_default=False) as client:
        client.wait_for_workers(2)
        for scheduler in (client, dask.address):
            assert_same_runs(
                fastlex.sweep("concepts-1999", scheduler=scheduler, **OPTIONS), local_results
            )
        roles = {"vary": {"a.count": [1, 3]}, "a.noise@300": 0.1, "measures": "a.all", "seeds": 3}
        assert_same_runs(run_short_sweep(scheduler=client, **roles), run_short_sweep(**roles))
        assert client.status == "running"


def test_a_worker_dies_and_another_joins_late(dask, local_results):
    first_worker, client = dask.start_worker(), dask.start_client()
    wait_until(lambda: count_done_runs("a.h5"))
    first_worker.kill()
    assert count_done_runs("a.h5") < 800
    dask.start_worker()
    assert client.wait() == 0, client.stdout.read()
    assert_same_runs(fastlex.load("a.h5"), local_results)


def test_a_killed_client_resumes(dask, local_results):
    dask.start_worker()
    client = dask.start_client()
    wait_until(lambda: count_done_runs("a.h5"))
    client.kill(), client.wait()
    assert count_done_runs("a.h5") < 800
    assert_same_runs(
        fastlex.sweep("concepts-1999", out="a.h5", scheduler=dask.address, **OPTIONS), local_results
    )


def test_a_scheduler_that_dies_ends_the_sweep_with_a_message(dask, spawn):
    dask.start_worker()
    code = (
        "import fastlex.cli as c, fastlex.sweeps.cluster as s; "
        "s.CONNECT_TIMEOUT_SECONDS = 2; c.main()"
    )
    command = f"sweep concepts-1999 {SHORT_RUN_FLAGS} --seeds 1e6 -o a.h5 --scheduler"
    client = spawn("-c", code, *command.split(), dask.address)
    wait_until(lambda: count_done_runs("a.h5"))
    dask.scheduler.kill()
    output = client.communicate()[0]
    assert "Lost the Dask scheduler" in output
    assert "Traceback" not in output


INCOMPATIBLE_PRELOADS = {
    "model version 0 against 1": "import fastlex.versions as v; v.MODEL_VERSION = 0",
    "the same test runs differ": "import fastlex.sweeps.fingerprint as f; f.SEEDS += 1",
    "does not know noise": "import fastlex.model.worlds as w; w.LEARNER_PARAMETERS.pop('noise', 0)",
}


@pytest.mark.parametrize("message", INCOMPATIBLE_PRELOADS)
def test_a_worker_with_another_model_is_refused(dask, message):
    Path("other.py").write_text(INCOMPATIBLE_PRELOADS[message])
    dask.start_worker("--preload", "other.py")
    with pytest.raises(FastlexError, match=message):
        run_short_sweep("a.h5", seeds=2, scheduler=dask.address)
    assert count_done_runs("a.h5") == 0


DIES_COMPUTING = """
import os, fastlex.sweeps.dask_tasks as tasks
tasks.run_batch = lambda *_, **__: os._exit(1)
"""
DIES_TRANSFERRING = """
import os
def dask_setup(worker):
    worker.handlers["get_data"] = lambda *_, **__: os._exit(1)
"""


@pytest.fixture
def no_retry_cluster(spawn, monkeypatch):
    """A scheduler that fails a task when its first worker dies, not its fourth."""
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    return DaskCluster(spawn)


@pytest.mark.parametrize("preload", [DIES_COMPUTING, DIES_TRANSFERRING], ids=["during", "after"])
def test_a_batch_that_dies_with_its_worker_is_computed_again(no_retry_cluster, preload):
    Path("preload.py").write_text(preload)
    failing_worker = no_retry_cluster.start_worker("--preload", "preload.py")
    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(run_short_sweep, seeds=2, scheduler=no_retry_cluster.address)
        assert failing_worker.wait(60) == 1
        no_retry_cluster.start_worker()
        assert_same_runs(sweep.result(), run_short_sweep(seeds=2))


def test_a_batch_that_kills_every_worker_ends_the_sweep(no_retry_cluster, monkeypatch):
    monkeypatch.setattr(cluster, "MAX_ATTEMPTS", 2)
    Path("preload.py").write_text(DIES_COMPUTING)
    for _ in range(2):
        no_retry_cluster.start_worker("--preload", "preload.py")
    with pytest.raises(FastlexError, match="keep dying on one batch, which was submitted 2 times"):
        run_short_sweep(seeds=1, scheduler=no_retry_cluster.address)


STALLS_HALFWAY = """
import pathlib, time, fastlex.sweeps.dask_tasks as tasks
from fastlex.sweeps.batches import run_batch
tasks.HEARTBEAT_SECONDS = 0
def run_stalled(batch, device, report, **_):
    report(batch.compute_work_done(300))
    while not pathlib.Path("go").exists():
        time.sleep(0.05)
    return run_batch(batch, device)
tasks.run_batch = run_stalled
"""


def test_progress_reports_missing_workers_partial_work_and_stalls(dask, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "NO_WORKERS_SECONDS", 0.1)
    monkeypatch.setattr(cluster, "STALLED_SECONDS", 0.5)
    monkeypatch.setattr(progress, "MAX_LOG_INTERVAL_SECONDS", 0.1)
    Path("slow.py").write_text(STALLS_HALFWAY)
    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(run_short_sweep, seeds=1, scheduler=dask.address)
        try:
            wait_until(lambda: "has had no workers" in capsys.readouterr().err, 20)
            dask.start_worker("--preload", "slow.py")
            stalled = "1 run: 50% computed; no worker has made progress"
            wait_until(lambda: stalled in capsys.readouterr().err, 60)
        finally:
            Path("go").touch()
        assert sweep.result().done.all()


# A short sweep takes 50 slices of 0.1 s, and the first step of each slice is logged.
SLOW_SLICES = """
import dataclasses, functools, inspect, time
from fastlex.simulation import cost_model
from fastlex.simulation import batch_runner
from fastlex.sweeps import dask_tasks
dask_tasks.compute_fingerprint()
dask_tasks.HEARTBEAT_SECONDS = 0
limits = cost_model.DEVICE_LIMITS
limits["cpu"] = dataclasses.replace(limits["cpu"], slice_work=1e3)
original_advance = inspect.unwrap(batch_runner.BatchRunner.advance)  # Dask imports a preload twice
@functools.wraps(original_advance)
def advance(runner, steps):
    with open("steps.log", "a") as log:
        print(runner.step, file=log)
    time.sleep(0.1)
    original_advance(runner, steps)
batch_runner.BatchRunner.advance = advance
"""


def write_preload():
    Path("preload.py").write_text(SLOW_SLICES)
    Path("steps.log").touch()


def read_logged_steps():
    return list(map(int, Path("steps.log").read_text().split()))


# What --lifetime does, but counted from the end of the start-up, whose duration varies.
RETIRES_SOON = """
import psutil
from fastlex.sweeps import dask_tasks
dask_tasks.HANDOVER_SECONDS = 2
def dask_setup(worker):
    worker.lifetime = time.time() + 3 - psutil.Process().create_time()
    worker.loop.call_later(3, worker.close_gracefully)
"""


def test_a_batch_that_outlasts_the_lifetime_resumes_on_the_next_worker(dask):
    write_preload()
    Path("retiring.py").write_text(SLOW_SLICES + RETIRES_SOON)
    options = {"seeds": 16, "measures": "all"}
    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(run_short_sweep, "a.h5", scheduler=dask.address, **options)
        retiring_worker = dask.start_worker("--preload", "retiring.py")
        with suppress(subprocess.TimeoutExpired):
            retiring_worker.wait(60)
        first_steps = read_logged_steps()
        has_checkpoint = any(Path(".a.h5.checkpoints").glob("*.npz"))
        dask.start_worker("--preload", "preload.py")
        assert_same_runs(sweep.result(), run_short_sweep(**options))
    assert has_checkpoint and read_logged_steps()[len(first_steps)] > 0
    assert not Path(".a.h5.checkpoints").exists()


SPLIT_AND_SUSPEND = """
import fastlex.sweeps.dask_tasks as tasks
from fastlex.simulation import devices
tasks.compute_fingerprint()
devices.get_kernel_registry().device.batch_bytes = 1
tasks._compute_suspend_time = lambda lifetime: 0
"""


def test_a_batch_that_a_worker_has_split_is_suspended_in_parts(dask):
    Path("preload.py").write_text(SPLIT_AND_SUSPEND)
    dask.start_worker("--preload", "preload.py")
    options = {"seeds": 80, "steps": 4100, "bin": 1000, "vary": {"words": [5, 16]}}
    assert_same_runs(run_short_sweep(scheduler=dask.address, **options), run_short_sweep(**options))


SUSPENDS_IN_SECOND_PART = """
from pathlib import Path
from types import SimpleNamespace
from fastlex.simulation import devices
devices.get_kernel_registry().device.batch_bytes = 1
def get_time():
    is_due = Path("steps.log").read_text().split().count("0") == 2
    return 2 if is_due else 0
dask_tasks.time = SimpleNamespace(time=get_time, monotonic=time.monotonic)
dask_tasks._compute_suspend_time = lambda lifetime: 3 if get_time() else 1
"""


def test_suspending_a_split_batch_discards_no_progress(dask):
    """The worker finishes the first of four parts, and is suspended in the second."""
    Path("preload.py").write_text(SLOW_SLICES.replace("0.1", "0") + SUSPENDS_IN_SECOND_PART)
    Path("steps.log").touch()
    dask.start_worker("--preload", "preload.py")
    options = {"seeds": 64, "measures": "all"}
    assert_same_runs(run_short_sweep(scheduler=dask.address, **options), run_short_sweep(**options))
    assert read_logged_steps().count(0) == 4  # each block of 16 runs starts once


ALWAYS_RESTARTS = """
import distributed, fastlex.sweeps.dask_tasks as tasks
def restart(*_, **__):
    raise distributed.Reschedule
tasks.run_batch = restart
"""


def test_a_batch_that_keeps_restarting_ends_the_sweep(dask):
    Path("preload.py").write_text(ALWAYS_RESTARTS)
    dask.start_worker("--preload", "preload.py")
    with pytest.raises(FastlexError, match="was restarted 8 times"):
        run_short_sweep(seeds=1, scheduler=dask.address)


def test_a_worker_abandons_the_batch_of_a_killed_client(dask, spawn):
    write_preload()
    dask.start_worker("--preload", "preload.py")
    command = (
        f"-m fastlex sweep concepts-1999 {SHORT_RUN_FLAGS} --seeds 16 --scheduler {dask.address}"
    )
    client = spawn(*command.split())
    wait_until(read_logged_steps)
    client.kill()
    run_short_sweep(seeds=1, steps=20, scheduler=dask.address)  # needs the worker's only thread
    assert max(read_logged_steps()) < 550


DROPS_CONNECTIONS = """
import distributed, fastlex.sweeps.dask_tasks as tasks
def drop_connection(*_):
    raise BrokenPipeError
distributed.Client.processing = drop_connection
tasks.HEARTBEAT_SECONDS = 0
"""


def test_a_failed_status_request_does_not_end_the_sweep(dask, monkeypatch):
    Path("preload.py").write_text(DROPS_CONNECTIONS)
    dask.start_worker("--preload", "preload.py")
    monkeypatch.setattr(distributed.Client, "nthreads", mock.Mock(side_effect=BrokenPipeError))
    assert run_short_sweep(seeds=1, scheduler=dask.address).done.all()


def test_a_sweep_continues_after_the_client_has_reconnected(dask):
    Path("preload.py").write_text(SLOW_SLICES.replace("sleep(0.1)", "sleep(0.02)"))
    Path("steps.log").touch()
    dask.start_worker("--preload", "preload.py")
    with (
        distributed.Client(dask.address, set_as_default=False) as client,
        ThreadPoolExecutor() as pool,
    ):
        sweep = pool.submit(run_short_sweep, seeds=16, scheduler=client)
        wait_until(read_logged_steps)
        client.loop.add_callback(client.scheduler_comm.comm.abort)
        assert_same_runs(sweep.result(), run_short_sweep(seeds=16))
    assert read_logged_steps().count(0) > 1


def test_a_batch_is_resubmitted_if_the_connection_closes_during_its_download(dask, monkeypatch):
    gather, errors = distributed.Client._gather, [distributed.comm.CommClosedError()]

    async def fail_once(*arguments, **options):
        if errors:
            raise errors.pop()
        return await gather(*arguments, **options)

    monkeypatch.setattr(distributed.Client, "_gather", fail_once)
    dask.start_worker()
    assert run_short_sweep(seeds=1, scheduler=dask.address).done.all()
    assert not errors


def test_workers_on_one_node_get_distinct_slots_and_reuse_free_ones():
    slots = [dask_tasks.acquire_node_slot(Path()) for _ in range(3)]
    assert [index for index, _ in slots] == [0, 1, 2]
    slots[1][1].release()
    assert dask_tasks.acquire_node_slot(Path())[0] == 1


def test_an_unreachable_scheduler(cli, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed_socket.getsockname()[1]}"
        assert f"Cannot reach a Dask scheduler at {address}" in cli(
            f"sweep lexicon-1998 --scheduler {address}", status=1
        )
    assert not Path("lexicon-1998.h5").exists()
