"""Linear interpolation and moving averages, in float32."""

import numpy as np
from numpy import float32 as f32

ZERO, ONE = f32(0), f32(1)
MAINTENANCE_INTERVAL = 64


def lerp(value, target, rate):
    return value + rate * (target - value)


def lerp_score(score, target, rate):
    """`lerp`, in the order of operations that association scores use."""
    keep = ONE - rate
    return score * keep + target * (ONE - keep)


def flush_to_zero(value):
    return value * (abs(value) >= f32(1e-9))


class MovingAverages:
    """Moving averages, held as their values at the last maintenance and the changes since."""

    def __init__(self, start):
        self.base = np.array(start, f32)
        self.delta = np.zeros_like(self.base)
        self.decay = ZERO
        self.count = 0

    def add_sample(self, sample, min_rate):
        self.count += 1
        rate = max(min_rate, ONE / f32(self.count))
        self.decay = lerp(self.decay, ONE, rate)
        self.delta = lerp(self.delta, np.array(sample, f32), rate)

    def get_values(self):
        return self.base * (ONE - self.decay) + self.delta

    def run_maintenance(self):
        self.base = flush_to_zero(self.base + (self.delta - self.decay * self.base))
        self.delta, self.decay = np.zeros_like(self.delta), ZERO

    def halve(self, index):
        self.base[index] /= 2
        self.delta[index] /= 2
        self.base = np.append(self.base, self.base[index])
        self.delta = np.append(self.delta, self.delta[index])
