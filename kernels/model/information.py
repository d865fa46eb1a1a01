"""The measures `mutual_information` and `words_in_use`, from counts of (true meaning, word said).

`block` is the vector view of several runs, and `run` the scalar view of one lane.
"""

from fastlex.kernels.simd import jit_inline, jit_noinline
from fastlex.kernels.structures.lane_mapping import add_to_element, get_agents, get_lanes, get_runs
from fastlex.kernels.structures.layout import NONE, Run
from fastlex.kernels.structures.series import (
    get_utterance_offset,
    needs_utterance_counts,
    record_value,
)
from fastlex.kernels.worlds import calls as world

LN_2 = 0.6931471805599453


@jit_noinline
def _add_utterances(block: Run) -> None:
    for run in get_lanes(block):
        counts, meaning = run.utterance_counts, run.true_meaning
        for agent in get_agents(run):
            word, subset_index = agent.spoken_word, agent.subset_index
            if word != NONE:
                add_to_element(counts, get_utterance_offset(run, 0, meaning, word), 1)
                if subset_index:
                    add_to_element(
                        counts, get_utterance_offset(run, subset_index, meaning, word), 1
                    )


@jit_inline
def count_utterances(block: Run) -> None:
    block.true_meaning = world.get_meaning(block)  # it is checked even if no measure needs it
    if needs_utterance_counts(block):
        _add_utterances(block)


@jit_noinline
def _compute_n_log_n(count: int) -> float:
    """In base 2, by a series, because C libraries' logarithms differ in the last bit."""
    if count == 0:
        return 0.0
    mantissa, exponent = float(count), 0
    while mantissa > 1.5:
        mantissa, exponent = mantissa / 2, exponent + 1
    z, series = (mantissa - 1) / (mantissa + 1), 0.0
    for odd in range(23, 0, -2):
        series = series * (z * z) + 1 / odd
    return count * (exponent + 2 * z * series / LN_2)


@jit_inline
def _consume_counts(run: Run) -> tuple[float, float]:
    """Return the mutual information and the number of distinct words, and reset the counts."""
    counts, information, total, distinct_count = run.utterance_counts, 0.0, 0, 0.0
    for word in range(run.words):
        word_total = 0
        for meaning in range(run.meaning_count):
            word_total += counts[get_utterance_offset(run, run.subset_index, meaning, word)]
        information -= _compute_n_log_n(word_total)
        total, distinct_count = total + word_total, distinct_count + (word_total > 0)
    for meaning in range(run.meaning_count):
        meaning_total = 0
        for word in range(run.words):
            offset = get_utterance_offset(run, run.subset_index, meaning, word)
            information += _compute_n_log_n(counts[offset])
            meaning_total += counts[offset]
            counts[offset] = 0
        information -= _compute_n_log_n(meaning_total)
    information += _compute_n_log_n(total)
    return max(0.0, information / max(total, 1)), distinct_count


@jit_inline
def record_information(block: Run, bin_index: int) -> None:
    if needs_utterance_counts(block):
        for run in get_runs(block):
            information, distinct_count = _consume_counts(run)
            record_value(run, run.mutual_information_column, bin_index, information)
            record_value(run, run.words_in_use_column, bin_index, distinct_count)
