"""Slots for the words that are in use in a run.

Few words survive, so loops go over slots instead of all words. A word without a slot has zero use
and success everywhere, and slots are sorted by word, so results equal those of a dense table. The
slot with the index `max_word_count` always stays blank.
"""

from collections.abc import Iterable

from fastlex.kernels.simd import (
    LANE_COUNT,
    Ints,
    Mask,
    any_of,
    broadcast,
    jit_inline,
    jit_noinline,
    map_range,
    mask_to_int,
    maximum,
    reduce_max,
    reduce_min,
    to_index,
    where,
)
from fastlex.kernels.structures.lane_mapping import (
    any_in_run,
    get_agents,
    max_in_block,
    select_records,
)
from fastlex.kernels.structures.layout import EMPTY_SLOT, NONE, Record, Run
from fastlex.kernels.structures.moving_average import flush_to_zero, fold_average


@jit_inline
def _get_slot(run: Run, index: int) -> Record:
    return run.slot[index]


@jit_inline
def count_visited_slots(run: Run) -> int:
    """A GPU always visits some slots, blank or not, since it can overlap those without branches."""
    count = to_index(run.max_slot_count)
    return max(count, run.min_visited_slot_count) if LANE_COUNT == 1 else count


@jit_inline
def get_word_slots(run: Run) -> Iterable[Record]:
    """Return a record for each word that some agent may know. Its `word` may be EMPTY_SLOT."""
    return map_range(_get_slot, (run,), 0, count_visited_slots(run))


@jit_inline
def broadcast_slot_index(run: Run, index: int) -> Ints:
    """On a CPU, a load is faster than a broadcast."""
    return broadcast(index) if LANE_COUNT == 1 else run.slot[index].indices


@jit_inline
def get_lane_word_slots(run: Run) -> Iterable[Record]:
    """Return the slots in use in `run`, which is a scalar view of one lane."""
    return map_range(_get_slot, (run,), 0, run.slot_count)


@jit_inline
def _count_listeners(run: Run) -> int:
    return run.agent_row_count if run.per_agent_word_frequencies else 1


@jit_inline
def clear_word_frequencies(run: Run, agent: Record) -> None:
    """Reset a newborn's word frequencies. Shared ones imply `turnover == 0`, so are still 0."""
    if run.per_agent_word_frequencies:
        run.listener[agent].update_count, run.listener[agent].decay = 0, 0.0
        for index in range(run.max_word_count):
            average = run.slot_frequency[agent, index]
            run.word_frequency[agent, index].base = average.base = average.delta = 0.0


@jit_noinline
def _copy_slot(run: Run, source: int, target: int, mask: Mask) -> None:
    run.slot[target].word = where(mask, run.slot[source].word, run.slot[target].word)
    for listener in range(_count_listeners(run)):
        old, new = run.slot_frequency[listener, source], run.slot_frequency[listener, target]
        new.base, new.delta = where(mask, (old.base, old.delta), (new.base, new.delta))
    for agent in get_agents(run):
        for index in range(agent.max_situation_count):
            old, new = run.association[agent, index, source], run.association[agent, index, target]
            new.use = where(mask, old.use, new.use)
            if run.has_success_scores:
                new.success = where(mask, old.success, new.success)


@jit_inline
def _init_slot(run: Run, slot: int, word: Ints, mask: Mask) -> None:
    _copy_slot(run, run.max_word_count, slot, mask)
    run.slot[slot].word = where(mask, word, run.slot[slot].word)
    for listener in range(_count_listeners(run)):
        stored = select_records(run.word_frequency[listener, 0], maximum(word, 0))
        average = run.slot_frequency[listener, slot]
        average.base = where(mask, stored.base, average.base)


@jit_noinline
def allocate_slot(run: Run, word: Ints) -> None:
    """Insert each lane's `word` unless it is NONE. All lanes shift their slots in one pass."""
    insert_index, is_new = broadcast(0), word != NONE
    for slot in get_word_slots(run):
        insert_index += mask_to_int(slot.word < word)
    run.slot_count += mask_to_int(is_new)
    run.max_slot_count = max_in_block(run, run.slot_count)
    insert_index = where(is_new, insert_index, EMPTY_SLOT)
    last_index = reduce_max(where(is_new, run.slot_count, 0)) - 1
    for index in range(last_index, reduce_min(insert_index) - 1, -1):
        if any_of(insert_index < index):
            _copy_slot(run, index - 1, index, insert_index < index)
        if any_of(insert_index == index):
            _init_slot(run, index, word, insert_index == index)


