"""Preferred words, and the measures of them. See de Jong (1998), section 4.

An agent's preferred word for a meaning is its strongest in the situation that it would be in if it
saw that meaning now. Counts are over the agents of each lane unless they say otherwise. Those over
several agents include only the subset that `run` selects.
"""

from fastlex.kernels.model.speech import get_joint_probability, get_strength
from fastlex.kernels.simd import (
    Ints,
    broadcast,
    jit_inline,
    jit_noinline,
    mask_to_int,
    maximum,
    where,
)
from fastlex.kernels.structures import frames
from fastlex.kernels.structures.associations import get_scores
from fastlex.kernels.structures.boxes import find_situation, get_situation_meaning, get_situations
from fastlex.kernels.structures.lane_mapping import get_agents, sum_over_run
from fastlex.kernels.structures.layout import NONE, Record, Run
from fastlex.kernels.structures.subsets import is_member
from fastlex.kernels.structures.word_slots import get_word_slots
from fastlex.kernels.worlds import calls as world


@jit_noinline
def update_preferred_words(run: Run, bin_index: int, step: int) -> None:
    frames.clear_frame(run, bin_index)
    for agent in get_agents(run):
        for meaning in range(run.meaning_count):
            sensors = world.get_meaning_sensors(run, agent, step, meaning)
            situation, _ = find_situation(run, agent, sensors)
            max_strength, word = broadcast(0.0), broadcast(NONE)
            for slot in get_word_slots(run):
                strength = get_strength(run, agent, *get_scores(run, agent, situation, slot))
                word = where(strength > max_strength, slot.word, word)
                max_strength = maximum(strength, max_strength)
                frames.record_frame_strength(run, bin_index, agent, meaning, slot.word, strength)
            run.preference[agent, meaning].word = word
        frames.record_frame_agent(run, bin_index, agent, world.get_position(run, agent))


@jit_inline
def count_majorities(run: Run) -> Ints:
    """For coherence: sum over meanings the agents of the whole run that prefer its modal word."""
    total = broadcast(0)
    for meaning in range(run.meaning_count):
        max_count = broadcast(0)
        for slot in get_word_slots(run):
            count = broadcast(0)
            for agent in get_agents(run):
                prefers = run.preference[agent, meaning].word == slot.word
                count += mask_to_int(prefers & is_member(run, agent))
            max_count = maximum(sum_over_run(run, count), max_count)
        total += max_count
    return total


@jit_inline
def count_distinct_pairs(run: Run, agent: Record) -> Ints:
    """For specificity: count the pairs of meanings that have two different words."""
    count = broadcast(0)
    for meaning in range(run.meaning_count):
        for other in range(meaning):
            first, second = run.preference[agent, meaning].word, run.preference[agent, other].word
            count += mask_to_int((first != second) & (first != NONE) & (second != NONE))
    return count


@jit_inline
def count_changed_words(run: Run, agent: Record) -> Ints:
    """Count the meanings whose preferred word has changed since `store_previous_words`."""
    count = broadcast(0)
    for meaning in range(run.meaning_count):
        preference = run.preference[agent, meaning]
        count += mask_to_int(preference.word != preference.previous_word)
    return count


@jit_inline
def store_previous_words(run: Run) -> None:
    for agent in get_agents(run):
        for meaning in range(run.meaning_count):
            run.preference[agent, meaning].previous_word = run.preference[agent, meaning].word


@jit_inline
def decode_word(run: Run, agent: Record, slot: Record) -> Ints:
    """Return the meaning that the agent infers from the word alone, or NONE."""
    max_joint, guess = broadcast(0.0), broadcast(NONE)
    for situation in get_situations(run, agent):
        joint = get_joint_probability(run, agent, situation, slot)
        guess = where(joint > max_joint, situation.index, guess)
        max_joint = maximum(joint, max_joint)
    return get_situation_meaning(run, agent, guess)


@jit_inline
def count_understood_words(run: Run) -> Ints:
    """For accuracy: count the (speaker, meaning, other agent) whose word is decoded correctly."""
    total = broadcast(0)
    for slot in get_word_slots(run):
        for agent in get_agents(run):
            agent.decoded_meaning = where(
                is_member(run, agent), decode_word(run, agent, slot), NONE
            )
        for meaning in range(run.meaning_count):
            speaker_count = decoder_count = broadcast(0)
            for agent in get_agents(run):
                says = is_member(run, agent) & (run.preference[agent, meaning].word == slot.word)
                decodes = agent.decoded_meaning == meaning
                speaker_count += mask_to_int(says)
                decoder_count += mask_to_int(decodes)
                total -= mask_to_int(says & decodes)
            total += speaker_count * sum_over_run(run, decoder_count)
    return total
