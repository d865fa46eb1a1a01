"""Learning the associations between situations and words. default_rules.py has the formulas.

An association has two scores. Use estimates how often the word is heard in the situation, and
success how often acting on the word there was right. With `single_strength`, there is only use.
"""

from fastlex.kernels.simd import Floats, Ints, Mask, jit_inline, to_float32, where
from fastlex.kernels.structures import rule_calls as rules
from fastlex.kernels.structures.association_updates import (
    Word,
    update_heard_words,
    update_learning_situations,
)
from fastlex.kernels.structures.heard_words import HeardWord
from fastlex.kernels.structures.lane_mapping import Agents
from fastlex.kernels.structures.layout import NONE, Record, Run
from fastlex.kernels.structures.moving_average import flush_signed_to_zero, lerp
from fastlex.kernels.structures.speech_values import SpeechValues, update_speech_values


@jit_inline
def _update_use(
    run: Run, agent: Record, word_id: Ints, word: HeardWord, scores: tuple[Floats, ...], mask: Mask
) -> tuple[Floats, Mask]:
    """Return the new use, and whether the word is forgotten: unheard, and under `forget_below`."""
    use, success = scores
    was_said = word_id == agent.spoken_word
    inputs = use, word.is_heard, word.share, was_said, agent.reward, word_id
    use = rules.new_use(run, agent, mask & (word.is_heard | (use + success > 0.0)), inputs)
    return use, ~word.is_heard & (use < agent.forget_below)


@jit_inline
def learn_from_use(run: Run, agents: Agents) -> None:
    """Associate the heard words with the perceived situation, and weaken its other words."""
    update_learning_situations(run, agents, _update_use)


@jit_inline
def _update_score(
    run: Run, agent: Record, score: Floats, flags: tuple[Mask, ...], word: Word, mask: Mask
) -> Floats:
    (is_guessed, was_right, is_deciding), (word_id, count) = flags, word
    word_count, utterance_count = to_float32(count), to_float32(run.utterance_count)
    counts = word_count / utterance_count, word_count, utterance_count
    inputs = (score, is_guessed, was_right, is_deciding, *counts, agent.reward, word_id)
    return rules.new_score(run, agent, mask, inputs)


@jit_inline
def _update_speech_values(agent: Record, values: SpeechValues) -> SpeechValues:
    """Move the value of what the agent did, speaking or staying silent, toward its reward."""
    spoke, (speech, silence) = agent.spoken_word != NONE, values
    value = lerp(where(spoke, speech, silence), agent.reward, agent.value_rate)
    value = flush_signed_to_zero(value)
    return where(spoke, (value, silence), (speech, value))


@jit_inline
def learn_from_feedback(run: Run, agent: Record) -> None:
    """If the agent trusted the words, reinforce or weaken them by whether its guess was right."""
    update_heard_words(run, agent, _update_score)
    update_speech_values(run, agent, _update_speech_values)
