"""Output for users' measures and for traces, which the host reads between kernel calls.

A frame is the lexicon of every agent at the end of one bin. Several are buffered, so that the
kernel need not return at every bin. Element 0 of each frame array absorbs writes of unused lanes.
"""

from fastlex.kernels.simd import (
    Floats,
    Ints,
    broadcast,
    jit_inline,
    jit_noinline,
    mask_to_int,
    scatter,
    shift_left_or_zero,
    to_float32,
    where,
)
from fastlex.kernels.structures.heard_words import get_heard_word
from fastlex.kernels.structures.lane_mapping import get_runs, is_active, synchronize
from fastlex.kernels.structures.layout import Record, Run
from fastlex.kernels.structures.word_slots import get_word_slots


@jit_inline
def _get_run_offset(run: Run, bin_index: int) -> Ints:
    """Return the flat index of the run's first agent in [frame, run, agent id]."""
    return (bin_index % run.frame_count * run.padded_run_count + run.run_index) * run.agents


@jit_inline
def clear_frame(block: Run, bin_index: int) -> None:
    if block.records_frames:
        agent_size = block.meaning_count * block.max_word_count
        for run in get_runs(block):
            start = 1 + _get_run_offset(run, bin_index) * agent_size
            for offset in range(start, start + block.agents * agent_size):
                block.frame_strengths[offset] = 0.0
        synchronize()


@jit_inline
def record_frame_strength(
    run: Run, bin_index: int, agent: Record, meaning: int, word: Ints, strength: Floats
) -> None:
    if run.records_frames:
        row = (_get_run_offset(run, bin_index) + agent.id) * run.meaning_count + meaning
        offset = where(strength > 0.0, 1 + row * run.max_word_count + word, 0)
        scatter(run.frame_strengths, offset, strength)


@jit_inline
def record_frame_agent(run: Run, bin_index: int, agent: Record, position: Floats) -> None:
    if run.records_frames:
        start = 1 + (_get_run_offset(run, bin_index) + agent.id) * (run.meaning_count + 1)
        for index in range(run.meaning_count + 1):
            is_word = index < run.meaning_count
            value = to_float32(run.preference[agent, index].word) if is_word else position
            offset = where(is_active(run, agent), start + index, 0)
            scatter(run.frame_agents, offset, value)


@jit_noinline
def _trace_words(run: Run, agent: Record) -> None:
    for slot in get_word_slots(run):
        is_deciding = agent.deciding_slot == slot.index
        agent.deciding_word = where(is_deciding, slot.word, agent.deciding_word)
    for page in range((run.max_word_count + 31) // 32):
        bits = broadcast(0)
        for slot in get_word_slots(run):
            is_heard = mask_to_int(get_heard_word(run, slot.index).is_heard)
            bits |= shift_left_or_zero(is_heard, slot.word - 32 * page)
        run.traced_words[agent, page].bits = bits


@jit_inline
def trace_guess(run: Run, agent: Record, belief: Floats) -> None:
    if run.tracing:
        agent.belief = belief
        _trace_words(run, agent)


@jit_inline
def trace_action(run: Run, agent: Record, actions: tuple[Ints, Ints, Ints]) -> None:
    if run.tracing:
        agent.action0, agent.action1, agent.action2 = actions
