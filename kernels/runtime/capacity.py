"""The sizes of a batch's tables: initially, after growth, and against the memory limit.

The kernel checks no bounds. It returns to the host while the next step's splits are sure to fit.
"""

from collections.abc import Mapping

import numpy as np

from fastlex.errors import FastlexError
from fastlex.kernels.frontend.world_interface import MAX_ACTION_COUNT
from fastlex.kernels.roles import Parameters
from fastlex.kernels.runtime.code_paths import count_hearing_columns
from fastlex.kernels.runtime.graphs import count_ring_neighbours
from fastlex.kernels.runtime.state import count_block_rows
from fastlex.kernels.structures import layout
from fastlex.kernels.worlds.spec import WorldSpec

MAX_STATE_BYTES = 4 * 2**31  # the kernel indexes a batch's histogram cells with 31 bits
MAX_SIZING_MEANING_COUNT = 8  # initial sizes grow with the meanings, up to this number

type Sizes = Mapping[str, int]  # by the axis names of layout.py


class MemoryLimitError(FastlexError):
    """The trees of a batch have grown past a limit."""


def _get_slot_capacity(parameters: Parameters) -> int:
    """Associations are most of the state, and runs in which nobody speaks need none."""
    speaks = parameters["communication"] * (parameters["silent_steps"] < parameters["steps"])
    return int(np.max(parameters["words"])) + 1 | 1 if np.any(speaks) else 1


def _get_max_histogram_count(world: WorldSpec) -> int:
    """Return the limit per run, which is the largest index that fits in a leaf's tag."""
    return 2 ** (32 - world.histogram_shift) - 1


def _get_max_growth(parameters: Parameters, world: WorldSpec) -> dict[str, int]:
    """In one step, every agent may split a situation and copy its leaves."""
    leaf_count = world.joint_action_count
    return {"situations": 1, "leaves": leaf_count, "histograms": leaf_count * parameters["agents"]}


def get_safe_counts(parameters: Parameters, world: WorldSpec, sizes: Sizes) -> dict[str, int]:
    """Return the counts up to which the next step fits. No step more than doubles a tree."""
    growth = _get_max_growth(parameters, world)
    return {axis: max(sizes[axis] - growth[axis], sizes[axis] // 2) for axis in growth}


def get_shareable_sizes(settings: Sizes) -> dict[str, int]:
    axes = layout.SHAREABLE_AXES.items()
    return {axis: settings["agent_row_count"] if settings.get(name) else 1 for axis, name in axes}


def get_initial_sizes(parameters: Parameters, world: WorldSpec, settings: Sizes) -> dict[str, int]:
    """Return sizes that few batches outgrow. They are odd, so that rows map to all cache sets."""
    agent_count, word_count = parameters["agents"], int(np.max(parameters["words"]))
    meaning_count = min(len(world.meanings), MAX_SIZING_MEANING_COUNT)
    growth = _get_max_growth(parameters, world)
    # Short runs have no time for many splits, and page faults are much of their cost.
    split_count = 2 + parameters["steps"] // 25
    likely = {"leaves": 2 * split_count, "histograms": split_count * agent_count}
    sufficient = {axis: count + min(count, growth[axis]) for axis, count in likely.items()}
    histogram_count = min((8 * agent_count + 32) * meaning_count, _get_max_histogram_count(world))
    return {
        "streams": len(layout.STREAMS),
        "agents": settings["agent_row_count"],
        "queue": layout.QUEUE_ROWS,
        "warp_totals": 1,
        **get_shareable_sizes(settings),
        "words": word_count + 1 | 1,  # one slot stays blank
        "slots": _get_slot_capacity(parameters),
        "pages": -(-word_count // 2),
        "columns": count_hearing_columns(parameters, world),
        "meanings": len(world.meanings),
        "marginals": 2 * len(world.rewards) * (MAX_ACTION_COUNT + 1),
        "situations": min(4 * meaning_count, layout.SITUATION_TILE + split_count // 4) | 1,
        "leaves": min(24 * meaning_count + 2, sufficient["leaves"]) | 1,
        "histograms": min(histogram_count, sufficient["histograms"]),
    }


def grow_sizes(
    parameters: Parameters, world: WorldSpec, settings: Sizes, sizes: Sizes, used_counts: Sizes
) -> dict[str, int]:
    """Return sizes in which `used_counts` can grow for at least one more step."""
    sizes = dict(sizes)
    sizes |= get_shareable_sizes(settings)
    sizes["slots"] = max(sizes["slots"], _get_slot_capacity(parameters))
    for axis, growth in _get_max_growth(parameters, world).items():
        required = used_counts[axis] + min(growth, used_counts[axis])
        while required > sizes[axis]:  # by fixed factors, so that few kernels are specialised
            sizes[axis] = sizes[axis] * 3 // 2 | 1
        sizes[axis] = min(sizes[axis], max(required, _get_max_histogram_count(world)))
    return sizes


def estimate_run_bytes(parameters: Parameters, world: WorldSpec, has_agent_listeners: bool) -> int:
    """Return the memory that one run reserves initially. It touches about half."""
    settings = {
        "agent_row_count": parameters["agents"],
        "per_agent_word_frequencies": has_agent_listeners,
    }
    sizes = get_initial_sizes(parameters, world, settings)
    link_count = parameters["agents"] * count_ring_neighbours(parameters)
    rewiring_bytes = 64 * link_count * np.any(parameters["rewiring"])
    table_bytes = 4 * count_block_rows(sizes)
    return int(table_bytes + 4 * sizes["histograms"] * world.histogram_size + rewiring_bytes)


def check_memory_limit(
    parameters: Parameters,
    world: WorldSpec,
    settings: Sizes,
    sizes: Sizes,
    max_bytes: int,
) -> None:
    block_count = settings["padded_run_count"] // (
        settings["block_size"] // settings["lanes_per_run"]
    )
    required_bytes = 4 * count_block_rows(sizes) * settings["block_size"] * block_count
    required_bytes += settings["histogram_stride"] * 4 * sizes["histograms"] * world.histogram_size
    if sizes["histograms"] > (max_count := _get_max_histogram_count(world)):
        problem = f"One run's trees need more than the limit of {max_count:,} leaves"
    elif required_bytes > max_bytes:
        problem = (
            f"The trees need {required_bytes / 1e6:,.0f} MB, above the memory limit of "
            f"{max_bytes / 1e6:,.0f} MB per batch"
        )
    else:
        return
    names = "agents", "split_distance", "split_score"
    values = ", ".join(f"{name}={np.min(parameters[name]):g}" for name in names)
    raise MemoryLimitError(
        f"{problem} ({values}). Increase split_distance or split_score, or reduce agents."
    )
