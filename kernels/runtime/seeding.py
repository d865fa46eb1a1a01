"""Deriving the initial state of each random stream from a seed, with SplitMix64."""

import numpy as np

from fastlex.kernels.structures.layout import STREAMS

SPLITMIX_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def mix_bits(z: np.ndarray) -> np.ndarray:
    """Apply SplitMix64's output function. It is a bijection, so distinct seeds stay distinct."""
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


def make_graph_keys(seeds: np.ndarray) -> np.ndarray:
    """Return output 0 of each seed's sequence. The streams start from output 1."""
    return mix_bits(mix_bits(seeds.astype(np.uint64)))


def make_stream_states(seeds: np.ndarray) -> np.ndarray:
    """Return int32 [run, stream, 4]."""
    offsets = SPLITMIX_INCREMENT * np.arange(1, 2 * len(STREAMS) + 1, dtype=np.uint64)
    outputs = mix_bits(mix_bits(seeds.astype(np.uint64))[:, None] + offsets)
    return outputs.astype("<u8").view("<i4").reshape(len(seeds), len(STREAMS), 4)
