"""Writing the associations: a situation's row when use is learnt, a word's column on feedback.

Only rows and columns that some lane needs are visited. Where nearly all are needed, each lane's
entry is selected first, so that the update function runs once per word or situation.
"""

from fastlex.kernels.simd import (
    LANE_COUNT,
    Floats,
    Function,
    Ints,
    Mask,
    any_of,
    broadcast,
    find_lowest_bit,
    jit_inline,
    optimization_barrier,
    reduce_or,
    shift_left_or_zero,
    to_index,
    where,
)
from fastlex.kernels.structures.associations import make_tile_array, select_scores
from fastlex.kernels.structures.heard_words import get_heard_slots, get_heard_word
from fastlex.kernels.structures.lane_mapping import Agents, extract_scalar
from fastlex.kernels.structures.layout import AGENT_TILE, NONE, SITUATION_TILE, Record, Run
from fastlex.kernels.structures.word_slots import broadcast_slot_index, get_word_slots

type Word = tuple[Ints, Ints]  # a heard word, and its count

ROWS_PER_MASK = 31 // AGENT_TILE  # situations per agent that fit in one int32 bit mask


@jit_inline
def _update_rows(run: Run, agent: Record, first: int, count: int, update: Function) -> None:
    """Update use in the `count` situations from index `first`. `count` is a power of two."""
    situation = agent.learning_situation
    is_learning = (situation - first) & -count == 0
    for slot in get_word_slots(run):
        word = get_heard_word(run, slot.index)
        scores = select_scores(run, agent, (first, 1, count), situation, slot)
        use, is_forgotten = update(run, agent, slot.word, word, scores, is_learning)
        for row in range(first, first + count):
            association = run.association[agent, row, slot]
            is_selected = optimization_barrier(situation == row)
            association.use = where(is_selected, where(is_forgotten, 0.0, use), association.use)
            if run.has_success_scores:
                association.success = where(is_selected & is_forgotten, 0.0, association.success)


@jit_inline
def _get_row_mask(agents: Agents, first: int) -> int:
    """Return ROWS_PER_MASK bits per agent for the rows from `first`, last agent lowest."""
    bits = broadcast(0)
    for agent in agents:
        agent_bits = shift_left_or_zero(1, agent.learning_situation - first)
        bits = bits << ROWS_PER_MASK | agent_bits & (1 << ROWS_PER_MASK) - 1
    return to_index(reduce_or(bits))


@jit_inline
def update_learning_situations(run: Run, agents: Agents, update: Function) -> None:
    """Update each known or heard word in each agent's `learning_situation`, unless that is NONE.

    `update(run, agent, word_id, heard_word, (use, success), mask)` returns the new use, and whether
    to remove the association. One loop serves the whole tile, so its exit is mispredicted once.
    """
    if LANE_COUNT == 1:
        for agent in agents:
            if any_of(agent.learning_situation != NONE):
                _update_rows(run, agent, extract_scalar(agent.learning_situation), 1, update)
        return
    row_count, first = 0, 0
    for agent in agents:
        row_count = max(row_count, agent.max_situation_count)
        if not run.has_success_scores and not run.agents_across_lanes:
            _update_rows(run, agent, 0, SITUATION_TILE, update)  # nearly all rows are needed
            first = SITUATION_TILE
    while first < row_count:
        row_mask = _get_row_mask(agents, first)
        while row_mask:
            agent_offset, row = divmod(find_lowest_bit(row_mask), ROWS_PER_MASK)
            _update_rows(run, run.agent[agents.stop - 1 - agent_offset], first + row, 1, update)
            row_mask &= row_mask - 1
        first += ROWS_PER_MASK


@jit_inline
def _get_feedback_score(run: Run, agent: Record, association: Record) -> Floats:
    if not run.has_success_scores:
        return association.use
    return where(agent.single_strength != 0, association.use, association.success)


@jit_inline
def _set_feedback_score(
    run: Run, agent: Record, association: Record, mask: Mask, score: Floats
) -> None:
    is_use = agent.single_strength != 0
    if any_of(is_use):
        association.use = where(mask & is_use, score, association.use)
    if run.has_success_scores:
        association.success = where(mask & ~is_use, score, association.success)


