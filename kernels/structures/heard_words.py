"""Per-slot statistics of the words that the present listener hears.

If the lanes hold agents that all hear the same words, a row per slot would repeat the same work in
every lane. The statistics and frequencies are then transposed: each row holds LANE_COUNT slots.
Code that moves slots runs inside `edit_slots`, which hides that.
"""

from collections.abc import Iterable
from typing import NamedTuple

from fastlex.kernels.simd import (
    LANE_COUNT,
    Floats,
    Function,
    Ints,
    Mask,
    any_of,
    broadcast,
    jit_inline,
    map_range,
    to_index,
)
from fastlex.kernels.structures.lane_mapping import get_scalar_entry
from fastlex.kernels.structures.layout import EMPTY_SLOT, Record, Run
from fastlex.kernels.structures.records import view_lane
from fastlex.kernels.structures.word_slots import count_visited_slots


class HeardWord(NamedTuple):
    """One slot's word in the present step. `count` is 0 or 1 unless a rule needs counts."""

    is_heard: Mask
    count: Ints  # type: ignore[assignment]
    share: Floats
    inverse_frequency: Floats  # 1 / P(word), or 0 if it is not heard


@jit_inline
def is_transposed(run: Run) -> bool:
    return LANE_COUNT > 1 and run.agents_across_lanes != 0 and not run.per_agent_word_frequencies


@jit_inline
def get_statistics_row_count(run: Run) -> int:
    slot_count = count_visited_slots(run)
    return (slot_count + LANE_COUNT - 1) // LANE_COUNT if is_transposed(run) else slot_count


@jit_inline
def get_row_words(run: Run, row: int) -> Ints:
    return run.transposed_slot[row].word if is_transposed(run) else run.slot[row].word


@jit_inline
def _get_row(run: Run, listener: Record, row: int) -> tuple[Record, Record]:
    return run.slot[row], run.slot_frequency[listener, row]


@jit_inline
def get_word_statistics(run: Run, listener: Record) -> Iterable[tuple[Record, Record]]:
    """Return for each word the record with its `count`, and its frequency's moving average."""
    return map_range(_get_row, (run, listener), 0, get_statistics_row_count(run))


@jit_inline
def set_word_statistics(run: Run, word: Record, share: Floats, inverse_frequency: Floats) -> None:
    """Store the fields of HeardWord that some rule can read. LLVM removes the other work."""
    if run.needs_share:
        word.share = share
    word.inverse_frequency = inverse_frequency


@jit_inline
def _load_heard_word(slot: Record, zeros: Ints) -> HeardWord:
    count = broadcast(slot.count)
    return HeardWord(count > zeros, count, broadcast(slot.share), broadcast(slot.inverse_frequency))


@jit_inline
def get_heard_word(run: Run, slot: int) -> HeardWord:
    if is_transposed(run):
        # Against a constant 0, LLVM would compare the scalar, and then broadcast the mask slowly.
        return _load_heard_word(get_scalar_entry(run.slot[0], slot), run.opaque_zeros)
    return _load_heard_word(run.slot[slot], broadcast(0))


@jit_inline
def list_heard_slots(run: Run) -> None:
    if LANE_COUNT == 1:
        return
    count = 0
    for slot in range(run.max_slot_count):
        get_scalar_entry(run.heard_slot[0], count).slot = slot
        count += any_of(get_heard_word(run, slot).count > 0)
    run.heard_slot_count = count


@jit_inline
def _get_heard_slot(run: Run, position: int) -> int:
    if LANE_COUNT == 1:  # a GPU's threads hear different slots, and constant indices are faster
        return position
    return to_index(get_scalar_entry(run.heard_slot[0], position).slot)


@jit_inline
def get_heard_slots(run: Run) -> Iterable[int]:
    """Return in ascending order the indices of the slots that some lane hears, or more."""
    count = count_visited_slots(run) if LANE_COUNT == 1 else run.heard_slot_count
    return map_range(_get_heard_slot, (run,), 0, count)


@jit_inline
def transpose_slots(run: Run) -> None:
    if is_transposed(run):
        for row in range(get_statistics_row_count(run)):
            run.transposed_slot[row].word = EMPTY_SLOT
        for slot in range(run.max_slot_count):
            get_scalar_entry(run.transposed_slot[0], slot).word = view_lane(run.slot[slot], 0).word
            source = view_lane(run.slot_frequency[0, slot], 0)
            target = get_scalar_entry(run.slot_frequency[0, 0], slot)
            target.base, target.delta = source.base, source.delta


@jit_inline
def untranspose_slots(run: Run) -> None:
    if is_transposed(run):
        for slot in range(run.max_slot_count - 1, -1, -1):
            source = get_scalar_entry(run.slot_frequency[0, 0], slot)
            target = run.slot_frequency[0, slot]
            target.base, target.delta = source.base, source.delta


@jit_inline
def edit_slots(run: Run, edit: Function) -> None:
    """Call `edit(run)` while each slot has its own row."""
    untranspose_slots(run)
    edit(run)
    transpose_slots(run)
