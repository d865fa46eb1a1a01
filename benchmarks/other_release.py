"""Compare the kernel's speed with release 2.0.0's: `python -m benchmarks.other_release DIRECTORY`.

DIRECTORY holds the source of that release. Two worker processes advance the same runs in
alternating slices, timed in thread CPU time, so other load on the machine slows both alike.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks import tables
from benchmarks.drawn_settings import DRAWN_PRESETS, DRAWN_SETTINGS
from benchmarks.rates import format_label, format_ratio, get_run_count
from fastlex.model.worlds import DEFAULT_WORLD

MEASURES = [name for name, measure in DEFAULT_WORLD.measure_table.items() if measure.is_default]
REFERENCE_RELEASE = "2.0.0"
AGENT_STEPS = 2e7  # per comparison, unless the smallest batch has more
STEP_COUNT, SLICE_COUNT = 20_000, 40
SORT_SLICES = 4, 8, 16  # a sweep sorts its lanes at the same steps


def start_worker(source_directory):
    return subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("kernel_worker.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(source_directory)},
    )


def call_workers(workers, method, *arguments):
    """Call a `KernelWorker` method in all `workers` at once, and return their results."""
    for worker in workers:
        print(json.dumps([method, *arguments]), file=worker.stdin, flush=True)
    replies = [worker.stdout.readline() for worker in workers]
    if not all(replies):
        raise SystemExit(f"A worker exited during {method}{arguments}.")
    return [json.loads(reply) for reply in replies]


def measure_speedup(current, reference, preset, changes):
    changes = changes | {"steps": STEP_COUNT}
    run_count = get_run_count(preset, changes, AGENT_STEPS)
    call_workers([current, reference], "create_runs", preset, changes, run_count, MEASURES)
    return compare_workers(current, reference, f"{preset} with {changes}")


def compare_workers(current, reference, label):
    """Finish both workers' runs. Return the ratio of CPU times, `reference` to `current`."""
    workers = [current, reference]
    seconds = dict.fromkeys(workers, 0.0)
    for slice_index in range(SLICE_COUNT):
        if slice_index in SORT_SLICES:
            call_workers(workers, "sort_lanes")
        workers.reverse()  # each goes first in half of the slices
        for worker in workers:
            seconds[worker] += call_workers([worker], "time_steps", STEP_COUNT // SLICE_COUNT)[0]
    if len(set(call_workers(workers, "hash_series", MEASURES))) != 1:
        raise SystemExit(f"The workers give different series for {label}.")
    return seconds[reference] / seconds[current]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory, rows = parser.parse_args().directory, {}
    with start_worker(tables.ROOT) as current, start_worker(directory) as reference:
        [release] = call_workers([reference], "get_release")
        if release != REFERENCE_RELEASE:
            parser.error(f"directory {directory} gives release {release}, not {REFERENCE_RELEASE}")
        for changes in [{}, *DRAWN_SETTINGS]:
            label = format_label(changes)
            rows[label] = {
                preset: format_ratio(measure_speedup(current, reference, preset, changes), 2)
                for preset in DRAWN_PRESETS
            }
            print(label, *rows[label].values(), flush=True)
    tables.publish_table("release-2", rows)


if __name__ == "__main__":
    main()