@jit_inline
def _fold_word_frequencies(run: Run, listener: Record) -> None:
    max_unslotted_count = run.max_word_count - reduce_min(run.slot_count)
    for word in range(run.max_word_count):
        delta, stored = broadcast(0.0), run.word_frequency[listener, word]
        for slot in range(max(word - max_unslotted_count, 0), min(run.max_slot_count, word + 1)):
            is_its_slot = run.slot[slot].word == word
            delta = where(is_its_slot, run.slot_frequency[listener, slot].delta, delta)
        stored.base = fold_average(stored.base, delta, listener.decay)
    for slot in range(run.max_slot_count):
        average = run.slot_frequency[listener, slot]
        average.base, average.delta = fold_average(average.base, average.delta, listener.decay), 0.0
    listener.decay = 0.0


@jit_inline
def _flush_scores(run: Run, slot: Record) -> Mask:
    """Set the word's negligible scores to 0, and return whether any agent still knows it."""
    total = broadcast(0.0)
    for agent in get_agents(run):
        for index in range(agent.max_situation_count):
            scores = run.association[agent, index, slot]
            scores.use, scores.success = flush_to_zero(scores.use), flush_to_zero(scores.success)
            total += scores.use + scores.success
    return any_in_run(run, total > 0.0)


@jit_inline
def _shift_slots(run: Run, max_distance: int) -> None:
    """Move each slot down by its `shift_distance`, one binary digit per pass, so none collide."""
    stride = 1
    while stride <= max_distance:
        for index in range(stride, run.max_slot_count):
            source, target = run.compaction[index], run.compaction[index - stride]
            moves = source.shift_distance & stride != 0
            if any_of(moves):
                _copy_slot(run, index, index - stride, moves)
                target.shift_distance = where(moves, source.shift_distance, target.shift_distance)
                source.shift_distance = where(moves, 0, source.shift_distance)
        stride *= 2


@jit_inline
def _free_slots(run: Run, spare_count: Ints) -> None:
    """Free the slots of unknown words, except the first `spare_count` of each lane."""
    freed_count = broadcast(0)
    for slot in get_word_slots(run):
        entry, is_used = run.compaction[slot], slot.word != EMPTY_SLOT
        is_unknown = is_used & (entry.is_known == 0)
        spare_count -= mask_to_int(is_unknown)
        is_freed = is_unknown & (spare_count < 0)
        entry.shift_distance = where(is_used & ~is_freed, freed_count, 0)
        freed_count += mask_to_int(is_freed)
    _shift_slots(run, reduce_max(freed_count))
    run.slot_count -= freed_count
    first_index = reduce_min(where(freed_count > 0, run.slot_count, EMPTY_SLOT))
    for index in range(first_index, run.max_slot_count):
        _copy_slot(run, run.max_word_count, index, run.slot_count <= index)
    run.max_slot_count = max_in_block(run, run.slot_count)


@jit_inline
def compact_slots(run: Run) -> None:
    """Fold the word frequencies, flush negligible scores, and free slots that are not needed."""
    known_count, heard_count = broadcast(0), broadcast(0)
    for slot in get_word_slots(run):
        run.compaction[slot].is_known = mask_to_int(_flush_scores(run, slot))
        known_count += run.compaction[slot].is_known
        heard_count += mask_to_int(run.slot_frequency[0, slot].delta > 0.0)
    for index in range(_count_listeners(run)):
        _fold_word_frequencies(run, run.listener[index])
    # Keep the slots of unknown words if more than half of those were heard since the last call;
    # freeing them would cause repeated reallocation.
    keeps_all = 2 * (heard_count - known_count) > run.words - known_count
    run.target_slot_count = where(keeps_all, run.slot_count + 1, known_count)
    # Loops run to the largest lane's count anyway, so smaller lanes keep spare slots for free.
    _free_slots(run, max_in_block(run, run.target_slot_count) - 1 - known_count)
