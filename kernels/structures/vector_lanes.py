"""The operations between lanes on a CPU, where the lanes are the elements of one vector.

thread_lanes.py has the same functions for a GPU. There, the lanes of a block must call together
each function that combines their values, and `synchronize`, `any_in_block` and `get_runs`.
"""

from typing import Any

from fastlex.kernels.simd import (
    LANE_COUNT,
    Ints,
    Mask,
    any_of,
    broadcast,
    find_first_lane,
    get_lane_indices,
    jit_inline,
    map_range,
    reduce_max,
    reduce_or,
    reduce_sum,
    to_index,
)
from fastlex.kernels.structures.layout import Record, Run
from fastlex.kernels.structures.records import view_gathered, view_lane


@jit_inline
def synchronize() -> None:
    """Order the lanes' earlier loads and stores before their later ones. A vector's always are."""


@jit_inline
def any_in_block(flag: bool) -> bool:
    """Return whether a scalar is true in any lane of the block."""
    return flag


@jit_inline
def sum_over_run(run: Run, amount: Ints) -> Ints:
    """Return in each lane the sum over all lanes of the same run."""
    return broadcast(reduce_sum(amount)) if run.agents_across_lanes else amount


@jit_inline
def or_over_run(run: Run, bits: Ints) -> Ints:
    return broadcast(reduce_or(bits)) if run.agents_across_lanes else bits


@jit_inline
def max_over_run(run: Run, value: Ints) -> Ints:
    return broadcast(reduce_max(value)) if run.agents_across_lanes else value


@jit_inline
def any_in_run(run: Run, mask: Mask) -> Mask:
    return broadcast(any_of(mask)) if run.agents_across_lanes else mask


@jit_inline
def max_in_block(run: Run, value: Ints) -> int:
    return reduce_max(value)


@jit_inline
def _view_run(block: Run, lane: int) -> Run:
    return view_lane(block, lane)


@jit_inline
def get_runs(block: Run) -> Any:
    """Return a scalar view of one lane of each run. The view of lane i is at position i."""
    return map_range(_view_run, (block,), 0, 1 if block.agents_across_lanes else LANE_COUNT)


@jit_inline
def locate_agent(run: Run, storage_index: int) -> tuple[int, int]:
    """With `agents_across_lanes`, return an agent's row, and its lane for `view_lane`."""
    return 0, storage_index  # the rows of a field that is read this way are contiguous


@jit_inline
def find_agent(block: Run, run_index: int, agent_id: int) -> tuple[Run, Record]:
    """Return scalar views of the lane that holds an agent, and of its record."""
    index = to_index(block.storage_indices[run_index * block.agents + agent_id])
    if block.agents_across_lanes:
        run, index = view_lane(block, index % LANE_COUNT), index // LANE_COUNT
    else:
        run = view_lane(block, find_first_lane(block.run_index == run_index))
    return run, run.agent[index]


@jit_inline
def select_records(first_record: Record, indices: Ints) -> Record:
    """Return a read-only handle to each lane's own record of a `struct_of_arrays` table."""
    return view_gathered(first_record, indices * LANE_COUNT + get_lane_indices())


@jit_inline
def select_utterances(run: Run, storage_indices: Ints) -> Record:
    """Return a read-only handle to the utterance of another speaker for each lane."""
    if run.agents_across_lanes:
        return view_gathered(run.utterance[0], storage_indices)
    return select_records(run.utterance[0], storage_indices)


@jit_inline
def get_scalar_entry(first_record: Record, position: int) -> Record:
    """Treat a table as a list of scalars that fills each row before it starts the next."""
    return view_lane(first_record, position)


@jit_inline
def add_to_element(array: Any, index: int, amount: int) -> int:
    """Add to an element that other lanes may also add to, and return its new value."""
    array[index] += amount
    return array[index]
