"""Reading the associations between situations and words: for speaking, and for guessing.

Each lane needs the row of its own situation, so a vector selects among several rows with masks.
A `Rows` tuple names the candidates as (first, stride, count); loops over a constant count unroll.

The table is dense by slot. Sparse lists need a search per heard word, which costs 10 to 40% unless
invention is frequent, and a bit mask of nonzero scores costs 20 to 30% in scattered accesses.
"""

from typing import Any, NamedTuple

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
    maximum,
    optimization_barrier,
    reduce_max,
    reduce_min,
    to_index,
    where,
)
from fastlex.kernels.simd.functions import define_register_array
from fastlex.kernels.structures.heard_words import get_heard_slots, get_heard_word
from fastlex.kernels.structures.lane_mapping import extract_scalar
from fastlex.kernels.structures.layout import NONE, SITUATION_TILE, Record, Run
from fastlex.kernels.structures.word_slots import (
    broadcast_slot_index,
    count_visited_slots,
    get_word_slots,
)

type Rows = tuple[int, int, int]
type Guess = tuple[Floats, Ints, Ints]  # posterior, situation index, slot index

make_tile_array = define_register_array(SITUATION_TILE)


class KnownWord(NamedTuple):
    """A word's association with one situation. The scores are 0 in lanes that do not know it."""

    slot: Record
    use: Floats
    success: Floats
    strength: Floats


@jit_inline
def select_scores(
    run: Run, agent: Record, rows: Rows, situation: Ints, slot: Record
) -> tuple[Floats, Floats]:
    """Return use and success in each lane's `situation`, or in the first of `rows` if absent."""
    first, stride, count = rows
    association = run.association[agent, first, slot]
    scores = association.use, association.success
    for position in range(1, count):
        association = run.association[agent, first + position * stride, slot]
        is_selected = optimization_barrier(situation == first + position * stride)
        scores = where(is_selected, (association.use, association.success), scores)
    return scores[0], scores[1] if run.has_success_scores else broadcast(0.0)


@jit_inline
def get_scores(run: Run, agent: Record, situation: Ints, slot: Record) -> tuple[Floats, Floats]:
    """Return a word's use and success in each lane's `situation`."""
    if LANE_COUNT == 1:
        return select_scores(run, agent, (extract_scalar(situation), 0, 1), situation, slot)
    return select_scores(run, agent, (0, 1, to_index(agent.max_situation_count)), situation, slot)


@jit_inline
def uses_success(run: Run) -> bool:
    """Return False if all agents have `single_strength`. Their success scores are 0."""
    return run.has_success_scores != 0


@jit_inline
def has_scale(run: Run) -> bool:
    """Return whether the rule `word_weight` asks for `scale`, which also scales `invention`."""
    return run.needs_scale != 0


@jit_inline
def _needs_max_strength(run: Run, agent: Record) -> bool:
    return run.needs_max_strength != 0 or (has_scale(run) and reduce_max(agent.sharpness) > 2)


@jit_inline
def _get_known_word(
    run: Run, agent: Record, rows: Rows, get_strength: Function, is_cached: bool, index: int
) -> KnownWord:
    slot = run.slot[index]
    use, success = select_scores(run, agent, rows, agent.perceived_situation, slot)
    strength = slot.strength if is_cached else get_strength(run, agent, use, success)
    return KnownWord(slot, use, success, strength)


@jit_inline
def visit_rows(
    run: Run, agent: Record, rows: Rows, get_strength: Function, visit: Function, mask: Mask
) -> Any:
    max_strength, is_cached = broadcast(0.0), _needs_max_strength(run, agent)
    if is_cached:  # the second pass then need not select the rows again
        for slot in get_word_slots(run):
            use, success = select_scores(run, agent, rows, agent.perceived_situation, slot)
            slot.strength = get_strength(run, agent, use, success)
            max_strength = maximum(max_strength, slot.strength)
    arguments = run, agent, rows, get_strength, is_cached
    words = map_range(_get_known_word, arguments, 0, count_visited_slots(run))
    return visit(run, agent, words, max_strength, mask)


