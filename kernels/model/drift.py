"""The measure `word_drift`: how far the preferred words have moved from those at `drift_step`."""

from fastlex.kernels.simd import broadcast, jit_noinline, mask_to_int, where
from fastlex.kernels.structures.lane_mapping import get_agents, sum_over_run
from fastlex.kernels.structures.layout import NONE, Run
from fastlex.kernels.structures.series import record_ratio
from fastlex.kernels.structures.subsets import is_member


@jit_noinline
def record_drift(run: Run, bin_index: int, step: int) -> None:
    """Among the (agent, meaning) that have a word now and had one then, record the changed share.

    The reference is the first bin's end at or after `drift_step`. Earlier bins get NaN.
    Its words are stored for all agents, because any may join the subset of `run` later.
    """
    if run.word_drift_column == NONE:
        return
    reference_step = where(run.drift_step == 0, (run.steps + 1) // 2, run.drift_step)
    is_reference_bin = (reference_step > bin_index * run.bin) & (reference_step <= step + 1)
    changed_count = compared_count = broadcast(0)
    for agent in get_agents(run):
        is_included = is_member(run, agent)
        for meaning in range(run.meaning_count):
            preference = run.preference[agent, meaning]
            reference_word = where(is_reference_bin, preference.word, preference.reference_word)
            preference.reference_word = reference_word
            is_compared = is_included & (preference.word != NONE) & (reference_word != NONE)
            compared_count += mask_to_int(is_compared)
            changed_count += mask_to_int(is_compared & (preference.word != reference_word))
    divisors = sum_over_run(run, compared_count), 1
    record_ratio(run, run.word_drift_column, bin_index, changed_count, divisors)
