"""The queue of samples for the reward histograms, and the schedule of each leaf's split tests.

Histogram cells are scattered, so samples are queued, and counted in a scalar loop when a test needs
them. A queue entry is a cell's offset, with bit 31 set if it requests a test.

A leaf's `countdown` packs two fields. Bits 8-31: the samples until its next test, minus 1. Bits
0-7: each sample ORs in `0xFF ^ (1 << reward_level)`, so they equal `0xFF` once two distinct levels
have occurred. `countdown == -1` requests a test. Most leaves only ever see one level, and are
never tested if the analysis of `score_split` proves that they cannot split.
"""

from typing import Any

from numba import types

from fastlex.kernels.abi import set_tbaa_metadata
from fastlex.kernels.simd import (
    LANE_COUNT,
    TARGET,
    Function,
    Ints,
    Mask,
    any_of,
    jit_inline,
    jit_noinline,
    to_index,
    where,
)
from fastlex.kernels.simd.compress import emit_compress
from fastlex.kernels.simd.functions import emit_lane_bits, make_definition
from fastlex.kernels.simd.numba_internals import intrinsic
from fastlex.kernels.simd.vectors import INTS, MASK
from fastlex.kernels.structures import reward_histograms as histograms
from fastlex.kernels.structures.lane_mapping import (
    add_to_element,
    extract_scalar,
    find_agent,
    get_scalar_entry,
)
from fastlex.kernels.structures.layout import AGENT_TILE, NONE, QUEUE_ROWS, Record, Run
from fastlex.kernels.structures.records import emit_address, emit_setting
from fastlex.kernels.structures.rule_calls import may_split_uniform_leaf

FIRST_TEST = 16  # samples; each later test comes after a quarter more
COUNTDOWN_SHIFT, ALL_REWARD_BITS = 8, 0xFF
MAX_COUNTDOWN = 2**22  # a longer wait takes several requests
TEST_REQUEST = 1 << 31
IS_GPU = TARGET.is_gpu


@intrinsic
def _append_lanes(_: Any, run: Any, length: Any, values: Any, mask: Any) -> Any:
    """Append the lanes of `values` that are in `mask` to the queue, and return its new length."""

    def emit(builder: Any, run: Any, length: Any, values: Any, mask: Any) -> Any:
        offset = builder.add(emit_setting(builder, run, "queue_start"), length)
        address = emit_address(builder, run, offset, values.type)
        store = builder.store(emit_compress(builder, values, mask), address, align=4)
        set_tbaa_metadata(store, "queue.sample")
        return builder.add(length, builder.ctpop(emit_lane_bits(builder, mask)))

    return make_definition(types.int64, (run, types.int64, INTS, MASK), emit)


@jit_inline
def _queue_sample(run: Run, cell: Ints, mask: Mask, requests_test: Mask) -> None:
    entry = where(requests_test, cell | TEST_REQUEST, cell)
    run.queue_length = _append_lanes(run, run.queue_length, entry, mask)
    run.has_test_request |= any_of(requests_test)


@jit_inline
def _count_sample(run: Run, cell: Ints, mask: Mask, requests_test: Mask) -> None:
    """A GPU needs no queue: a thread does not wait for an atomic addition."""
    if any_of(mask):
        add_to_element(run.histograms, extract_scalar(cell), 1)
    run.has_test_request, run.requested_cell = any_of(mask & requests_test), extract_scalar(cell)


_submit_sample = _count_sample if IS_GPU else _queue_sample


@jit_inline
def reset_samples(run: Run, agent: Record, leaf: Record) -> None:
    """Discard a leaf's samples. The arguments are scalar views."""
    histograms.clear_histogram(run, agent, leaf, FIRST_TEST)
    leaf.countdown = (FIRST_TEST - 1) << COUNTDOWN_SHIFT


@jit_inline
def add_reward_sample(run: Run, agent: Record, countdown: Ints, mask: Mask) -> Ints:
    """Queue the agent's present step in the lanes of `mask`, and return the leaf's countdown."""
    level = histograms.find_reward_level(run, agent.reward)
    countdown = where(mask & (countdown >= 0), countdown - (1 << COUNTDOWN_SHIFT), countdown)
    reward_bits = ALL_REWARD_BITS ^ where(may_split_uniform_leaf(agent), 0, 1 << level)
    countdown = where(mask, countdown | reward_bits, countdown)
    cell = histograms.get_sample_cell(run, agent, level)
    _submit_sample(run, cell, mask, countdown == -1)
    return countdown


@jit_inline
def _schedule_test(run: Run, agent: Record, leaf: Record, histogram: int, count: int) -> bool:
    """Restart the leaf's countdown, and return whether a test falls on `count` samples."""
    next_test, is_due = run.histograms[histogram + histograms.NEXT_TEST_CELL], False
    while next_test <= count:
        next_test, is_due = next_test + (next_test >> 2), next_test == count
    run.histograms[histogram + histograms.NEXT_TEST_CELL] = next_test
    leaf.countdown = min(next_test - count - 1, MAX_COUNTDOWN) << COUNTDOWN_SHIFT | ALL_REWARD_BITS
    run.best_leaf[agent, leaf.situation].countdown = leaf.countdown
    return is_due


@jit_noinline
def _serve_test_request(block: Run, cell: int, try_split: Function, step: int) -> None:
    cells, size = block.histograms, histograms.get_histogram_size(block)
    histogram, run_index = cell // size * size, cell // size % block.histogram_stride
    run, agent = find_agent(block, run_index, cells[histogram + histograms.AGENT_ID_CELL])
    leaf = run.leaf[agent, to_index(cells[histogram + histograms.LEAF_INDEX_CELL])]
    histograms.sum_marginals(run, histogram, NONE)
    sample_count = histograms.count_samples(run, histograms.Samples(NONE, NONE, 0))
    if _schedule_test(run, agent, leaf, histogram, sample_count):
        try_split(block, run, agent, leaf, histogram, step)


@jit_inline
def _count_entry(run: Run, position: int) -> tuple[int, bool]:
    entry = get_scalar_entry(run.queue[0], position).sample
    cell = entry & TEST_REQUEST - 1
    run.histograms[cell] += 1
    return cell, entry < 0


@jit_inline
def flush_sample_queue(run: Run) -> None:
    """Count all queued samples. After `for_each_due_leaf`, none of them requests a test."""
    for position in range(0 if IS_GPU else run.queue_length):
        _count_entry(run, position)
    run.queue_length = 0


@jit_inline
def for_each_due_leaf(block: Run, try_split: Function, step: int) -> None:
    """Call `try_split(block, run, agent, leaf, histogram, step)` for each due leaf.

    `run`, `agent` and `leaf` are scalar views. The marginals of all samples are computed.
    """
    if IS_GPU:
        if block.has_test_request:
            _serve_test_request(block, to_index(block.requested_cell), try_split, step)
        return
    has_room = block.queue_length <= (QUEUE_ROWS - AGENT_TILE) * LANE_COUNT
    if has_room and not block.has_test_request:
        return
    length, block.queue_length, block.has_test_request = block.queue_length, 0, 0
    for position in range(length):
        cell, requests_test = _count_entry(block, position)
        if requests_test:
            _serve_test_request(block, cell, try_split, step)
