"""Finding a situation's best leaf on a GPU, which has this module instead of best_leaf_cache.py.

Threads index their tables separately, and a cache would miss in some thread in most steps. Each
situation therefore has a bit mask of its leaves. Bit 31 stands for any leaves from that index on.
"""

import numpy as np

from fastlex.kernels.simd import (
    Floats,
    Function,
    Ints,
    any_of,
    broadcast,
    count_bits,
    jit_inline,
    to_index,
    where,
)
from fastlex.kernels.structures.lane_mapping import extract_scalar
from fastlex.kernels.structures.layout import Record, Run

type LeafState = tuple[Floats, Floats, Ints]  # value, priority, countdown
LAST_BIT = 31


@jit_inline
def _compare_leaf(run: Run, agent: Record, index: Ints, best: tuple[Floats, Ints]) -> tuple:
    priority = run.leaf[agent, extract_scalar(index)].priority
    return where(priority > best[0], (priority, index), best)


@jit_inline
def select_best_leaf(run: Run, agent: Record, situation: Ints) -> Ints:
    mask = run.leaf_mask[agent, extract_scalar(situation)].bits
    best, bits = (broadcast(-np.inf), broadcast(0)), mask & (1 << LAST_BIT) - 1
    while any_of(bits != 0):
        best = _compare_leaf(run, agent, count_bits(~bits & bits - 1), best)
        bits &= bits - 1
    if any_of(mask < 0):
        for index in range(LAST_BIT, agent.max_leaf_count):
            if any_of(run.leaf[agent, index].situation == situation):
                best = _compare_leaf(run, agent, broadcast(index), best)
    agent.leaf_index = best[1]
    return run.leaf[agent, extract_scalar(best[1])].tag


@jit_inline
def get_selected_leaf(run: Run, agent: Record, situation: Ints) -> LeafState:
    leaf = run.leaf[agent, extract_scalar(agent.leaf_index)]
    return leaf.value, leaf.priority, leaf.countdown


@jit_inline
def set_selected_leaf(run: Run, agent: Record, situation: Ints, state: LeafState) -> None:
    leaf = run.leaf[agent, extract_scalar(agent.leaf_index)]
    leaf.value, leaf.priority, leaf.countdown = state


@jit_inline
def update_cached_leaves(run: Run, agent: Record, get_value: Function, increment: Floats) -> None:
    """No leaf is cached."""


@jit_inline
def flush_best_leaf_cache(run: Run, agent: Record) -> None:
    """No leaf is cached."""


@jit_inline
def index_leaves(run: Run, agent: Record) -> None:
    for index in range(agent.max_situation_count):
        run.leaf_mask[agent, index].bits = 0
    for index in range(agent.max_leaf_count):
        situation = to_index(extract_scalar(run.leaf[agent, index].situation))
        run.leaf_mask[agent, situation].bits |= 1 << min(index, LAST_BIT)
