"""The operations between lanes on a GPU, where a lane is a thread. vector_lanes.py documents them.

A run has `lanes_per_run` adjacent threads. Runs of up to 32 agents share a block of one warp, and a
larger run has a block to itself. `view_lane(record, n)` is the record of the thread n after this
one. It must not be used to read a field that runtime/placement.py keeps in a register.
"""

from typing import Any

from fastlex.kernels.simd import (
    Function,
    Ints,
    Mask,
    any_of,
    broadcast,
    extract_lane,
    jit_inline,
    map_range,
    maximum,
    to_index,
    where,
)
from fastlex.kernels.simd.threads import atomic_add, barrier, get_thread_index, shuffle
from fastlex.kernels.structures.layout import Record, Run
from fastlex.kernels.structures.records import view_index, view_lane
from fastlex.kernels.target import WARP_SIZE

MAX_DIRECT_WIDTH = 6  # up to this many threads, independent shuffles beat a chain of fewer


@jit_inline
def _get_position(run: Run) -> int:
    """Return this thread's position among those of its run."""
    return get_thread_index() % run.lanes_per_run


@jit_inline
def synchronize() -> None:
    barrier(broadcast(False))


@jit_inline
def any_in_block(flag: bool) -> bool:
    return any_of(barrier(broadcast(flag)))


@jit_inline
def _reduce_in_warp(value: Ints, width: int, combine: Function) -> Ints:
    """Combine the values within each segment of `width` threads."""
    lane = get_thread_index() % WARP_SIZE
    first = broadcast(lane - lane % width)
    if width <= MAX_DIRECT_WIDTH:
        total = shuffle(value, first)
        for position in range(1, width):
            total = combine(total, shuffle(value, first + position))
        return total
    for level in range(5):
        source = broadcast(lane + (1 << level))
        value = where(source < first + width, combine(value, shuffle(value, source)), value)
    return shuffle(value, first)


@jit_inline
def _reduce(run: Run, value: Ints, width: int, combine: Function) -> Ints:
    value = _reduce_in_warp(value, min(width, WARP_SIZE), combine)
    if width > WARP_SIZE:
        run.warp_total[0].value = value
        synchronize()
        value = broadcast(view_lane(run.warp_total[0], -get_thread_index()).value)
        for warp in range(1, width // WARP_SIZE):
            other = view_lane(run.warp_total[0], warp * WARP_SIZE - get_thread_index())
            value = combine(value, broadcast(other.value))
        synchronize()
    return value


@jit_inline
def _add(first: Ints, second: Ints) -> Ints:
    return first + second


@jit_inline
def _bitwise_or(first: Ints, second: Ints) -> Ints:
    return first | second


@jit_inline
def _take_maximum(first: Ints, second: Ints) -> Ints:
    return maximum(first, second)


@jit_inline
def sum_over_run(run: Run, amount: Ints) -> Ints:
    return _reduce(run, amount, run.lanes_per_run, _add)


@jit_inline
def or_over_run(run: Run, bits: Ints) -> Ints:
    return _reduce(run, bits, run.lanes_per_run, _bitwise_or)


@jit_inline
def max_over_run(run: Run, value: Ints) -> Ints:
    return _reduce(run, value, run.lanes_per_run, _take_maximum)


@jit_inline
def any_in_run(run: Run, mask: Mask) -> Mask:
    return or_over_run(run, where(mask, 1, 0)) != 0


@jit_inline
def max_in_block(run: Run, value: Ints) -> int:
    thread_count = run.block_size // run.lanes_per_run * run.lanes_per_run
    return extract_lane(_reduce(run, value, thread_count, _take_maximum), 0)


@jit_inline
def _view_run(block: Run, lane: int) -> Run:
    return view_lane(block, 0)


@jit_inline
def get_runs(block: Run) -> Any:
    """Only the first thread of a run gets it, after the stores of the others."""
    synchronize()
    return map_range(_view_run, (block,), 0, _get_position(block) == 0)


@jit_inline
def locate_agent(run: Run, storage_index: int) -> tuple[int, int]:
    if run.agent_row_count == 1:
        return 0, storage_index - _get_position(run)
    row, position = divmod(storage_index, run.lanes_per_run)
    return row, position - _get_position(run)


@jit_inline
def find_agent(block: Run, run_index: int, agent_id: int) -> tuple[Run, Record]:
    """The run is this thread's. Agents are always stored in the order of their ids."""
    row, lane = locate_agent(block, agent_id)
    run = view_lane(block, lane)
    return run, run.agent[row]


@jit_inline
def select_records(first_record: Record, indices: Ints) -> Record:
    return view_index(first_record, to_index(extract_lane(indices, 0)))


@jit_inline
def select_utterances(run: Run, storage_indices: Ints) -> Record:
    row, lane = locate_agent(run, to_index(extract_lane(storage_indices, 0)))
    return view_lane(run.utterance[row], lane)


@jit_inline
def add_to_element(array: Any, index: int, amount: int) -> int:
    return atomic_add(array, index, amount) + amount
