"""Counting what happens in a bin of steps, and recording its measures when it ends.

Measures are taken over each subset: all agents, and those of each measured role. `success` and
`signal_use` are recorded as sums, which the host divides by the bin's agent-steps.
"""

from fastlex.kernels.model import lexicon_measures as lexicon
from fastlex.kernels.model.agreement import record_agreement, record_concept_agreement
from fastlex.kernels.model.drift import record_drift
from fastlex.kernels.model.information import record_information
from fastlex.kernels.model.understanding import record_understanding
from fastlex.kernels.simd import Mask, broadcast, jit_inline, jit_noinline, mask_to_int, where
from fastlex.kernels.structures.boxes import get_situations
from fastlex.kernels.structures.history import record_lexicon
from fastlex.kernels.structures.lane_mapping import get_agents
from fastlex.kernels.structures.layout import NONE, Record, Run
from fastlex.kernels.structures.series import record_ratio, record_rewards, record_sum, record_total
from fastlex.kernels.structures.subsets import count_members, get_subsets, is_member
from fastlex.kernels.worlds import calls as world


@jit_inline
def count_turn(run: Run, agent: Record) -> None:
    agent.reward_sum += agent.reward
    agent.trust_count += agent.trusts


@jit_noinline
def record_counters(run: Run, bin_index: int) -> None:
    """Add the int32 counters to the series, and reset them."""
    for subset in get_subsets(run):
        trust_count = broadcast(0)
        for agent in get_agents(run):
            trust_count += where(is_member(subset, agent), agent.trust_count, 0)
        record_sum(subset, subset.signal_use_column, bin_index, trust_count)
    for agent in get_agents(run):
        agent.trust_count = 0
    world.record_events(run, bin_index)


@jit_inline
def _has_ideal_tree(run: Run, agent: Record) -> Mask:
    """Return whether the agent has exactly one situation per meaning."""
    is_ideal = agent.situation_count == run.meaning_count
    for situation in get_situations(run, agent):
        is_ideal &= (situation.meaning != NONE) | (agent.situation_count <= situation.index)
    return is_ideal


@jit_inline
def _record_subset(subset: Run, bin_index: int, step: int) -> None:
    """A ratio is NaN if its divisor is 0, as for an empty role or the accuracy of one agent."""
    distinct = situations = ideal = changed = broadcast(0)
    for agent in get_agents(subset):
        is_included = is_member(subset, agent)
        distinct += where(is_included, lexicon.count_distinct_pairs(subset, agent), 0)
        situations += where(is_included, agent.situation_count, 0)
        ideal += mask_to_int(is_included & _has_ideal_tree(subset, agent))
        changed += where(is_included, lexicon.count_changed_words(subset, agent), 0)
    size, meaning_count = count_members(subset), subset.meaning_count
    entries, pairs = (size, meaning_count), (size, meaning_count * (meaning_count - 1) // 2)
    record_ratio(subset, subset.word_change_column, bin_index, changed, entries)
    record_ratio(subset, subset.specificity_column, bin_index, distinct, pairs)
    record_ratio(subset, subset.situations_column, bin_index, situations, (size, 1))
    record_ratio(subset, subset.ideal_trees_column, bin_index, ideal, (size, 1))
    majorities = lexicon.count_majorities(subset)
    record_total(subset, subset.coherence_column, bin_index, majorities, entries)
    if subset.accuracy_column != NONE:
        understood, triples = (
            lexicon.count_understood_words(subset),
            (size * (size - 1), meaning_count),
        )
        record_ratio(subset, subset.accuracy_column, bin_index, understood, triples)
    record_information(subset, bin_index)
    record_agreement(subset, bin_index)
    record_concept_agreement(subset, bin_index)
    record_understanding(subset, bin_index, step)
    record_drift(subset, bin_index, step)


@jit_noinline
def record_bin(run: Run, bin_index: int, step: int) -> None:
    """Record the bin that ends with `step`."""
    record_counters(run, bin_index)
    record_rewards(run, bin_index)
    lexicon.update_preferred_words(run, bin_index, step)
    for subset in get_subsets(run):
        _record_subset(subset, bin_index, step)
    record_lexicon(run, bin_index)
    lexicon.store_previous_words(run)
