"""The compiled entry point: the loop over steps, periodic maintenance, and the ends of bins."""

from typing import Any

from fastlex.kernels.model.exploration import age_leaves
from fastlex.kernels.model.lexicon_measures import update_preferred_words
from fastlex.kernels.model.measures import record_bin, record_counters
from fastlex.kernels.model.population import create_population
from fastlex.kernels.model.step import run_step
from fastlex.kernels.simd import LANE_COUNT, any_of, jit_inline, jit_noinline, reduce_max, to_index
from fastlex.kernels.structures.boxes import get_situations
from fastlex.kernels.structures.heard_words import edit_slots, transpose_slots, untranspose_slots
from fastlex.kernels.structures.lane_mapping import any_in_block, get_agents, max_in_block
from fastlex.kernels.structures.layout import Run
from fastlex.kernels.structures.leaf_selection import flush_best_leaf_cache
from fastlex.kernels.structures.moving_average import (
    MAINTENANCE_INTERVAL,
    flush_to_zero,
    fold_average,
)
from fastlex.kernels.structures.records import view_block
from fastlex.kernels.structures.sample_queue import flush_sample_queue
from fastlex.kernels.structures.series import record_rewards
from fastlex.kernels.structures.trees import end_tree_edit
from fastlex.kernels.structures.word_counts import update_slotted_masks
from fastlex.kernels.structures.word_slots import compact_slots

COUNTER_INTERVAL = 2**16  # steps in which no int32 counter can overflow


@jit_noinline
def _run_maintenance(run: Run) -> None:
    """Fold the moving averages, and set negligible values to 0. This affects the results' bits."""
    for agent in get_agents(run):
        for situation in get_situations(run, agent):
            situation.base = fold_average(situation.base, situation.delta, agent.decay)
            situation.delta = 0.0
        agent.decay, agent.mean_error = 0.0, flush_to_zero(agent.mean_error)
        age_leaves(run, agent)
    edit_slots(run, compact_slots)
    update_slotted_masks(run)


@jit_inline
def _load_state(run: Run) -> None:
    """Derive the loop bounds and scratch tables from the persistent tables."""
    run.queue_length = run.has_test_request = run.must_return = 0
    if max_in_block(run, run.agent[0].leaf_count) == 0:
        create_population(run)
    run.max_slot_count = max_in_block(run, run.slot_count)
    for agent in get_agents(run):
        end_tree_edit(run, agent.index)
    update_slotted_masks(run)
    transpose_slots(run)


@jit_inline
def _store_state(run: Run) -> None:
    """Leave all state in the persistent tables, which the host may read or rearrange."""
    untranspose_slots(run)
    flush_sample_queue(run)
    for agent in get_agents(run):
        flush_best_leaf_cache(run, agent)


@jit_inline
def _advance(run: Run, stop_step: int) -> None:
    """Run until `stop_step`, or return early with `needs_host` set for a resize or a failure."""
    step = to_index(reduce_max(run.step))
    bin_index = step // run.bin
    _load_state(run)
    while step < stop_step and not any_in_block(run.must_return != 0):
        run_step(run, step)
        step += 1
        if step % MAINTENANCE_INTERVAL == 0:
            _run_maintenance(run)
            record_rewards(run, bin_index)
        if step == (bin_index + 1) * run.bin or step == run.steps:
            record_bin(run, bin_index, step - 1)
            bin_index += 1
        elif step % COUNTER_INTERVAL == 0:
            record_counters(run, bin_index)
    _store_state(run)
    if step < run.steps:  # the host may change the agents' roles
        record_counters(run, bin_index)
    if run.tracing:
        update_preferred_words(run, to_index(0), max(step - 1, 0))
    run.step = step
    if step < stop_step or any_of((run.failed_rule_mask | run.failure_code) != 0):
        run.needs_host[0] = 1


@jit_inline
def advance_blocks(state: int, header: int, block_count: int, stop_step: int) -> None:
    """The CPU entry point. `state` and `header` are addresses."""
    block_bytes = 4 * LANE_COUNT * view_block(state, header).block_row_count
    for index in range(block_count):
        _advance(view_block(state + index * block_bytes, header), stop_step)


@jit_inline
def advance_thread(block: Any, context: Any, stop_step: int) -> None:
    """The GPU entry point, for one thread. compiler/addresses.py describes the pointers."""
    _advance(view_block(block, context), stop_step)
