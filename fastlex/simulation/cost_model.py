"""Cost estimates that size batches and slices. They never change a result.

Parameters may be timed, and may be arrays over runs or points.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlex.kernels import roles
from fastlex.kernels.runtime import code_paths, cuda
from fastlex.kernels.runtime.cpu import CpuDevice
from fastlex.kernels.runtime.graphs import count_ring_neighbours
from fastlex.kernels.structures.layout import HearingMode
from fastlex.kernels.target import WARP_SIZE
from fastlex.kernels.worlds.spec import WorldSpec
from fastlex.model.schedules import Schedule
from fastlex.model.worlds import World
from fastlex.simulation.devices import get_lane_count

MAX_VECTOR_LANES = 16
MAX_COSTED_STAGES = 64  # a stage is the steps between two timed changes


@dataclass(frozen=True)
class DeviceLimits:
    """Batch and slice limits of a device. A unit of work is one agent-step of a preset."""

    batch_run_count: int  # the preferred maximum
    batch_work: float
    slice_work: float  # per kernel call
    batch_bytes: int  # initial memory
    max_first_slice_steps: float = math.inf  # later slices are sized by the measured time
    parallel_work: float = 1  # per step, up to which a step takes the same time
    concurrent_batch_count: int | None = None  # None means one per core


DEVICE_LIMITS = {
    "cpu": DeviceLimits(
        batch_run_count=1024,
        batch_work=4e8,
        slice_work=2e7,
        batch_bytes=CpuDevice.batch_bytes,
    ),
    "cuda": DeviceLimits(
        batch_run_count=2**12,
        batch_work=4e10,
        slice_work=4e8,
        batch_bytes=cuda.MAX_BATCH_BYTES,
        max_first_slice_steps=16,
        parallel_work=5e4,
        concurrent_batch_count=cuda.CONCURRENT_BATCH_COUNT,
    ),
}


def needs_agent_listeners(parameters: Mapping[str, Any]) -> Any:
    """Return for each run whether it needs word frequencies per agent at any step."""
    stages = Schedule(parameters).iterate_stages()
    return sum(code_paths.needs_agent_listeners(roles.stack_role_values(v)) for _, v in stages) > 0


def get_block_run_count(parameters: Mapping[str, Any], device: str) -> int:
    """Return the number of runs that take as long as one: the smallest useful batch."""
    if device == "cuda":
        return max(1, WARP_SIZE // parameters["agents"])
    lane_count = get_lane_count(device)
    is_one_run = code_paths.should_vectorize_agents(parameters, lane_count, lane_count)
    return 1 if is_one_run else MAX_VECTOR_LANES


def _estimate_stage_work(values: Mapping[str, Any], world: WorldSpec) -> float:
    values = roles.stack_role_values(values)
    agents, has_new_words = values["agents"], np.any(values["noise"] + values["invention"])
    word_count = (
        np.max(values["words"]) if has_new_words else min(np.max(values["words"]), 2 * agents)
    )
    source_count = (
        world.ring
        if code_paths.choose_hearing_mode(values, world, False) == HearingMode.PER_COLUMN
        else agents
    )
    pair_count = source_count / values["groups"] * np.any(code_paths.hearers_differ(values))
    hearing_factor = 1 + (count_ring_neighbours(values) / 8 or pair_count / 80)
    return float(agents * hearing_factor * (10 + word_count) / 20 * len(world.meanings) / 4)


def estimate_step_work(parameters: Mapping[str, Any], world: World) -> float:
    """Return the approximate work of one step of one run, averaged over the run."""
    starts, stages = zip(*Schedule(parameters).iterate_stages(), strict=True)
    spec = world.get_spec(parameters)
    lengths = np.diff([*starts, parameters["steps"]])
    if len(stages) > MAX_COSTED_STAGES:  # sample the run at equal intervals
        steps = np.linspace(0, parameters["steps"], MAX_COSTED_STAGES, endpoint=False)
        indices = np.searchsorted(starts, steps, side="right") - 1
        return float(np.mean([_estimate_stage_work(stages[index], spec) for index in indices]))
    return float(
        np.average([_estimate_stage_work(stage, spec) for stage in stages], weights=lengths)
    )
