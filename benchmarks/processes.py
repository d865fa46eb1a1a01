"""Measuring the wall time and peak memory of commands."""

import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

from benchmarks.tables import ROOT


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float  # including the subprocesses that the command waited for
    megabytes: float
    stdout: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


# A child inherits its parent's peak memory, so this small process starts the measured command.
MEASUREMENT_SCRIPT = """
import os, sys, time
start = time.perf_counter()
child = os.spawnv(os.P_NOWAIT, sys.executable, [sys.executable, *sys.argv[1:]])
_, status, usage = os.wait4(child, 0)
unit = 1 if sys.platform == "darwin" else 1024
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)
sys.exit(status != 0)
"""


def run_python(arguments, **options):
    command = [sys.executable, "-c", MEASUREMENT_SCRIPT, *shlex.split(arguments)]
    process = subprocess.run(command, capture_output=True, text=True, **options)
    if process.returncode:
        raise RuntimeError(f"{arguments} failed:\n{process.stderr}")
    stdout, _, usage_line = process.stdout.rstrip().rpartition("\n")
    return Usage(*map(float, usage_line.split()), stdout)


def run_fastlex(arguments, timeout=None, **options):
    """Return the command's Usage. With `timeout` (seconds), kill it then, and return None."""
    if timeout:
        command = [sys.executable, "-m", "fastlex", *shlex.split(arguments)]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(command, capture_output=True, timeout=timeout, check=True, **options)
        return None
    return run_python(f"-m fastlex {arguments}", **options)


def measure_baseline_rate(module, preset, run_count, **options):
    """Return million agent-steps per second, excluding start-up and compilation."""
    usage = run_python(
        f"-m benchmarks.baselines.{module} {preset} --runs {run_count}", cwd=ROOT, **options
    )
    return float(usage.stdout.splitlines()[-1].split()[0])


def pin_to_one_core():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def time_call(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def format_set_flags(changes):
    return " ".join(f"--set {name}={value}" for name, value in changes.items())
