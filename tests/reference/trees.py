"""Situations, leaves and the split test. A box is a tuple with one range per dimension."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
from numpy import float32 as f32


def get_midpoint(interval):
    return (interval.start + interval.stop + 1) // 2


def halve_box(box, dimension):
    interval, cut = box[dimension], get_midpoint(box[dimension])
    parts = range(interval.start, cut), range(cut, interval.stop)
    return [(*box[:dimension], part, *box[dimension + 1 :]) for part in parts]


@dataclass(eq=False)
class Leaf:
    box: tuple
    value: f32
    priority: f32  # value plus both exploration bonuses, as of the last maintenance
    counts: Counter = field(default_factory=Counter)  # (half per dimension, level) -> samples
    next_test: int = 16
    error: float = 0  # in `chosen_step`
    chosen_step: int = 0
    chosen_count: int = 0

    def copy_without_samples(self, **changes):
        return replace(self, counts=Counter(), next_test=16, chosen_count=0, **changes)

    def group_samples(self, dimension, within=None):
        groups = Counter(), Counter()
        for (halves, level), count in self.counts.items():
            if within is None or halves[within[0]] == within[1]:
                groups[halves[dimension]][level] += count
        return groups


@dataclass(eq=False)
class Situation:
    box: tuple
    leaves: list
    use: np.ndarray
    success: np.ndarray
    speech_values: dict  # the expected reward, by whether the agent speaks
    # Set when it is split, and so becomes an inner node of the tree
    dimension: int | None = None
    children: tuple = ()

    def find(self, sensors):
        if not self.children:
            return self
        upper = sensors[self.dimension] >= get_midpoint(self.box[self.dimension])
        return self.children[upper].find(sensors)

    def find_meaning(self, meanings):
        """Return the index of the only meaning whose values lie in the box, or -1."""
        matches = [
            index
            for index, values in enumerate(meanings)
            if all(value in self.box[sensor] for sensor, value in values.items())
        ]
        return matches[0] if len(matches) == 1 else -1


def compute_ks_distance(first, second):
    """The arguments count samples by reward level."""
    n, m, levels = first.total(), second.total(), first | second
    gaps = (sum(first[x] * m - second[x] * n for x in levels if x <= top) for top in levels)
    return max(map(abs, gaps)) / (n * m)


def compute_ks_statistic(first, second):
    n, m = first.total(), second.total()
    return compute_ks_distance(first, second) * math.sqrt(n * m / (n + m))


def score_split(parameters, first, second):
    """Return the scaled Kolmogorov-Smirnov statistic, or -1 if the split does not qualify."""
    if not first or not second:
        return -1
    distance, score = compute_ks_distance(first, second), compute_ks_statistic(first, second)
    qualifies = f32(distance) >= parameters.split_distance and f32(score) >= parameters.split_score
    return score if qualifies else -1
