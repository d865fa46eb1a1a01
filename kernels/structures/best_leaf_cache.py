"""A write-back cache of each situation's leaf with the highest priority, which seldom changes.

While a leaf is cached, its record in the leaf table is stale. `runner_up_priority` is the highest
priority among the situation's other leaves. An entry is valid while its priority exceeds that, so
a zeroed entry is invalid.
"""

import numpy as np

from fastlex.kernels.simd import (
    Floats,
    Function,
    Ints,
    Mask,
    any_of,
    broadcast,
    jit_inline,
    jit_noinline,
    maximum,
    optimization_barrier,
    where,
)
from fastlex.kernels.structures.layout import SITUATION_TILE, Record, Run

type LeafState = tuple[Floats, Floats, Ints]  # value, priority, countdown
type Entry = tuple[Ints, LeafState, Floats]  # tag, state, runner-up priority


@jit_inline
def _load_state(leaf: Record) -> LeafState:
    return leaf.value, leaf.priority, leaf.countdown


@jit_inline
def _store_state(leaf: Record, mask: Mask, state: LeafState) -> None:
    leaf.value, leaf.priority, leaf.countdown = where(mask, state, _load_state(leaf))


@jit_inline
def _load_entry(entry: Record) -> Entry:
    return entry.tag, _load_state(entry), entry.runner_up_priority


@jit_inline
def _select_entry(run: Run, agent: Record, situation: Ints) -> Entry:
    entry = _load_entry(run.best_leaf[agent, 0])
    for index in range(1, SITUATION_TILE):
        is_selected = optimization_barrier(situation == index)
        entry = where(is_selected, _load_entry(run.best_leaf[agent, index]), entry)
    for index in range(SITUATION_TILE, agent.max_situation_count):
        entry = where(situation == index, _load_entry(run.best_leaf[agent, index]), entry)
    return entry


@jit_inline
def _recompute_best_leaf(run: Run, agent: Record, situation: Ints) -> Ints:
    """Write the cached leaf back, scan all leaves, cache the best, and return its tag."""
    old_tag, old_state, _ = _select_entry(run, agent, situation)
    best_leaf = broadcast(0), broadcast(0.0), broadcast(0)
    best_priority, runner_up = broadcast(-np.inf), broadcast(-np.inf)
    for index in range(agent.max_leaf_count):
        leaf = run.leaf[agent, index]
        _store_state(leaf, leaf.tag == old_tag, old_state)
        priority = where(leaf.situation == situation, leaf.priority, -np.inf)
        is_better = priority > best_priority
        best_leaf = where(is_better, (leaf.tag, leaf.value, leaf.countdown), best_leaf)
        runner_up = maximum(where(best_priority > priority, priority, best_priority), runner_up)
        best_priority = maximum(priority, best_priority)
    tag, value, countdown = best_leaf
    for index in range(agent.max_situation_count):
        entry, is_selected = run.best_leaf[agent, index], situation == index
        entry.tag = where(is_selected, tag, entry.tag)
        entry.runner_up_priority = where(is_selected, runner_up, entry.runner_up_priority)
        _store_state(entry, is_selected, (value, best_priority, countdown))
    return tag


@jit_inline
def select_best_leaf(run: Run, agent: Record, situation: Ints) -> Ints:
    """Return the tag of the situation's first leaf with the highest priority."""
    tag, (_, priority, _), runner_up = _select_entry(run, agent, situation)
    return _recompute_best_leaf(run, agent, situation) if any_of(priority <= runner_up) else tag


@jit_inline
def get_selected_leaf(run: Run, agent: Record, situation: Ints) -> LeafState:
    """Return the state of the leaf that `select_best_leaf` has selected."""
    return _select_entry(run, agent, situation)[1]


@jit_inline
def set_selected_leaf(run: Run, agent: Record, situation: Ints, state: LeafState) -> None:
    for index in range(SITUATION_TILE):
        _store_state(run.best_leaf[agent, index], optimization_barrier(situation == index), state)
    for index in range(SITUATION_TILE, agent.max_situation_count):
        _store_state(run.best_leaf[agent, index], situation == index, state)


@jit_inline
def update_cached_leaves(run: Run, agent: Record, get_value: Function, increment: Floats) -> None:
    for index in range(agent.max_situation_count):
        entry = run.best_leaf[agent, index]
        entry.value, entry.priority = get_value(entry.value), entry.priority + increment
        entry.runner_up_priority += increment


@jit_noinline
def flush_best_leaf_cache(run: Run, agent: Record) -> None:
    """Write back and invalidate all entries, before other code reads or changes the leaf table."""
    for situation in range(agent.max_situation_count):
        entry = run.best_leaf[agent, situation]
        for index in range(agent.max_leaf_count):
            leaf = run.leaf[agent, index]
            _store_state(leaf, leaf.tag == entry.tag, _load_state(entry))
        entry.tag = entry.countdown = 0
        entry.value = entry.priority = entry.runner_up_priority = 0.0


@jit_inline
def index_leaves(run: Run, agent: Record) -> None:
    """Prepare for `select_best_leaf` after an edit of the leaves. The cache fills on demand."""
