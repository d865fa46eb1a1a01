"""Guessing the situation from the heard words, by Bayes' rule.

    P(situation | word) = P(word | situation) * P(situation) / P(word)

P(word | situation) is the strength of their association, and the other two are frequencies. The
guess is the situation of the (situation, heard word) pair with the highest posterior. That
posterior is the agent's belief, and that word the deciding word.
"""

from fastlex.kernels import rng
from fastlex.kernels.simd import (
    Floats,
    Ints,
    any_of,
    jit_inline,
    mask_to_float,
    mask_to_int,
    maximum,
    to_float32,
    where,
)
from fastlex.kernels.structures import rule_calls as rules
from fastlex.kernels.structures.associations import find_best_guess, uses_success
from fastlex.kernels.structures.boxes import get_matching_share
from fastlex.kernels.structures.frames import trace_guess
from fastlex.kernels.structures.heard_words import (
    HeardWord,
    get_word_statistics,
    set_word_statistics,
)
from fastlex.kernels.structures.hearing import visit_listener
from fastlex.kernels.structures.lane_mapping import Agents, is_active
from fastlex.kernels.structures.layout import NONE, Record, Run
from fastlex.kernels.structures.moving_average import (
    add_sample,
    get_average,
    get_averaging_rate,
    start_sample,
)


@jit_inline
def _update_listener(run: Run, agent: Record, listener: Record) -> None:
    """A listener holds the word frequencies of one agent, or of all if they hear the same words."""
    hears = run.utterance_count > 0
    listener.update_count += mask_to_int(hears)
    rate = where(hears, get_averaging_rate(agent.word_rate, listener.update_count), 0.0)
    start_sample(listener, rate)
    for word, frequency in get_word_statistics(run, listener):
        is_heard = word.count > 0
        share = to_float32(word.count) / to_float32(maximum(run.utterance_count, 1))
        add_sample(frequency, where(agent.count_words != 0, share, mask_to_float(is_heard)), rate)
        inverse = where(is_heard, 1.0 / get_average(frequency, listener), 0.0)
        set_word_statistics(run, word, share, inverse)


@jit_inline
def update_word_frequencies(run: Run, hearers: Agents) -> None:
    """Update P(word) if any word is heard."""
    visit_listener(run, hearers, _update_listener)


@jit_inline
def get_evidence(run: Run, agent: Record, association: Record, word: HeardWord) -> Floats:
    """Return P(word | situation) / P(word), or 0 if the word is not heard."""
    # This is `get_strength(...) / P(word)`. The factors in parentheses serve all situations.
    evidence = association.use * (agent.use_weight * word.inverse_frequency)
    if uses_success(run):
        evidence += association.success * ((1.0 - agent.use_weight) * word.inverse_frequency)
    return evidence


@jit_inline
def get_posterior(run: Run, agent: Record, situation: Record, evidence: Floats) -> Floats:
    """Return P(situation | word), which is P(situation) times the word's `evidence`.

    With `sensor_prior`, P(situation) is weighted by the share of sensors that match it.
    """
    prior = get_average(situation, agent)
    if any_of(agent.sensor_prior != 0):
        prior *= where(
            agent.sensor_prior != 0, get_matching_share(run, situation, agent.sensors), 1.0
        )
    return prior * evidence


@jit_inline
def interpret_words(run: Run, agent: Record) -> None:
    """Guess the situation, and decide whether to trust the guess instead of the sensors.

    The rule `trusts` decides. By default (default_rules.py), `belief` is the probability of trust.
    """
    belief, agent.guessed_situation = find_best_guess(run, agent, get_evidence, get_posterior)
    chance = rng.sample_uniform(rng.hash_random_bits(run, agent.rng_key, rng.TRUST))
    agrees = agent.guessed_situation == agent.perceived_situation
    trusts = rules.trusts(run, agent, belief > 0.0, (belief, chance, agrees)) != 0.0
    agent.trusts = mask_to_int(trusts)
    # The 1998 model learns use whenever it hears a word; the 1999 model only if it does not trust.
    hears = (run.utterance_count > 0) & is_active(run, agent)
    learns = hears & ((agent.single_strength != 0) | ~trusts)
    agent.learning_situation = where(learns, agent.perceived_situation, NONE)
    trace_guess(run, agent, belief)


@jit_inline
def get_assumed_situation(agent: Record) -> Ints:
    return where(agent.trusts != 0, agent.guessed_situation, agent.perceived_situation)
