"""Measures of agreement between pairs of agents: on preferred words, and on situations.

`agreement_near` is over the pairs that normally hear each other, and `agreement_far` over all
others. `block` is the vector view of several runs, and `run` the scalar view of one. Both agents of
a pair belong to the subset that `block` selects.
"""

from fastlex.kernels.simd import jit_inline, jit_noinline
from fastlex.kernels.structures.boxes import count_shared_inputs, get_lane_situations
from fastlex.kernels.structures.hearing import has_network
from fastlex.kernels.structures.lane_mapping import find_agent, get_runs
from fastlex.kernels.structures.layout import NONE, Run
from fastlex.kernels.structures.series import record_value
from fastlex.kernels.structures.subsets import has_member
from fastlex.kernels.structures.word_slots import get_lane_word_slots

MAX_PARTNER_COUNT = 16  # per agent, which keeps the cost of `concept_agreement` linear


@jit_inline
def _get_preferred_word(block: Run, run: Run, agent_id: int, meaning: int) -> int:
    lane, agent = find_agent(block, run.run_index, agent_id)
    return lane.preference[agent, meaning].word if has_member(block, run, agent_id) else NONE


@jit_inline
def _count_members(block: Run, run: Run, start_id: int, stop_id: int) -> int:
    count = 0
    for agent_id in range(start_id, stop_id):
        count += has_member(block, run, agent_id)
    return count


@jit_noinline
def _count_within_groups(block: Run, run: Run, group_count: int) -> tuple[int, int]:
    """Return the number of (pair, meaning) that agree, and the number of pairs."""
    match_count, pair_count = 0, 0
    for group in range(group_count):
        start = -(-group * run.agents // group_count)
        stop = -(-(group + 1) * run.agents // group_count)
        size = _count_members(block, run, start, stop)
        pair_count += size * (size - 1) // 2
        for meaning in range(run.meaning_count):
            for slot in get_lane_word_slots(run):
                count = 0
                for agent_id in range(start, stop):
                    count += _get_preferred_word(block, run, agent_id, meaning) == slot.word
                match_count += count * (count - 1) // 2
    return match_count, pair_count


@jit_inline
def _count_along_edges(block: Run, run: Run) -> tuple[int, int]:
    start, stop = run.pair_ranges[2 * run.run_index], run.pair_ranges[2 * run.run_index + 1]
    match_count, pair_count = 0, 0
    for pair in range(start, stop):
        first_id, second_id = run.pairs[2 * pair], run.pairs[2 * pair + 1]
        pair_count += has_member(block, run, first_id) and has_member(block, run, second_id)
        for meaning in range(run.meaning_count):
            first = _get_preferred_word(block, run, first_id, meaning)
            second = _get_preferred_word(block, run, second_id, meaning)
            match_count += first == second and first != NONE
    return match_count, pair_count


@jit_noinline
def record_agreement(block: Run, bin_index: int) -> None:
    """A measure is NaN if there is no pair of its type."""
    if block.agreement_near_column == NONE and block.agreement_far_column == NONE:
        return
    for run in get_runs(block):
        near_matches, near_pairs = matches, pairs = _count_within_groups(block, run, 1)
        if has_network(run):
            near_matches, near_pairs = _count_along_edges(block, run)
        elif run.groups > 1:
            near_matches, near_pairs = _count_within_groups(block, run, run.groups)
        near = near_matches / (near_pairs * run.meaning_count)
        far = (matches - near_matches) / ((pairs - near_pairs) * run.meaning_count)
        record_value(run, run.agreement_near_column, bin_index, near)
        record_value(run, run.agreement_far_column, bin_index, far)


@jit_noinline
def _count_input_pairs(block: Run, run: Run, first_id: int, second_id: int) -> int:
    """Return the number of ordered pairs of inputs that both agents put into one situation."""
    first_lane, first = find_agent(block, run.run_index, first_id)
    second_lane, second = find_agent(block, run.run_index, second_id)
    pair_count = 0
    for situation in get_lane_situations(first_lane, first):
        for other in get_lane_situations(second_lane, second):
            shared_count = count_shared_inputs(run, situation, other)
            pair_count += shared_count * shared_count
    return pair_count


@jit_inline
def _count_inputs(block: Run, run: Run) -> int:
    lane, agent = find_agent(block, run.run_index, 0)
    count = 0
    for situation in get_lane_situations(lane, agent):
        count += count_shared_inputs(run, situation, situation)
    return count


@jit_inline
def _find_next_member(block: Run, run: Run, agent_id: int) -> int:
    while True:
        agent_id = (agent_id + 1) % run.agents
        if has_member(block, run, agent_id):
            return agent_id


@jit_noinline
def record_concept_agreement(block: Run, bin_index: int) -> None:
    """Record how often two agents agree on whether two uniform inputs are one situation.

    Each agent is paired with the next MAX_PARTNER_COUNT by id, or with all others.
    """
    if block.concept_agreement_column == NONE:
        return
    for run in get_runs(block):
        # A pair of agents disagrees on |A| + |B| - 2 |A and B| pairs of inputs. Each agent is as
        # often the first of a pair as the second, so the total is twice that of |A| - |A and B|.
        difference, input_count = 0.0, _count_inputs(block, run)
        size = _count_members(block, run, 0, run.agents)
        partner_count = min(size - 1, MAX_PARTNER_COUNT)
        for agent_id in range(run.agents):
            if not has_member(block, run, agent_id):
                continue
            self_pair_count, partner_id = (
                _count_input_pairs(block, run, agent_id, agent_id),
                agent_id,
            )
            for _ in range(partner_count):
                partner_id = _find_next_member(block, run, partner_id)
                difference += self_pair_count - _count_input_pairs(block, run, agent_id, partner_id)
        total = float(input_count * input_count) * (size * partner_count)
        record_value(run, run.concept_agreement_column, bin_index, 1 - 2 * difference / total)
