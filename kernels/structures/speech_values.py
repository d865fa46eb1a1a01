"""Each situation's expected reward after speaking and after silence.

They are inputs of `choose_word`, and are kept only if a user's rule reads them.
"""

from fastlex.kernels.simd import Floats, Function, broadcast, jit_inline, where
from fastlex.kernels.structures.boxes import get_situations
from fastlex.kernels.structures.layout import Record, Run

type SpeechValues = tuple[Floats, Floats]  # after speaking, and after silence


@jit_inline
def get_speech_values(run: Run, agent: Record) -> SpeechValues:
    """Return the values of the perceived situation."""
    values = broadcast(0.0), broadcast(0.0)
    if run.needs_speech_values:
        for situation in get_situations(run, agent):
            entry = run.speech_value[agent, situation]
            is_perceived = agent.perceived_situation == situation.index
            values = where(is_perceived, (entry.speech, entry.silence), values)
    return values


@jit_inline
def update_speech_values(run: Run, agent: Record, update: Function) -> None:
    """Replace the perceived situation's `values` by `update(agent, values)`."""
    if run.needs_speech_values:
        values = update(agent, get_speech_values(run, agent))
        for situation in get_situations(run, agent):
            entry = run.speech_value[agent, situation]
            is_perceived = agent.perceived_situation == situation.index
            entry.speech, entry.silence = where(is_perceived, values, (entry.speech, entry.silence))


@jit_inline
def init_speech_values(run: Run, agent: Record, situation: Record) -> None:
    """Start at the highest reward level, so that both get tried. The arguments are scalar views."""
    if run.needs_speech_values:
        entry = run.speech_value[agent, situation]
        entry.speech = entry.silence = run.reward_levels[run.level_count - 1]


@jit_inline
def copy_speech_values(run: Run, agent: Record, situation: Record, copy: Record) -> None:
    """The arguments are scalar views."""
    if run.needs_speech_values:
        old, new = run.speech_value[agent, situation], run.speech_value[agent, copy]
        new.speech, new.silence = old.speech, old.silence
