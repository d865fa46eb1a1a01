"""Finding a situation's leaf with the highest `score_leaf`, and reading and updating that leaf.

The papers' rule changes by the same amount per step for all leaves that are not chosen. Each leaf
therefore stores its priority, and the best one is cached (see best_leaf_cache.py). That does not
hold for a user's rule, which is called for each of the situation's leaves in every step. The cache
then stays empty. The table `leaf_history` is kept only if that rule reads it.
"""

from typing import NamedTuple

import numpy as np

from fastlex.kernels.simd import (
    LANE_COUNT,
    TARGET,
    Floats,
    Function,
    Ints,
    broadcast,
    extract_lane,
    jit_inline,
    maximum,
    to_index,
    where,
)
from fastlex.kernels.simd.functions import float_to_bits
from fastlex.kernels.structures.lane_mapping import select_records
from fastlex.kernels.structures.layout import KEY_FACTOR, Record, Run
from fastlex.kernels.structures.records import view_lane
from fastlex.kernels.structures.rule_calls import has_default_leaf_score

if TARGET.is_gpu:
    from fastlex.kernels.structures import leaf_masks as cache
else:
    from fastlex.kernels.structures import best_leaf_cache as cache  # type: ignore[no-redef]

flush_best_leaf_cache, index_leaves = cache.flush_best_leaf_cache, cache.index_leaves


class Leaf(NamedTuple):
    """One leaf of the situation in which an agent acts."""

    rng_key: Ints  # its index among the situation's leaves, times KEY_FACTOR
    value: Floats
    error: Floats  # in the step in which it was last chosen
    chosen_step: Ints
    chosen_count: Ints  # since it was created or split
    total_count: Ints  # the sum of `chosen_count` over the situation's leaves


@jit_inline
def _find_best_index(
    run: Run, agent: Record, situation: Ints, score_leaf: Function, step: int
) -> Ints:
    """Return the row of the situation's first leaf with the highest score.

    LLVM removes the loads of `leaf_history` unless the rule uses them.
    """
    total_count, key = broadcast(0), broadcast(0)
    for index in range(agent.max_leaf_count):
        is_candidate = run.leaf[agent, index].situation == situation
        total_count += where(is_candidate, run.leaf_history[agent, index].chosen_count, 0)
    best_index, best_score = broadcast(0), broadcast(-np.inf)
    for index in range(agent.max_leaf_count):
        leaf, history = run.leaf[agent, index], run.leaf_history[agent, index]
        is_candidate = leaf.situation == situation
        candidate = Leaf(
            key, leaf.value, history.error, history.chosen_step, history.chosen_count, total_count
        )
        score = where(is_candidate, score_leaf(run, agent, candidate, is_candidate, step), -np.inf)
        best_index = where(score > best_score, index, best_index)
        best_score = maximum(score, best_score)
        key += where(is_candidate, KEY_FACTOR, 0)
    return best_index


@jit_inline
def _view_selected_leaf(run: Run, agent: Record) -> Record:
    return select_records(run.leaf[agent, 0], agent.leaf_index)


@jit_inline
def select_leaf(run: Run, agent: Record, situation: Ints, score_leaf: Function, step: int) -> Ints:
    """Return the tag of the situation's first leaf with the highest priority.

    `score_leaf(run, agent, leaf, mask, step)` returns a finite priority for a Leaf.
    """
    if has_default_leaf_score(run):
        return cache.select_best_leaf(run, agent, situation)
    agent.leaf_index = _find_best_index(run, agent, situation, score_leaf, step)
    return _view_selected_leaf(run, agent).tag


@jit_inline
def get_selected_leaf(run: Run, agent: Record, situation: Ints) -> tuple[Floats, Ints]:
    """Return the value and the countdown of the leaf that `select_leaf` has selected."""
    if has_default_leaf_score(run):
        value, _, countdown = cache.get_selected_leaf(run, agent, situation)
        return value, countdown
    leaf = _view_selected_leaf(run, agent)
    return leaf.value, leaf.countdown


@jit_inline
def set_selected_leaf(
    run: Run, agent: Record, situation: Ints, state: cache.LeafState, step: int
) -> None:
    """Store the leaf's state, and record that it was chosen in `step` with `agent.error`."""
    if has_default_leaf_score(run):
        cache.set_selected_leaf(run, agent, situation, state)
        return
    value, _, countdown = state
    for lane in range(LANE_COUNT):  # a scalar store per lane is faster than a pass over all leaves
        index = to_index(view_lane(agent, lane).leaf_index)
        leaf = view_lane(run.leaf[agent, index], lane)
        leaf.value = np.int32(extract_lane(float_to_bits(value), lane)).view(np.float32)
        leaf.countdown = extract_lane(countdown, lane)
        if run.needs_leaf_history:
            history = view_lane(run.leaf_history[agent, index], lane)
            history.error, history.chosen_step = view_lane(agent, lane).error, step
            history.chosen_count += 1


@jit_inline
def update_all_leaves(run: Run, agent: Record, get_value: Function, increment: Floats) -> None:
    """Replace each leaf's value by `get_value(value)`, and raise its priority by `increment`."""
    for index in range(agent.max_leaf_count):
        leaf = run.leaf[agent, index]
        leaf.value, leaf.priority = get_value(leaf.value), leaf.priority + increment
    cache.update_cached_leaves(run, agent, get_value, increment)


@jit_inline
def init_leaf_history(run: Run, agent: Record, leaf: Record) -> None:
    """Start the history of a newborn's leaf. The arguments are scalar views."""
    if run.needs_leaf_history:
        history = run.leaf_history[agent, leaf]
        history.error, history.chosen_step, history.chosen_count = 0.0, agent.birth_step, 0


@jit_inline
def copy_leaf_history(run: Run, agent: Record, leaf: Record, copy: Record) -> None:
    """Give `copy` the history of `leaf`, and restart both counts. All are scalar views."""
    if run.needs_leaf_history:
        old, new = run.leaf_history[agent, leaf], run.leaf_history[agent, copy]
        new.error, new.chosen_step = old.error, old.chosen_step
        old.chosen_count = new.chosen_count = 0
