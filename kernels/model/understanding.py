"""The measures `understanding` and `fidelity`, after de Jong and Steels (Complex Systems 14(4)).

An entry of the matrix is the probability that a meaning, spoken by one agent, is decoded as a given
meaning by another. Speakers and decoders are summed per word, so the cost is linear in the agents.
"""

from fastlex.kernels.model.lexicon_measures import decode_word
from fastlex.kernels.model.speech import get_strength, may_speak, weigh_words
from fastlex.kernels.simd import (
    Floats,
    Ints,
    Mask,
    jit_inline,
    jit_noinline,
    maximum,
    to_int32,
    where,
)
from fastlex.kernels.structures import history
from fastlex.kernels.structures.boxes import find_situation
from fastlex.kernels.structures.lane_mapping import get_agents
from fastlex.kernels.structures.layout import Record, Run
from fastlex.kernels.structures.subsets import count_members, is_member
from fastlex.kernels.structures.word_slots import get_word_slots
from fastlex.kernels.worlds import calls as world

# The number of values of a uniform draw. Times `words`, it fits an int32 and, summed over all pairs
# of agents, an int64.
DRAW_COUNT = 2**24


@jit_inline
def _count_draws(weight: Floats, total_weight: Floats) -> Ints:
    """Return the share in units of 1 / DRAW_COUNT, or 0 if `total_weight` is 0 or infinite."""
    return to_int32(maximum(weight / total_weight, 0.0) * DRAW_COUNT)


@jit_inline
def _add_word_probabilities(run: Run, agent: Record, meaning: int, speaks: Mask) -> None:
    """Add the probabilities with which `speak` chooses each word in the perceived situation."""
    known_weight, invention = history.visit_words(run, agent, get_strength, weigh_words, speaks)
    total_weight = known_weight + invention
    stop = _count_draws(known_weight, total_weight)
    invented_count = DRAW_COUNT - stop  # each of the `words` gets an equal part
    for slot in history.get_reversed_word_slots(run):
        start = _count_draws(slot.preceding_weight, total_weight)
        probability = (stop - start) * run.words + invented_count
        history.add_speakers(run, slot, meaning, where(speaks, probability, 0))
        stop = start


@jit_inline
def _add_agent(run: Run, agent: Record, is_included: Mask, step: int) -> None:
    for slot in get_word_slots(run):
        slot.decoded_meaning = decode_word(run, agent, slot)
        history.add_decoders(run, slot, is_included)
    speaks = may_speak(agent, step) & is_included
    # A measure changes no state, and reports no failure of a rule that the run itself would not.
    perceived_situation, failed_rule_mask = agent.perceived_situation, run.failed_rule_mask
    for meaning in range(run.meaning_count):
        sensors = world.get_meaning_sensors(run, agent, step, meaning)
        agent.perceived_situation, _ = find_situation(run, agent, sensors)
        _add_word_probabilities(run, agent, meaning, speaks)
    agent.perceived_situation, run.failed_rule_mask = perceived_situation, failed_rule_mask


@jit_noinline
def record_understanding(run: Run, bin_index: int, step: int) -> None:
    """Speakers and hearers are the agents of the subset that `run` selects."""
    if history.needs_understanding(run):
        history.clear_understanding_sums(run)
        for agent in get_agents(run):
            _add_agent(run, agent, is_member(run, agent), step)
        agent_count = count_members(run)
        history.record_understanding_sums(run, bin_index, agent_count, run.words * DRAW_COUNT)
