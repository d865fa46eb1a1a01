"""Growing a tree: halving an interval if the rewards in its two halves differ.

A sample is one step in which the agent used the leaf without trusting a guess: the reward's level,
and the half of each sensor and action interval. A leaf is tested after 16 samples, and then
whenever their number has grown by a quarter (structures/sample_queue.py has that schedule). The
rule `score_split` judges each candidate, by default with the two-sample Kolmogorov-Smirnov (KS)
test. Splitting an action makes two leaves; splitting a sensor makes two situations.

Tests are rare, so this code is scalar: `run` is one run, and `block` the vector view that holds it.
`Samples(sensor, action, action_half)` selects the samples in a sensor's upper half and in one half
of an action. NONE leaves that dimension unrestricted.
"""

import numpy as np

from fastlex.kernels.model.exploration import get_priority
from fastlex.kernels.simd import jit_inline, sqrt
from fastlex.kernels.structures import rule_calls as rules
from fastlex.kernels.structures import trees
from fastlex.kernels.structures.layout import NONE, Record, Run
from fastlex.kernels.structures.reward_histograms import (
    Samples,
    count_samples,
    count_up_to,
    sum_marginals,
)
from fastlex.kernels.structures.sample_queue import for_each_due_leaf

# The rule's score, and the KS statistic in float64, which decides between equal scores
type SplitScore = tuple[np.float32, float]
NO_SPLIT = np.float32(0.0), np.inf  # every score over 0, and no other, is greater


@jit_inline
def _get_mean_rewards(run: Run, upper: Samples, total: Samples) -> tuple[float, float]:
    """Return the mean reward level of the rest of `total`, and that of `upper`."""
    lower_sum, upper_sum, m, n = 0.0, 0.0, 0, 0
    for level in range(run.level_count):
        upper_count = count_up_to(run, upper, level)
        lower_count = count_up_to(run, total, level) - upper_count
        lower_sum += (lower_count - m) * run.reward_levels[level]
        upper_sum += (upper_count - n) * run.reward_levels[level]
        m, n = lower_count, upper_count
    return lower_sum / m, upper_sum / n


@jit_inline
def score_split(run: Run, agent: Record, upper: Samples, total: Samples) -> SplitScore:
    """Compare the rewards of `upper` with those of the rest of `total`, unless either is empty."""
    n = count_samples(run, upper)
    m = count_samples(run, total) - n
    if n * m == 0:
        return NO_SPLIT
    gap = 0  # between the two distribution functions, times n * m
    for level in range(run.level_count - 1):
        upper_count, total_count = count_up_to(run, upper, level), count_up_to(run, total, level)
        gap = max(gap, abs(upper_count * m - (total_count - upper_count) * n))
    distance = gap / (n * m)
    if rules.has_default_split_score(run) and np.float32(distance) < agent.split_distance:
        return NO_SPLIT  # an early exit, which most comparisons take
    statistic = distance * sqrt(n * m / (n + m))
    lower_mean, upper_mean = _get_mean_rewards(run, upper, total)
    inputs = distance, statistic, float(m), float(n), lower_mean, upper_mean
    return rules.score_split(run, agent, inputs), statistic


@jit_inline
def _may_split(run: Run, agent: Record, total: Samples) -> bool:
    """Return False if even separating the samples by their reward would fail the papers' rule.

    That split has the statistic sqrt(`pair_count` / n). The factor 0.99 is a margin for rounding.
    """
    n, pair_count = count_samples(run, total), 0
    for level in range(run.level_count - 1):
        lower_count = count_up_to(run, total, level)
        pair_count = max(pair_count, lower_count * (n - lower_count))
    return pair_count >= 0.99 * agent.split_score * agent.split_score * n


@jit_inline
def find_best_split(run: Run, agent: Record, histogram: int) -> int:
    """Return the qualifying dimension with the best score, or NONE. Sensors precede actions.

    `histogram` is the offset of the leaf's samples. The caller has summed their total marginals.
    """
    total, best_score, dimension = Samples(NONE, NONE, 0), NO_SPLIT, NONE
    if rules.has_default_split_score(run) and not _may_split(run, agent, total):
        return NONE
    for sensor in range(run.sensor_count):
        sum_marginals(run, histogram, sensor)
        score = score_split(run, agent, Samples(sensor, NONE, 0), total)
        # A sensor may matter only for some actions, so it is also tested in each action half.
        for action in range(run.action_count):
            for half in range(2):
                part, action_half = Samples(sensor, action, half), Samples(NONE, action, half)
                half_score = score_split(run, agent, part, action_half)
                score = half_score if half_score > score else score
        if score > best_score:
            best_score, dimension = score, sensor
    for action in range(run.action_count):
        score = score_split(run, agent, Samples(NONE, action, 1), total)
        if score > best_score:
            best_score, dimension = score, run.sensor_count + action
    return dimension


@jit_inline
def split_action(run: Run, agent: Record, lower: Record, action: int, step: int) -> None:
    """Halve an action's interval. Each half starts with the mean reward of its samples."""
    upper = trees.add_sibling_leaf(run, agent, lower, action)
    start, length = trees.get_action_interval(run, lower.tag, action)
    lower_length = (length + 1) // 2
    trees.set_action_interval(run, lower, action, start, lower_length)
    trees.set_action_interval(run, upper, action, start + lower_length, length - lower_length)
    # Both histograms are empty now, but the marginals of the test still describe the old leaf.
    means = _get_mean_rewards(run, Samples(NONE, action, 1), Samples(NONE, NONE, 0))
    for half, leaf in enumerate((lower, upper)):
        leaf.value = np.float32(means[half])
        leaf.priority = get_priority(agent, leaf.value, agent.error, step)


@jit_inline
def split_situation(run: Run, agent: Record, situation: Record, sensor: int) -> None:
    """Halve a sensor's interval. Both halves keep the leaves, and start without words."""
    upper = trees.halve_situation(run, agent, situation, sensor)
    trees.clear_associations(run, agent, situation)
    for leaf in trees.get_leaves(run, agent):
        if leaf.situation == situation.index:
            trees.copy_leaf(run, agent, leaf, upper.index)


@jit_inline
def try_split_leaf(
    block: Run, run: Run, agent: Record, leaf: Record, histogram: int, step: int
) -> None:
    dimension = find_best_split(run, agent, histogram)
    if dimension == NONE:
        return
    trees.begin_tree_edit(block, agent)
    if dimension < run.sensor_count:
        split_situation(run, agent, run.situation[agent, leaf.situation], dimension)
    else:
        split_action(run, agent, leaf, dimension - run.sensor_count, step)
    trees.end_tree_edit(block, agent.index)


@jit_inline
def split_due_leaves(block: Run, step: int) -> None:
    for_each_due_leaf(block, try_split_leaf, step)
