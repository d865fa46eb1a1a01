"""Checksums of a result file's header parts, and of each run."""

import zlib
from collections.abc import Mapping

import numpy as np

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
BLOCK_LENGTH = 2**16  # values of a run that are hashed at a time


def compute_part_checksums(parts: Mapping[str, np.ndarray]) -> dict[str, int]:
    return {name: zlib.crc32(np.ascontiguousarray(part).data) for name, part in parts.items()}


def compute_salt(part_checksums: Mapping[str, int]) -> int:
    """Return a number that identifies the header, and that is mixed into each run's checksum.

    Provenance is excluded, because it does not affect the values of a run.
    """
    return sum(value for name, value in part_checksums.items() if name != "provenance") % 2**32


def compute_run_checksums(values: np.ndarray, run_indices: np.ndarray, salt: int) -> np.ndarray:
    """Return a uint32 per run that covers its values in one variable, its index and `salt`.

    `run_indices` holds seed_index * point_count + point_index, and `values` has the shape
    `(*run_indices.shape, ...)`. The hash is polynomial, because NumPy cannot vectorize a CRC.
    """
    integers = np.ascontiguousarray(values).reshape(*run_indices.shape, -1)
    integers = integers.view(f"<u{min(4, integers.itemsize)}")
    powers = np.cumprod(np.full(min(integers.shape[-1], BLOCK_LENGTH) + 2, MULTIPLIER))
    hashes = (run_indices.astype(np.uint64) + 1) * powers[1]
    for start in range(0, integers.shape[-1], BLOCK_LENGTH):
        block = integers[..., start : start + BLOCK_LENGTH]
        block_hashes = np.einsum("...i,i->...", block, powers[2:][: block.shape[-1]])
        hashes += block_hashes * np.uint64(pow(int(MULTIPLIER), start, 2**64))
    hashes += np.uint64(salt * int(MULTIPLIER) % 2**64)
    return (hashes >> 32).astype(np.uint32)
