"""Choosing a word: known words by their weight, or a random one with the weight `invention`.

The rule `choose_word` then decides what is said. By default (default_rules.py), it is that word.
"""

from collections.abc import Iterable

from fastlex.kernels import rng
from fastlex.kernels.model.channel import transmit_word
from fastlex.kernels.model.strength import mix_scores
from fastlex.kernels.simd import (
    Floats,
    Ints,
    Mask,
    broadcast,
    jit_inline,
    maximum,
    reduce_max,
    where,
)
from fastlex.kernels.structures import rule_calls as rules
from fastlex.kernels.structures.associations import (
    KnownWord,
    find_word_by_weight,
    find_word_scores,
    has_scale,
    uses_success,
    visit_known_words,
)
from fastlex.kernels.structures.boxes import fold_situations, get_situation_meaning
from fastlex.kernels.structures.lane_mapping import is_active
from fastlex.kernels.structures.layout import NONE, Record, Run
from fastlex.kernels.structures.moving_average import get_average
from fastlex.kernels.structures.speech_values import get_speech_values
from fastlex.kernels.structures.word_slots import get_word_slots

type JointSums = tuple[Record, Floats, Floats]  # a word's slot, and two sums over situations
_mix_scores = jit_inline(mix_scores)


@jit_inline
def get_strength(run: Run, agent: Record, use: Floats, success: Floats) -> Floats:
    weight = agent.use_weight
    return _mix_scores(use, success, weight) if uses_success(run) else weight * use


@jit_inline
def get_joint_probability(run: Run, agent: Record, situation: Record, slot: Record) -> Floats:
    """Return P(situation) * P(word | situation), with strength as the second factor."""
    association = run.association[agent, situation, slot]
    return get_average(situation, agent) * get_strength(
        run, agent, association.use, association.success
    )


@jit_inline
def _add_joint(run: Run, agent: Record, situation: Record, sums: JointSums) -> JointSums:
    slot, perceived, total = sums
    joint = get_joint_probability(run, agent, situation, slot)
    return (
        slot,
        where(agent.perceived_situation == situation.index, joint, perceived),
        total + joint,
    )


@jit_inline
def _sum_joints(run: Run, agent: Record, slot: Record) -> tuple[Floats, Floats]:
    """Return P(perceived situation, word), and its sum over all situations."""
    sums = slot, broadcast(0.0), broadcast(0.0)
    return fold_situations(run, agent, _add_joint, sums)[1:]


@jit_inline
def _get_word_posterior(run: Run, agent: Record, slot: Record) -> Floats:
    """Return P(perceived situation | word). LLVM removes this unless `word_weight` uses it."""
    perceived, total = _sum_joints(run, agent, slot)
    return where(total > 0.0, perceived / total, 0.0)


@jit_inline
def _get_scale(run: Run, agent: Record, max_strength: Floats) -> tuple[Floats, Floats]:
    """Return the divisor of strengths that keeps high powers from underflowing, and `invention`.

    `invention` is divided by the same power, so that its probability is unchanged.
    """
    scale, invention = broadcast(1.0), agent.invention
    if has_scale(run) and reduce_max(agent.sharpness) > 2:
        scale = where((agent.sharpness > 2) & (max_strength > 0.0), max_strength, 1.0)
        for factor in range(reduce_max(agent.sharpness)):
            invention = where(agent.sharpness > factor, invention / scale, invention)
    return scale, invention


@jit_inline
def weigh_words(
    run: Run, agent: Record, words: Iterable[KnownWord], max_strength: Floats, speaks: Mask
) -> tuple[Floats, Floats]:
    """Return the total weight of the known words, and the weight of inventing one."""
    total_weight, (scale, invention) = broadcast(0.0), _get_scale(run, agent, max_strength)
    for word in words:
        posterior = _get_word_posterior(run, agent, word.slot)
        scores = word.strength, word.use, word.success
        inputs = (*scores, posterior, scale, max_strength, word.slot.word)
        is_known = where(speaks, word.use + word.success, 0.0) > 0.0
        word.slot.preceding_weight = total_weight
        total_weight += rules.word_weight(run, agent, is_known, inputs)
    return total_weight, invention


@jit_inline
def _find_other_word(run: Run, agent: Record) -> Ints:
    """Return the most probable word outside the perceived situation, or NONE."""
    word, max_probability = broadcast(NONE), broadcast(0.0)
    for slot in get_word_slots(run):
        perceived, total = _sum_joints(run, agent, slot)
        word = where(total - perceived > max_probability, slot.word, word)
        max_probability = maximum(total - perceived, max_probability)
    return word


@jit_inline
def _choose_word(run: Run, agent: Record, word: Ints, speaks: Mask) -> Ints:
    """Return the word to say instead of `word`, or NONE. LLVM removes the unused inputs."""
    meaning = get_situation_meaning(run, agent, agent.perceived_situation)
    use, success = find_word_scores(run, agent, word)
    strength = get_strength(run, agent, use, success)
    chance = rng.sample_uniform(rng.hash_random_bits(run, agent.rng_key, rng.WORD_CHOICE))
    inputs = word, meaning, _find_other_word(run, agent), strength, use, success, chance
    return rules.choose_word(run, agent, speaks, (*inputs, *get_speech_values(run, agent)))


@jit_inline
def may_speak(agent: Record, step: int) -> Mask:
    is_old_enough = step - agent.birth_step >= agent.silent_steps
    return is_old_enough & (agent.communication != 0)


@jit_inline
def speak(run: Run, agent: Record, step: int) -> None:
    speaks = may_speak(agent, step) & is_active(run, agent)
    total_weight, invention = visit_known_words(run, agent, get_strength, weigh_words, speaks)
    chance = rng.sample_uniform(rng.hash_random_bits(run, agent.rng_key, rng.SPEECH))
    threshold = chance * (total_weight + invention)
    random_word = rng.sample_int(rng.hash_random_bits(run, agent.rng_key, rng.INVENTION), run.words)
    word = where(threshold < total_weight, find_word_by_weight(run, threshold), random_word)
    transmit_word(run, agent, _choose_word(run, agent, word, speaks))
