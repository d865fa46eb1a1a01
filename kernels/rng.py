"""Random numbers.

A run has two xoshiro128+ streams (Blackman and Vigna, 2021): the world's and the agents'. The
agents' stream yields one `step_seed` per step, which is hashed with an agent's key and a purpose.
An agent's draws therefore depend neither on storage order nor on which features are enabled.
"""

from fastlex.kernels.simd import Floats, Ints, Mask, broadcast, jit_inline, to_float32, to_int32
from fastlex.kernels.structures.layout import KEY_FACTOR, Record, Run

# Purposes of a draw. Their values are part of every run's results.
# The world's functions use 5, 6, and 16 and up (see frontend/world_procedures.py).
SPEECH, INVENTION, TRUST, ACTION, DEATH = range(5)
GARBLING, MISHEARD_WORD, CONTACT, THIRD_ACTION = range(7, 11)
WORD_CHOICE, LEAF_CHOICE = range(11, 13)


@jit_inline
def advance_stream(stream: Record) -> Ints:
    """Return the next 32 bits of a xoshiro128+ stream."""
    a, b = stream.a, stream.b
    c, d = stream.c ^ a, stream.d ^ b
    bits = a + stream.d
    stream.a, stream.b, stream.c, stream.d = a ^ d, b ^ c, c ^ (b << 9), (d << 11) | (d >> 21)
    return bits


@jit_inline
def hash_bits(base: Ints, purpose: Ints) -> Ints:
    """Return 32 bits by Wellons's lowbias32 hash."""
    bits = base + (purpose << 20) * KEY_FACTOR
    bits = (bits ^ bits >> 16) * 0x7FEB352D
    bits = (bits ^ bits >> 15) * 0x846CA68B
    return bits ^ bits >> 16


@jit_inline
def hash_random_bits(run: Run, key: Ints, purpose: int) -> Ints:
    """Return 32 bits for this step and `purpose`. `key` is an agent id times KEY_FACTOR."""
    return hash_bits(key + run.step_seed, broadcast(purpose))


@jit_inline
def hash_pair_random_bits(run: Run, hearer_key: Ints, speaker_key: Ints, purpose: int) -> Ints:
    """Return 32 bits for a pair of agents, whose ids take 20 bits, or 28 over 1,024 agents."""
    if run.agents > 1024:
        return hash_random_bits(run, (hearer_key << 14) + speaker_key, purpose << 8)
    return hash_random_bits(run, (hearer_key << 10) + speaker_key, purpose)


@jit_inline
def sample_uniform(bits: Ints) -> Floats:
    return to_float32(bits >> 8) * 2.0**-24


@jit_inline
def sample_int(bits: Ints, limit: Ints) -> Ints:
    """Return an integer from 0 to `limit - 1`. `limit` is at most 256."""
    return ((bits >> 8) * limit) >> 24


@jit_inline
def sample_large_int(bits: Ints, limit: Ints) -> Ints:
    """Like `sample_int`, for a `limit` up to 2**16. Two partial products avoid overflow."""
    return ((bits >> 16) * limit + ((bits >> 8 & 0xFF) * limit >> 8)) >> 16


@jit_inline
def sample_bernoulli(bits: Ints, probability: Floats) -> Mask:
    """Use 31 bits, so that a probability of 1e-6 keeps three significant digits."""
    return to_float32((bits >> 1) | 1) * 2.0**-31 <= probability


@jit_inline
def bound_bernoulli(bits: Ints, probability: Floats) -> Mask:
    """Return a superset of `sample_bernoulli` from the top 16 bits, which are cheaper to hash."""
    return bits >> 16 <= to_int32(probability * 2.0**16) + 1