@jit_inline
def _compute_score(
    run: Run, agent: Record, row: int, inputs: tuple[Floats, Word, Mask, Mask], update: Function
) -> Floats:
    """Keep the score at 0 in lanes whose agent has no situation in `row`."""
    score, word, is_deciding, mask = inputs
    is_guessed, exists = agent.guessed_situation == row, agent.situation_count > row
    flags = (
        optimization_barrier(is_guessed),
        optimization_barrier(agent.was_right != 0),
        is_deciding,
    )
    score = update(run, agent, score, flags, word, mask & exists)
    return score if run.keeps_zero_score else where(exists, score, 0.0)


@jit_inline
def _update_entry(
    run: Run, agent: Record, row: int, slot: int, deciding_slot: Ints, update: Function
) -> None:
    word, association = get_heard_word(run, slot), run.association[agent, row, slot]
    mask, is_deciding = deciding_slot == broadcast_slot_index(run, slot), broadcast(True)
    if run.updates_all_heard_words:
        mask, is_deciding = (agent.trusts != 0) & word.is_heard, mask
    score = _get_feedback_score(run, agent, association)
    inputs = score, (run.slot[slot].word, word.count), is_deciding, mask
    _set_feedback_score(
        run, agent, association, mask, _compute_score(run, agent, row, inputs, update)
    )


@jit_inline
def _update_column(
    run: Run, agent: Record, slot: int, deciding_slot: Ints, update: Function
) -> None:
    for row in range(SITUATION_TILE):
        _update_entry(run, agent, row, slot, deciding_slot, update)
    for row in range(SITUATION_TILE, agent.max_situation_count):
        _update_entry(run, agent, row, slot, deciding_slot, update)


@jit_inline
def _update_deciding_entries(
    run: Run, agent: Record, first: int, count: int, deciding_slot: Ints, update: Function
) -> None:
    scores, word = make_tile_array(0.0), (broadcast(0), broadcast(0))
    for slot in get_heard_slots(run):
        is_deciding = broadcast_slot_index(run, slot) == deciding_slot
        word = where(is_deciding, (run.slot[slot].word, get_heard_word(run, slot).count), word)
        for row in range(count):
            score = _get_feedback_score(run, agent, run.association[agent, first + row, slot])
            scores[row] = where(is_deciding, score, scores[row])
    for row in range(count):
        inputs = scores[row], word, broadcast(True), deciding_slot != NONE
        scores[row] = _compute_score(run, agent, first + row, inputs, update)
    for slot in get_heard_slots(run):
        is_deciding = broadcast_slot_index(run, slot) == deciding_slot
        for row in range(count):
            association = run.association[agent, first + row, slot]
            _set_feedback_score(run, agent, association, is_deciding, scores[row])


@jit_inline
def _update_heard_entries(
    run: Run, agent: Record, first: int, count: int, deciding_slot: Ints, update: Function
) -> None:
    if run.updates_all_heard_words or run.has_cheap_score_update:
        for slot in get_heard_slots(run):
            for row in range(count):
                _update_entry(run, agent, first + row, slot, deciding_slot, update)
    else:
        _update_deciding_entries(run, agent, first, count, deciding_slot, update)


@jit_inline
def update_heard_words(run: Run, agent: Record, update: Function) -> None:
    """If the agent trusts, update the feedback score of each heard word in every situation.

    That score is use with `single_strength`, and success otherwise. `update(run, agent, score,
    (is_guessed, was_right, is_deciding), (word, count), mask)` returns its new value. If the rule
    leaves words other than the deciding one unchanged, those are skipped.
    """
    if not any_of(agent.trusts != 0):
        return
    deciding_slot = where(agent.trusts != 0, agent.deciding_slot, NONE)
    if LANE_COUNT == 1 and not run.updates_all_heard_words:
        _update_column(run, agent, extract_scalar(deciding_slot), deciding_slot, update)
    elif run.agents_across_lanes and not run.updates_all_heard_words:
        for first in range(0, run.max_word_count, 32):  # one run's agents decide by few words
            slot_mask = reduce_or(shift_left_or_zero(1, deciding_slot - first)) & 0xFFFFFFFF
            while slot_mask:
                slot = first + find_lowest_bit(slot_mask)
                _update_column(run, agent, slot, deciding_slot, update)
                slot_mask &= slot_mask - 1
    else:
        _update_heard_entries(run, agent, 0, SITUATION_TILE, deciding_slot, update)
        for row in range(SITUATION_TILE, agent.max_situation_count):
            _update_heard_entries(run, agent, row, 1, deciding_slot, update)