@jit_inline
def visit_known_words(
    run: Run, agent: Record, get_strength: Function, visit: Function, mask: Mask
) -> Any:
    """Return `visit(run, agent, words, max_strength, mask)` for the perceived situation.

    `words` is an iterable of KnownWord in ascending order. `max_strength` is 0 if no rule needs it.
    """
    situation, row_count = agent.perceived_situation, to_index(agent.max_situation_count)
    if LANE_COUNT == 1:
        return visit_rows(run, agent, (extract_scalar(situation), 0, 1), get_strength, visit, mask)
    if run.agents_across_lanes:  # the agents of one run are mostly in one or two situations
        low, high = to_index(reduce_min(situation)), to_index(reduce_max(situation))
        if not any_of((situation != low) & (situation != high)):
            return visit_rows(run, agent, (low, high - low, 2), get_strength, visit, mask)
    if row_count > SITUATION_TILE:
        row_count = to_index(reduce_max(situation)) + 1
    if row_count <= SITUATION_TILE:
        return visit_rows(run, agent, (0, 1, SITUATION_TILE), get_strength, visit, mask)
    return visit_rows(run, agent, (0, 1, row_count), get_strength, visit, mask)


@jit_inline
def find_word_by_weight(run: Run, threshold: Floats) -> Ints:
    """Return the last word whose `preceding_weight` is at most `threshold`."""
    word = broadcast(NONE)
    for slot in get_word_slots(run):
        word = where(slot.preceding_weight <= threshold, slot.word, word)
    return word


@jit_inline
def find_word_scores(run: Run, agent: Record, word: Ints) -> tuple[Floats, Floats]:
    """Return the use and success of each lane's `word` in the perceived situation."""
    scores = broadcast(0.0), broadcast(0.0)
    for slot in get_word_slots(run):
        slot_scores = get_scores(run, agent, agent.perceived_situation, slot)
        scores = where(slot.word == word, slot_scores, scores)
    return scores


@jit_inline
def _search_rows(
    run: Run,
    agent: Record,
    rows: tuple[int, int],
    get_evidence: Function,
    get_posterior: Function,
    guess: Guess,
) -> Guess:
    (first, count), best_evidence, best_slots = rows, make_tile_array(0.0), make_tile_array(0)
    for slot in get_heard_slots(run):
        word = get_heard_word(run, slot)
        for row in range(count):
            evidence = get_evidence(run, agent, run.association[agent, first + row, slot], word)
            is_better = evidence > best_evidence[row]
            best_slots[row] = where(is_better, broadcast_slot_index(run, slot), best_slots[row])
            best_evidence[row] = maximum(evidence, best_evidence[row])
    belief, situation, deciding_slot = guess
    for row in range(count):
        posterior = get_posterior(run, agent, run.situation[agent, first + row], best_evidence[row])
        situation = where(posterior > belief, first + row, situation)
        deciding_slot = where(posterior > belief, best_slots[row], deciding_slot)
        belief = maximum(posterior, belief)
    return belief, situation, deciding_slot


@jit_inline
def find_best_guess(
    run: Run, agent: Record, get_evidence: Function, get_posterior: Function
) -> tuple[Floats, Ints]:
    """Return the highest posterior and its situation's index or NONE, and note the deciding word.

    For each situation, the deciding word is the heard one with the highest
    `get_evidence(run, agent, association, word)`. The posterior is `get_posterior(run, agent,
    situation, evidence)` of that word. Ties go to the lower word, and to the lower situation.
    """
    guess = broadcast(0.0), broadcast(NONE), broadcast(0)
    guess = _search_rows(run, agent, (0, SITUATION_TILE), get_evidence, get_posterior, guess)
    for row in range(SITUATION_TILE, agent.max_situation_count):
        guess = _search_rows(run, agent, (row, 1), get_evidence, get_posterior, guess)
    agent.deciding_slot = guess[2]
    return guess[0], guess[1]
