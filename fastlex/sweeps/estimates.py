"""Estimating a plan's time and memory for `--dry-run`, by timing a sample of its runs."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fastlex.kernels.runtime.capacity import MAX_STATE_BYTES, MemoryLimitError
from fastlex.kernels.runtime.engine import Snapshot
from fastlex.simulation.devices import precompile_kernel
from fastlex.sweeps.batches import Batch, estimate_initial_bytes, run_batch
from fastlex.sweeps.planning import Plan, PointGroup

SAMPLED_GROUP_COUNT, SAMPLED_RUN_COUNT = 4, 256
MIN_SAMPLE_SECONDS, MAX_SAMPLE_SECONDS = 0.4, 2


class ResourceEstimate(NamedTuple):
    seconds: float
    initial_bytes: int
    max_bytes: int | None  # None unless the sample's trees outgrew their initial memory


class _SamplingComplete(Exception):
    pass


def _time_sample(plan: Plan, group: PointGroup) -> tuple[float, bool]:
    """Return the seconds per run, and whether the runs outgrew their initial memory.

    The silent phase is faster, so run past it and extrapolate from the rate of the last slice.
    """
    study, run_count = plan.study, min(plan.compute_batch_size(group), SAMPLED_RUN_COUNT)
    rng = np.random.default_rng(0)
    seed_indices = rng.integers(len(study.seeds), size=run_count)
    point_indices = rng.choice(group.point_indices, run_count)
    batch = plan.build_batch(seed_indices * len(study.points) + point_indices)
    steps, steady_step = batch.parameters["steps"], np.max(batch.parameters["silent_steps"]) + 3000
    initial_bytes = run_count * estimate_initial_bytes(
        batch.parameters, study.rules, batch.measures
    )
    timings, has_grown = [(time.perf_counter(), 0)], True

    def record_timing(part: Batch, step: int, take_snapshot: Callable[[], Snapshot]) -> None:
        nonlocal has_grown
        if len(part) < run_count:
            raise _SamplingComplete
        timings.append((time.perf_counter(), step))
        timeout = MIN_SAMPLE_SECONDS if step > steady_step else MAX_SAMPLE_SECONDS
        if step == steps or timings[-1][0] - timings[0][0] > timeout:
            has_grown = sum(values.nbytes for values in take_snapshot().values()) > initial_bytes
            raise _SamplingComplete

    with suppress(_SamplingComplete, MemoryLimitError):
        run_batch(batch, "cpu", on_slice_end=record_timing)
    if len(timings) < 2:
        timings.append((time.perf_counter(), 1))
    (previous_time, previous_step), (now, step) = timings[-2:]
    remaining_seconds = (steps - step) * (now - previous_time) / (step - previous_step)
    return (now - timings[0][0] + remaining_seconds) / run_count, has_grown


def estimate_resources(plan: Plan) -> ResourceEstimate:
    if not plan.run_count:
        return ResourceEstimate(0, 0, None)
    precompile_kernel("cpu", plan.study.rules)
    groups = sorted(plan.groups, key=lambda group: group.work_per_run)
    sampled_groups = groups[:: -math.ceil(len(groups) / SAMPLED_GROUP_COUNT)]
    seconds, has_grown = np.transpose([_time_sample(plan, group) for group in sampled_groups])
    run_counts = np.array([group.run_count for group in sampled_groups])
    sampled_work = run_counts @ [group.work_per_run for group in sampled_groups]
    total_seconds = plan.work * (run_counts @ seconds) / sampled_work
    batch_count = sum(math.ceil(g.run_count / plan.compute_batch_size(g)) for g in groups)
    thread_count = min(plan.worker_count, batch_count)
    max_bytes = thread_count * MAX_STATE_BYTES if has_grown.any() else None
    return ResourceEstimate(
        total_seconds / thread_count, thread_count * plan.batch_bytes, max_bytes
    )
