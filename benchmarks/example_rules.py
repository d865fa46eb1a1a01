"""Measure the kernel's speed with each example rule: `python -m benchmarks.example_rules`."""

import time

import numpy as np

from benchmarks import tables
from benchmarks.kernel_worker import create_specialized_runner
from benchmarks.other_release import MEASURES, SLICE_COUNT, STEP_COUNT
from fastlex.model.parameters import BASE_PRESETS
from fastlex.model.rules import load_rules
from fastlex.model.settings import resolve_parameters

RUN_COUNT = 256
# Example -> the values under which it acts
EXAMPLES = {
    "zealot": {"zealot.count": 1, "zealot.committed": True},
    "liar": {"liar.count": 1, "liar.lies": True},
    "costly_signals": {},
    "epsilon_greedy": {},
    "ucb": {},
    "softmax": {},
}


def create_engine(preset, rules, changes):
    parameters = resolve_parameters(preset, changes | {"steps": STEP_COUNT}, rules)
    engine = create_specialized_runner(parameters, np.arange(RUN_COUNT), MEASURES, rules).engine
    engine.advance(0)  # compiles the kernel
    return engine


def measure_relative_speed(preset, example):
    """Advance runs with and without the rule in alternating slices, timed in thread CPU time."""
    rules = load_rules(tables.ROOT / "examples" / "rules" / f"{example}.py")
    engines = (
        create_engine(preset, load_rules(None), {}),
        create_engine(preset, rules, EXAMPLES[example]),
    )
    seconds = np.zeros(2)
    for _ in range(SLICE_COUNT):
        for index, engine in enumerate(engines):
            start = time.thread_time()
            engine.advance(STEP_COUNT // SLICE_COUNT)
            seconds[index] += time.thread_time() - start
    return seconds[0] / seconds[1]


def main():
    rows = {
        f"`{example}.py`": {p: f"{measure_relative_speed(p, example):.0%}" for p in BASE_PRESETS}
        for example in EXAMPLES
    }
    tables.publish_table("example-rules", rows)


if __name__ == "__main__":
    main()
