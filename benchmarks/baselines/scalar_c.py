"""Builds and runs scalar.c, which has fixed-size tables and only the learner's FIELDS."""

import ctypes
import functools
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.baselines.harness import MEASURES, parse_arguments, print_report
from benchmarks.tables import EXAMPLE_WORLDS
from fastlex.model.worlds import load_world

FLAGS = ["-O3", "-march=native", "-fno-trapping-math", "-fno-math-errno", "-shared", "-fPIC"]
FIELDS = (
    "agents",
    "value_rate", "error_bonus", "recency_bonus", "split_distance", "split_score", "silent_steps",
    "delay", "sharpness", "invention", "use_weight", "use_rate", "feedback_rate", "inhibition",
    "forget_below", "situation_rate", "word_rate", "sensor_prior", "single_strength",
    "feedback_all", "guess_tolerance", "error_rate", "proportional_feedback", "count_words",
)  # fmt: skip


@functools.cache
def _build_library(world_name, words):
    with tempfile.TemporaryDirectory() as directory:
        source, target = Path(__file__).with_name("scalar.c"), f"{directory}/scalar.so"
        macros = f'-DWORLD="worlds/{world_name}.h"', f"-DWORDS={words}"
        subprocess.run(["gcc", *FLAGS, *macros, source, "-o", target, "-lm"], check=True)
        return ctypes.CDLL(target)


def get_measures(world_name):
    """Return the names on the last axis of the series of `simulate`."""
    measure_table = load_world(EXAMPLE_WORLDS.get(world_name)).measure_table
    return [name for name in MEASURES if name in measure_table]


def simulate(parameters, run_count, first_seed=0, world_name="predator"):
    """Return series[run, bin, measure], and the CPU seconds that computing them took."""
    world = load_world(EXAMPLE_WORLDS.get(world_name))
    if not world.is_default and any(
        parameters[name] != world.defaults[name] for name in world.space_parameters
    ):
        raise ValueError(f"{world_name}.h needs the defaults of {world.space_parameters}")
    steps, bin_size = parameters["steps"], parameters["bin"]
    if steps % bin_size or parameters["agents"] > 256:
        raise ValueError(
            f"scalar.c needs bin={bin_size} to divide steps={steps}, "
            f"and agents={parameters['agents']} to be at most 256"
        )
    library = _build_library(world_name, parameters["words"])
    values = np.array([parameters[name] for name in (*world.defaults, *FIELDS)], np.float32)
    series = np.zeros((run_count, steps // bin_size, len(get_measures(world_name))))
    start = time.thread_time()
    library.run_many(
        values.ctypes, ctypes.c_uint64(first_seed), run_count, steps, bin_size, series.ctypes
    )
    return series, time.thread_time() - start


if __name__ == "__main__":
    p, args = parse_arguments(__doc__)
    series, seconds = simulate(p._asdict(), args.runs, args.seed)
    print_report(series, p, seconds, seconds)
