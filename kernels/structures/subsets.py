"""The subsets of a run's agents that measures are taken over: all agents, then each measured role.

A subset is a run handle with another `subset_index`. It selects the columns that measures are
recorded in (see series.py). An agent's field `subset_index` is 0 unless its role is measured.
"""

from collections.abc import Iterable

from fastlex.kernels.simd import Ints, Mask, broadcast, jit_inline, map_range, mask_to_int
from fastlex.kernels.structures.lane_mapping import find_agent, get_agents, is_active, sum_over_run
from fastlex.kernels.structures.layout import Record, Run
from fastlex.kernels.structures.records import view_index


@jit_inline
def _get_subset(run: Run, index: int) -> Run:
    return view_index(run, index)


@jit_inline
def get_subsets(run: Run) -> Iterable[Run]:
    return map_range(_get_subset, (run,), 0, run.subset_count)


@jit_inline
def is_member(subset: Run, agent: Record) -> Mask:
    index = subset.subset_index
    return is_active(subset, agent) & ((agent.subset_index == index) | (index == 0))


@jit_inline
def has_member(block: Run, run: Run, agent_id: int) -> bool:
    """`block` is a subset, and `run` a scalar view of one of its runs."""
    index = block.subset_index
    return index == 0 or find_agent(block, run.run_index, agent_id)[1].subset_index == index


@jit_inline
def count_members(subset: Run) -> Ints:
    count = broadcast(0)
    for agent in get_agents(subset):
        count += mask_to_int(is_member(subset, agent))
    return sum_over_run(subset, count)
