"""Time the example worlds against scalar C, and after an edit: `python -m benchmarks.worlds`."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import tables
from benchmarks.baselines import scalar_c
from benchmarks.kernel_worker import create_specialized_runner
from benchmarks.processes import run_fastlex
from benchmarks.rates import format_ratio
from fastlex.model.rules import load_rules

PRESET, RUN_COUNT = "concepts-1999", 1024  # a sweep's batch size
CHANGES = {"forage": {"split_distance": 0.2}}  # its trees do not grow with the preset's value


def measure_rates(name):
    """Return the rates of fastlex and scalar C in CPU time. C does one run after each slice."""
    rules = load_rules(None, tables.EXAMPLE_WORLDS[name])
    parameters = rules.world.get_preset_values(PRESET) | CHANGES.get(name, {})
    measures, baseline_seconds, seconds = scalar_c.get_measures(name), [], 0.0
    runner = create_specialized_runner(parameters, np.arange(RUN_COUNT), measures, rules)
    runner.engine.advance(0)  # compiles the kernel
    start = time.thread_time()
    for _ in runner.advance_in_slices(parameters["steps"]):
        seconds += time.thread_time() - start
        baseline_seconds.append(scalar_c.simulate(parameters, 1, len(baseline_seconds), name)[1])
        start = time.thread_time()
    million_agent_steps = parameters["agents"] * parameters["steps"] / 1e6
    return (
        RUN_COUNT * million_agent_steps / seconds,
        million_agent_steps / np.mean(baseline_seconds),
    )


def measure_edited_sweep(name):
    """Return the Usage of a whole sweep of two runs. The random comment forces a cache miss."""
    text = tables.EXAMPLE_WORLDS[name].read_text("utf-8")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "mine.py").write_text(f"{text}# {os.urandom(8).hex()}\n", "utf-8")
        return run_fastlex(f"sweep {PRESET} --seeds 2 --world mine.py", cwd=directory)


def main():
    rows = {}
    for name in tables.EXAMPLE_WORLDS:
        (rate, baseline_rate), usage = measure_rates(name), measure_edited_sweep(name)
        rows[name] = {
            "scalar C": f"{baseline_rate:.1f}",
            "fastlex": f"{rate:.0f}",
            "ratio": format_ratio(rate / baseline_rate),
            "after an edit, CPU": f"{usage.cpu_seconds:.1f} s",
            "after an edit, wall": f"{usage.seconds:.1f} s",
        }
    tables.publish_table("worlds", rows)
    print(tables.format_markdown(rows))


if __name__ == "__main__":
    main()
