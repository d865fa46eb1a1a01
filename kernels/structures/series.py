"""Writing measures to the array `series`, for the subset of agents that the run handle selects.

A measure's column is NONE if it is not recorded for that subset.
"""

from fastlex.kernels.simd import Ints, broadcast, extract_lane, jit_inline, jit_noinline
from fastlex.kernels.structures.lane_mapping import find_agent, get_agents, get_runs, sum_over_run
from fastlex.kernels.structures.layout import NONE, Run
from fastlex.kernels.structures.subsets import get_subsets, has_member


@jit_inline
def _get_offset(run: Run, column: int, bin_index: int) -> int:
    """Return NONE for a measure that is not recorded, or a lane that only pads the block."""
    if column == NONE or run.run_index >= run.run_count:
        return NONE
    return (column * run.run_count + run.run_index) * run.bin_count + bin_index


@jit_inline
def record_value(run: Run, column: int, bin_index: int, value: float) -> None:
    """`run` is a scalar view."""
    offset = _get_offset(run, column, bin_index)
    if offset != NONE:
        run.series[offset] = value


@jit_noinline
def record_total(
    block: Run, column: int, bin_index: int, total: Ints, divisors: tuple[Ints, int]
) -> None:
    """Add each run's unsigned `total` to its value so far, and divide by both `divisors`."""
    for lane, run in enumerate(get_runs(block)):
        offset = _get_offset(run, column, bin_index)
        if offset != NONE:
            amount = extract_lane(total, lane) & 0xFFFFFFFF  # that of accuracy can exceed 2**31
            divisor = extract_lane(divisors[0], lane) * divisors[1]
            block.series[offset] = (block.series[offset] + amount) / divisor


@jit_inline
def record_ratio(
    run: Run, column: int, bin_index: int, amount: Ints, divisors: tuple[Ints, int]
) -> None:
    """Sum `amount` over the lanes of each run, and pass it to `record_total`."""
    record_total(run, column, bin_index, sum_over_run(run, amount), divisors)


@jit_inline
def record_sum(run: Run, column: int, bin_index: int, amount: Ints) -> None:
    record_ratio(run, column, bin_index, amount, (broadcast(1), 1))


@jit_noinline
def record_rewards(block: Run, bin_index: int) -> None:
    """Move the agents' `reward_sum` to the series, in float64 and in the order of their ids."""
    for agent in get_agents(block):
        agent.finished_reward_sum, agent.reward_sum = agent.reward_sum, 0.0
    for subset in get_subsets(block):
        for run in get_runs(subset):
            offset = _get_offset(run, run.success_column, bin_index)
            if offset != NONE:
                total = block.series[offset]
                for agent_id in range(run.agents):
                    if has_member(subset, run, agent_id):
                        total += find_agent(block, run.run_index, agent_id)[1].finished_reward_sum
                block.series[offset] = total


@jit_inline
def needs_utterance_counts(run: Run) -> bool:
    return run.counts_utterances != 0


@jit_inline
def get_utterance_offset(run: Run, subset_index: int, meaning: int, word: int) -> int:
    """Return an offset in the array `utterance_counts`. `run` is a scalar view."""
    table_index = run.run_index * run.subset_count + subset_index
    return (table_index * run.meaning_count + meaning) * run.max_word_count + word
