"""The speed of Dask workers relative to local threads, and the CPU overhead per batch."""

import socket
import subprocess
import sys
import time

import psutil
import pytest

import fastlex
from benchmarks.processes import time_call
from fastlex.sweeps import planning

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    """Yield the address and the process of a scheduler with two worker processes."""
    with socket.socket() as port_probe:
        port_probe.bind(("127.0.0.1", 0))
        port = port_probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    common_options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    roles = [["scheduler", "--port", str(port)]] + [
        ["worker", address, "--nthreads", "1", "--no-nanny"]
    ] * 2
    processes = [
        psutil.Popen(
            [sys.executable, "-m", "dask", *role, *common_options], stderr=subprocess.DEVNULL
        )
        for role in roles
    ]
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2)
    yield address, processes[0]
    for process in processes:
        process.kill()


def test_two_workers_against_two_threads(run_once, record_cell, cluster):
    def time_sweep(**options):
        return time_call(
            lambda: fastlex.sweep(
                "concepts-1999", seeds=64_000, out="a.h5", overwrite=True, **options
            )
        )

    local_seconds = time_sweep(threads=2)
    cluster_seconds = run_once(lambda: time_sweep(scheduler=cluster[0]))
    record_cell(
        "cluster",
        "speed of two workers relative to two threads",
        "measured",
        f"{local_seconds / cluster_seconds:.0%}",
    )


@pytest.mark.parametrize(("preset", "bins"), [("concepts-1999", 10), ("lexicon-1998", 100)])
def test_cost_per_batch(run_once, record_cell, cluster, preset, bins, monkeypatch):
    """Batches have the default numbers of runs and bins, but only one step per bin."""
    monkeypatch.setattr(planning, "MIN_BATCH_WORK", 1)  # keeps these short runs in batches of 1,024
    (address, scheduler), batch_count = cluster, 200
    before = time.process_time(), sum(scheduler.cpu_times()[:2])
    run_once(
        lambda: fastlex.sweep(
            preset, seeds=1024 * batch_count, steps=bins, bin=1, out="a.h5", scheduler=address
        )
    )
    after = time.process_time(), sum(scheduler.cpu_times()[:2])
    for role, start, end in zip(("client", "scheduler"), before, after, strict=True):
        record_cell(
            "cluster",
            f"{role}'s CPU time per batch of {preset}",
            "measured",
            f"{(end - start) / batch_count * 1000:.1f} ms",
        )
