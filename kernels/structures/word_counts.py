"""Bit-packed counts of the words that reach a listener.

A page is an int32 of counts, each `2 ** count_shift` bits wide, so one utterance costs one shift
per page. If no rule needs counts, `count_shift` is 0 and a count saturates at 1. A page's
`slotted_mask` has all bits set in the counts of words that have a slot.
"""

from fastlex.kernels.simd import (
    Ints,
    Mask,
    any_of,
    broadcast,
    count_bits,
    extract_lane,
    jit_inline,
    jit_noinline,
    reduce_sum,
    shift_left_or_zero,
    to_index,
    where,
)
from fastlex.kernels.structures.heard_words import (
    edit_slots,
    get_row_words,
    get_statistics_row_count,
    is_transposed,
)
from fastlex.kernels.structures.lane_mapping import (
    any_in_block,
    max_over_run,
    or_over_run,
    sum_over_run,
)
from fastlex.kernels.structures.layout import EMPTY_SLOT, NONE, Run
from fastlex.kernels.structures.word_slots import allocate_slot, get_word_slots


@jit_inline
def reset_word_counts(run: Run) -> None:
    for page in range(run.page_count):
        run.page[page].counts = 0


@jit_inline
def encode_word(run: Run, word: Ints, page: int) -> Ints:
    """Return what one utterance adds to a page. NONE adds nothing to any page."""
    return shift_left_or_zero(1, (word << run.count_shift) - 32 * page)


@jit_inline
def add_page_counts(run: Run, page: int, counts: Ints, mask: Mask) -> None:
    old_counts = run.page[page].counts
    new_counts = old_counts + counts if run.count_shift else old_counts | counts
    run.page[page].counts = where(mask, new_counts, old_counts)


@jit_inline
def count_word(run: Run, word: Ints, mask: Mask) -> None:
    for page in range(run.page_count):
        add_page_counts(run, page, encode_word(run, word, page), mask)


@jit_inline
def reduce_word_counts(run: Run) -> None:
    """Give each lane the total counts of all lanes of its run."""
    if run.agents_across_lanes:
        for page in range(run.page_count):
            counts = run.page[page].counts
            run.page[page].counts = (
                sum_over_run(run, counts) if run.count_shift else or_over_run(run, counts)
            )


@jit_inline
def _get_count_mask(run: Run) -> int:
    return (1 << (1 << run.count_shift)) - 1


@jit_noinline
def update_slotted_masks(run: Run) -> None:
    for page in range(run.page_count):
        lowest_bits = broadcast(0)
        for slot in get_word_slots(run):
            lowest_bits |= encode_word(run, slot.word, page)
        run.page[page].slotted_mask = lowest_bits * _get_count_mask(run)


@jit_inline
def _get_unslotted_counts(run: Run, page: int) -> Ints:
    return run.page[page].counts & ~run.page[page].slotted_mask


@jit_inline
def _has_unslotted_words(run: Run) -> bool:
    counts = broadcast(0)
    for page in range(run.page_count):
        counts |= _get_unslotted_counts(run, page)
    return any_in_block(any_of(counts != 0))


@jit_inline
def _allocate_missing_slots(run: Run) -> None:
    while _has_unslotted_words(run):
        word = broadcast(NONE)
        for page in range(run.page_count):
            counts = _get_unslotted_counts(run, page)
            if any_of(counts != 0):
                bit_offset = 32 * page + count_bits(~counts & counts - 1)
                word = where(counts != 0, bit_offset >> run.count_shift, word)
        word = max_over_run(run, word)
        allocate_slot(run, word)
        for page in range(run.page_count):
            run.page[page].slotted_mask |= encode_word(run, word, page) * _get_count_mask(run)


@jit_noinline
def _add_heard_words(run: Run) -> None:
    edit_slots(run, _allocate_missing_slots)


@jit_inline
def _extract_count(run: Run, word: Ints) -> Ints:
    bit_offset, counts = word << run.count_shift, run.page[0].counts
    if run.agents_across_lanes and not is_transposed(run) and run.page_count > 2:
        page = to_index(extract_lane(bit_offset, 0)) >> 5  # all lanes have the same word
        counts = run.page[min(page, run.page_count - 1)].counts
    else:
        for page in range(1, run.page_count):
            counts = where(bit_offset >= 32 * page, run.page[page].counts, counts)
    return where(word == EMPTY_SLOT, 0, counts >> (bit_offset & 31) & _get_count_mask(run))


@jit_inline
def unpack_word_counts(run: Run) -> None:
    """Give each heard word a slot, and set each slot's `count` and the run's `utterance_count`."""
    if _has_unslotted_words(run):
        _add_heard_words(run)
    run.utterance_count = 0
    for row in range(get_statistics_row_count(run)):
        run.slot[row].count = _extract_count(run, get_row_words(run, row))
        run.utterance_count += run.slot[row].count
    if is_transposed(run):
        run.utterance_count = reduce_sum(run.utterance_count)
