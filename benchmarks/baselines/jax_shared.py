"""What the two JAX versions share: boxes as bit masks, random numbers, and histograms."""

import jax.numpy as jnp
import numpy as np
from jax import lax

MAX_SITUATIONS, MAX_LEAVES = (
    8,
    12,
)  # capacity: situations per agent (further splits are skipped), leaves per situation
SENSOR_BITS = (0xFFFFFF << 7, 0x7 << 4, 0xF)  # S1, S2, S3
ACTION_BITS = (0x7 << 4, 0xF)  # A1, A2
IN_BOUNDS = {"mode": "promise_in_bounds"}
f32, i32, u32 = jnp.float32, jnp.int32, jnp.uint32

# The 17 comparisons: the dimension of each, and which of the 32 cells lie in its two groups
_half = (np.arange(32) >> np.arange(5)[:, None]) & 1
_within = [1, 1 - _half[3], _half[3], 1 - _half[4], _half[4]]
_tests = [(d, w) for d in range(5) for w in _within[: 5 if d < 3 else 1]]
TEST_DIM = np.array([d for d, _ in _tests], np.int32)
GROUPS = np.array([[(_half[d] == h) * w for d, w in _tests] for h in (0, 1)], np.float32)


def hash_bits(h):
    h = (h ^ h >> 16) * u32(0x7FEB352D)
    h = (h ^ h >> 15) * u32(0x846CA68B)
    return h ^ h >> 16


def sample_uniform(key, t, stream):
    return (hash_bits(key + hash_bits(u32(t * 8 + stream))) >> 8).astype(i32).astype(f32) * 2.0**-24


def sample_int(u, n):
    return (u * n).astype(i32)


def get_lowest_bit(mask):
    return 31 - lax.clz(mask & -mask)


def get_lower_half(mask):
    """Return the lower half of an interval, which is a run of set bits in `mask`."""
    return mask & ((mask & -mask) << (lax.population_count(mask) + 1) // 2) - 1


def pack_sensors(x, y, predator):
    return 128 << x | 16 << y | 1 << predator


def lerp(a, b, rate):
    return a + rate * (b - a)


def apply_feedback(p, score, target, rate):
    if p.single_strength and p.proportional_feedback:
        rate = rate * jnp.where(target, score, 1)
    return lerp(score, target, rate)


def compute_histograms(counts):
    """Sum `counts[job, 32 * reward + cell]` into [half, reward, job, comparison]."""
    return jnp.einsum("jrc,htc->hrjt", f32(counts).reshape(-1, 3, 32), GROUPS, precision="highest")
