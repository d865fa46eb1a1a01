"""Editing the agents' trees, which are stored as flat tables of situations and leaves.

Each record notes its `origin`, from which the host rebuilds the tree. Edits are rare and scalar:
`run`, `agent`, `situation` and `leaf` are views of one lane. Bracket them with `begin_tree_edit`
and `end_tree_edit`, which take the whole block.
"""

from collections.abc import Iterable

from fastlex.kernels.simd import (
    LANE_COUNT,
    Function,
    Ints,
    Mask,
    gather,
    has_lane,
    jit_inline,
    jit_noinline,
    map_range,
    reduce_max,
    where,
)
from fastlex.kernels.structures import packing
from fastlex.kernels.structures.boxes import get_byte, get_sensor_field, set_bounds
from fastlex.kernels.structures.layout import NONE, Record, Run
from fastlex.kernels.structures.leaf_selection import (
    copy_leaf_history,
    flush_best_leaf_cache,
    index_leaves,
    init_leaf_history,
)
from fastlex.kernels.structures.packing import ORIGIN_SHIFT
from fastlex.kernels.structures.records import view_lane
from fastlex.kernels.structures.sample_queue import flush_sample_queue, reset_samples
from fastlex.kernels.structures.speech_values import copy_speech_values, init_speech_values

_unpack_interval = jit_inline(packing.unpack_interval)


@jit_inline
def begin_tree_edit(block: Run, agent: Record) -> None:
    flush_best_leaf_cache(block, block.agent[agent])


@jit_noinline
def end_tree_edit(block: Run, agent_index: int) -> None:
    """Update the loop bounds, and set `must_return` if the next step's splits might not fit."""
    agent = block.agent[agent_index]
    agent.max_situation_count = reduce_max(agent.situation_count)
    agent.max_leaf_count = reduce_max(agent.leaf_count)
    for index in range(agent.max_leaf_count):
        leaf = block.leaf[agent, index]
        leaf.situation = where(agent.leaf_count > index, leaf.situation, NONE)
    index_leaves(block, agent)
    if (
        agent.max_situation_count > block.situation_limit
        or agent.max_leaf_count > block.leaf_limit
        or reduce_max(gather(block.histogram_counts, block.run_index)) > block.histogram_limit
    ):
        block.must_return = 1


@jit_inline
def for_each_newborn(block: Run, agent: Record, mask: Mask, init: Function, step: int) -> None:
    """Call `init(run, agent, step)` as a tree edit, on scalar views of each lane in `mask`."""
    flush_sample_queue(block)  # the queue refers to histograms that are about to be reused
    begin_tree_edit(block, agent)
    for lane in range(LANE_COUNT):
        if has_lane(mask, lane):
            init(view_lane(block, lane), view_lane(agent, lane), step)
    end_tree_edit(block, agent.index)


@jit_noinline
def clear_associations(run: Run, agent: Record, situation: Record) -> None:
    for slot in range(run.slot_count):
        association = run.association[agent, situation, slot]
        association.use = association.success = 0.0


@jit_inline
def reset_tree(run: Run, agent: Record) -> Record:
    """Replace the tree by one situation for all inputs, and return its leaf for all actions."""
    for index in range(agent.situation_count):
        situation = run.situation[agent, index]
        situation.low = situation.high = 0
        situation.base = situation.delta = 0.0
        clear_associations(run, agent, situation)
    agent.situation_count, agent.leaf_count, agent.decay = 1, 1, 0.0
    root, leaf = run.situation[agent, 0], run.leaf[agent, 0]
    set_bounds(run, root, 0, run.sensor_bounds)
    _set_intervals(run, leaf, run.action_bounds)
    root.base, leaf.situation = 1.0, 0
    reset_samples(run, agent, leaf)
    init_leaf_history(run, agent, leaf)
    init_speech_values(run, agent, root)
    return leaf


@jit_inline
def get_action_interval(run: Run, tag: Ints, action: int) -> tuple[Ints, Ints]:
    """Return the start and length of an action's interval. It accepts vectors too."""
    shift, bit_count = get_byte(run.action_shifts, action), get_byte(run.action_bit_counts, action)
    return _unpack_interval(tag, shift, bit_count)


@jit_inline
def set_action_interval(run: Run, leaf: Record, action: int, start: int, length: int) -> None:
    shift, bit_count = get_byte(run.action_shifts, action), get_byte(run.action_bit_counts, action)
    other_fields = leaf.tag & ~((1 << 2 * bit_count) - 1 << shift)
    leaf.tag = other_fields | (start | length - 1 << bit_count) << shift


@jit_inline
def _set_intervals(run: Run, leaf: Record, tag: int) -> None:
    interval_mask = (1 << run.histogram_shift) - 1
    leaf.tag = leaf.tag & ~interval_mask | tag & interval_mask


@jit_inline
def _get_leaf(run: Run, agent: Record, index: int) -> Record:
    return run.leaf[agent, index]


@jit_inline
def get_leaves(run: Run, agent: Record) -> Iterable[Record]:
    """Return the present leaves of all the agent's situations."""
    return map_range(_get_leaf, (run, agent), 0, agent.leaf_count)


@jit_noinline
def copy_leaf(run: Run, agent: Record, leaf: Record, situation_index: int) -> Record:
    """Add a copy of `leaf` to a situation, and return it. Both restart with no samples."""
    copy = run.leaf[agent, agent.leaf_count]
    agent.leaf_count += 1
    _set_intervals(run, copy, leaf.tag)
    copy.situation, copy.origin = situation_index, leaf.origin
    copy.value, copy.priority = leaf.value, leaf.priority
    reset_samples(run, agent, leaf)
    reset_samples(run, agent, copy)
    copy_leaf_history(run, agent, leaf, copy)
    return copy


@jit_inline
def add_sibling_leaf(run: Run, agent: Record, leaf: Record, action: int) -> Record:
    """Return a copy of `leaf` that is recorded as the upper half of a split on `action`."""
    sibling, parent_index = copy_leaf(run, agent, leaf, leaf.situation), 0
    for index in range(leaf.index):
        parent_index += run.leaf[agent, index].situation == leaf.situation
    sibling.origin = parent_index << ORIGIN_SHIFT | action
    return sibling


@jit_inline
def halve_situation(run: Run, agent: Record, situation: Record, sensor: int) -> Record:
    """Shrink `situation` to the lower half of a sensor's interval, and return the upper half.

    Each half gets half the frequency. The upper has no leaves and no associations yet.
    """
    upper = run.situation[agent, agent.situation_count]
    agent.situation_count += 1
    _, field_mask = get_sensor_field(run, sensor)
    middle = situation.middle & field_mask
    set_bounds(run, upper, situation.low & ~field_mask | middle, situation.high)
    set_bounds(run, situation, situation.low, situation.high & ~field_mask | middle)
    upper.origin = situation.index << ORIGIN_SHIFT | sensor
    upper.base = situation.base = situation.base / 2
    upper.delta = situation.delta = situation.delta / 2
    copy_speech_values(run, agent, situation, upper)
    return upper
