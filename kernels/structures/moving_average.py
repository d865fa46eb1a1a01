"""Exponential moving averages that are updated lazily.

An average is `base * (1 - decay) + delta`. `base` is its value at the last maintenance, and `delta`
the contribution of the samples since. `decay` is shared by a whole set of averages. Rates near 1e-8
therefore do not stall in float32, and a word that has no slot needs no update per step.
"""

from fastlex.kernels.simd import Floats, Ints, absolute, jit_inline, maximum, to_float32, where
from fastlex.kernels.structures import packing
from fastlex.kernels.structures.layout import Record

MAINTENANCE_INTERVAL = 64  # steps
MIN_NONZERO_SCORE = 1e-9

_evaluate_average = jit_inline(packing.evaluate_average)


@jit_inline
def lerp(value: Floats, target: Floats, rate: Floats) -> Floats:
    return value + rate * (target - value)


@jit_inline
def flush_to_zero(value: Floats) -> Floats:
    """Keep decaying values out of the denormal range, in which arithmetic is slow."""
    return where(value < MIN_NONZERO_SCORE, 0.0, value)


@jit_inline
def flush_signed_to_zero(value: Floats) -> Floats:
    """Apply `flush_to_zero` by magnitude, for a value that can be negative."""
    return where(absolute(value) < MIN_NONZERO_SCORE, 0.0, value)


@jit_inline
def get_averaging_rate(min_rate: Floats, sample_count: Ints) -> Floats:
    """Return the rate of an exact mean, until it falls under `min_rate`."""
    return maximum(min_rate, 1.0 / to_float32(sample_count))


@jit_inline
def start_sample(owner: Record, rate: Floats) -> None:
    """Decay all averages of `owner`. Call `add_sample` next, with the same rate."""
    owner.decay = lerp(owner.decay, 1.0, rate)


@jit_inline
def add_sample(average: Record, sample: Floats, rate: Floats) -> None:
    average.delta = lerp(average.delta, sample, rate)


@jit_inline
def get_average(average: Record, owner: Record) -> Floats:
    return _evaluate_average(average.base, average.delta, owner.decay)


@jit_inline
def fold_average(base: Floats, delta: Floats, decay: Floats) -> Floats:
    """Return the new `base`, for `delta` and `decay` to restart at 0."""
    return flush_to_zero(base + (delta - decay * base))
