"""The explorer's response times, without a browser: `python -m benchmarks.explorer`."""

import os
import statistics
import time

from fastlex.config.spec_files import load_study
from fastlex.explorer.commands import InputFiles
from fastlex.explorer.estimates import compute_curves
from fastlex.explorer.session import StudySession
from fastlex.model.parameters import PRESETS
from fastlex.sweeps.resources import count_usable_cores

SETTINGS = [(preset, {}) for preset in PRESETS] + [("concepts-1999", {"agents": 500})]
CANCEL_AFTER_SECONDS = 0.05, 0.1, 0.2, 0.3, 0.4  # from the first curves, one per repetition


def time_move(session, duration, delay_seconds):
    """Return the seconds from a move to its first curves, and from a cancellation to the stop."""
    start_time = time.perf_counter()
    session.apply_setting(session.initial_values | {"duration": duration}, 1000, session.measures)
    while not compute_curves(session.series[0].sample, session.measures):
        assert not session.task.error, session.task.error
        time.sleep(0.005)
    first_seconds = time.perf_counter() - start_time
    time.sleep(delay_seconds)
    start_time = time.perf_counter()
    session.task.cancel()
    session.task.wait()
    return first_seconds, time.perf_counter() - start_time


def main():
    print("| setting | first curves (s) | cancellation (s) | load average |\n|---|---|---|---|")
    for preset, changes in SETTINGS:
        session = StudySession(load_study(preset, set=changes), InputFiles(), count_usable_cores())
        time_move(session, 5, 0)  # load the kernel and SciPy
        times = [time_move(session, 8 + i, delay) for i, delay in enumerate(CANCEL_AFTER_SECONDS)]
        cells = (f"{statistics.median(t):.2f} ({max(t):.2f})" for t in zip(*times, strict=True))
        load = f"{os.getloadavg()[0]:.1f}" if hasattr(os, "getloadavg") else "-"
        print(f"| {preset} {changes or ''} | {' | '.join(cells)} | {load} |", flush=True)


if __name__ == "__main__":
    main()
