"""How sweeps scale with agents and threads, and their overheads and start-up times."""

import os
from pathlib import Path
from statistics import median

import numpy as np
import pytest

from benchmarks.processes import run_fastlex, time_call
from benchmarks.rates import format_ratio, get_run_count, measure_sweep_rate, measure_warm_rate
from fastlex import Simulation, sweep
from fastlex.kernels.runtime.cpu import CpuDevice
from fastlex.model.parameters import BASE_PRESETS

for_each_preset = pytest.mark.parametrize("preset", BASE_PRESETS)


def test_group_size(run_once, record_cell):
    """All ten words stay in use at these sizes. The sizes are interleaved to cancel drift."""
    sizes = 50, 1000, 10_000

    def measure_rates():
        return [
            measure_sweep_rate("lexicon-1998", {"agents": n, "steps": 10_000}, 40_000 // n)
            for n in sizes
        ]

    rounds = run_once(lambda: [measure_rates() for _ in range(4)])
    for agents, best_rate in zip(sizes, np.max(rounds, axis=0), strict=True):
        record_cell(
            "scaling", f"{agents:,} agents", "nanoseconds per agent-step", f"{1000 / best_rate:.1f}"
        )


@for_each_preset
def test_two_threads(run_once, record_cell, preset):
    one_thread_rate = measure_warm_rate(preset, {}, 1e9)
    two_thread_rate = run_once(
        lambda: measure_sweep_rate(preset, {}, get_run_count(preset, {}, 2e9), "--threads 2")
    )
    record_cell(
        "overheads",
        "speedup on two threads",
        preset,
        format_ratio(two_thread_rate / one_thread_rate, 2),
    )


@for_each_preset
def test_single_run(benchmark, record_cell, preset):
    benchmark(lambda: Simulation(preset).advance())
    record_cell(
        "overheads",
        "one `Simulation`, without start-up",
        preset,
        f"{benchmark.stats['median']:.3f} s",
    )


@for_each_preset
@pytest.mark.parametrize(("run_count", "steps"), [(40_000, 2500), (400_000, 100)])
def test_share_outside_the_kernel(run_once, record_cell, preset, monkeypatch, run_count, steps):
    sweep(preset, seeds=1, out="imports.h5")
    kernel_seconds, run_kernel = [], CpuDevice.run_kernel
    monkeypatch.setattr(
        CpuDevice, "run_kernel", lambda *a: kernel_seconds.append(time_call(lambda: run_kernel(*a)))
    )
    seconds = run_once(
        lambda: time_call(
            lambda: sweep(preset, seeds=run_count, steps=steps, threads=1, out="a.h5")
        )
    )
    record_cell(
        "overheads",
        f"outside the kernel, runs of {steps:,} steps",
        preset,
        f"{1 - sum(kernel_seconds) / seconds:.1%}",
    )


@for_each_preset
@pytest.mark.parametrize("run_count", [4000, 16_000])
def test_memory(run_once, record_cell, preset, run_count):
    usage = run_once(lambda: run_fastlex(f"sweep {preset} --seeds {run_count} --threads 2"))
    record_cell(
        "overheads",
        f"peak memory, {run_count:,} runs on two threads",
        preset,
        f"{usage.megabytes:.0f} MB",
    )


@pytest.mark.parametrize(
    ("row", "command"),
    [
        ("`fastlex --help`", "--help"),
        ("a sweep of two runs", "sweep lexicon-1998 --seeds 2 --overwrite"),
    ],
)
def test_start_up(run_once, record_cell, row, command):
    record_cell(
        "start-up",
        row,
        "time",
        f"{run_once(lambda: median(run_fastlex(command).seconds for _ in range(5))):.2f} s",
    )


def test_first_compile(run_once, record_cell):
    usage = run_once(
        lambda: run_fastlex(
            "sweep lexicon-1998 --seeds 2", env=os.environ | {"FASTLEX_CACHE": "empty"}
        )
    )
    record_cell("start-up", "the same with an empty cache", "time", f"{usage.seconds:.1f} s")


def test_edited_rule(run_once, record_cell):
    """The random comment forces a cache miss."""
    rule = f"def trusts(belief):\n    return belief > 0.5  # {os.urandom(8).hex()}\n"
    Path("mine.py").write_text(rule)
    usage = run_once(lambda: run_fastlex("sweep lexicon-1998 --seeds 2 --rules mine.py"))
    record_cell("start-up", "the same with an edited rule", "time", f"{usage.seconds:.1f} s")
