"""The worker process of other_release.py and roles.py. It runs the release on its PYTHONPATH.

Each input line is a JSON list: the name of a `KernelWorker` method, and its arguments. Each output
line is that method's result, as JSON.
"""

import hashlib
import json
import sys
import time

import numpy as np

from fastlex.model.parameters import PRESETS
from fastlex.model.rules import Rules
from fastlex.versions import RELEASE


def create_specialized_runner(parameters, seeds, measures, rules):
    """Return a BatchRunner that uses only its fully specialised kernel."""
    from fastlex.simulation.batch_runner import BatchRunner

    runner = BatchRunner(parameters, seeds, measures, rules, None)
    registry = runner.engine.registry
    # The registry compiles the first spec that it is given, so give it only the last.
    registry.get_fastest_kernel = lambda s: type(registry).get_fastest_kernel(registry, s[-1:])
    registry.record_runtime = lambda *_: None
    return runner


def create_current_runner(parameters, seeds, measures):
    return create_specialized_runner(parameters, seeds, measures, Rules())


def create_release_2_runner(parameters, seeds, measures):
    """Like `create_current_runner`. The methods that are used here get their current names."""
    from fastlex.runs.stepping import Runs

    runner = Runs(parameters, seeds, measures, Rules(), None)
    registry = runner.engine.kernels
    registry.best = lambda specs: type(registry).best(registry, specs[-1:])
    registry.charge = lambda *_: None
    runner.engine.sort_lanes, runner.get_series = runner.engine.regroup, runner.series
    return runner


class KernelWorker:
    def get_release(self):
        return RELEASE

    def create_runs(self, preset, changes, run_count, measures):
        create_runner = create_release_2_runner if RELEASE == "2.0.0" else create_current_runner
        self.runner = create_runner(PRESETS[preset] | changes, np.arange(run_count), measures)
        self.engine = self.runner.engine
        self.engine.advance(0)  # compiles the kernel

    def time_steps(self, step_count):
        start = time.thread_time()
        self.engine.advance(step_count)
        return time.thread_time() - start

    def sort_lanes(self):
        self.engine.sort_lanes()

    def hash_series(self, measures):
        """Hash the values that a sweep would store. The engine's own are partly sums."""
        series = self.runner.get_series()
        return hashlib.sha256(b"".join(series[name].tobytes() for name in measures)).hexdigest()


if __name__ == "__main__":
    worker = KernelWorker()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(worker, method)(*arguments)), flush=True)
