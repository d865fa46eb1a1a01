"""Parsing and formatting of seed counts, lists and ranges."""

import re
from collections.abc import Sequence, Set
from itertools import pairwise
from typing import Any

import numpy as np

from fastlex.errors import FastlexError, Option
from fastlex.parsing.values import GROUPED_DIGITS_PATTERN, parse_int, parse_list

MAX_SEED = 2**63 - 1
MAX_RUNS = 10**8


def check_run_count(run_count: int, cause: str) -> None:
    if run_count > MAX_RUNS:
        raise FastlexError(
            f"{cause} make {run_count:,} runs. A file holds at most {MAX_RUNS:,}: split the study."
        )


def _parse_range(item: Any) -> tuple[int, int]:
    if not isinstance(item, str) or ":" not in item:
        seed = parse_int(item, "Each of the seeds", 0, MAX_SEED)
        return seed, seed + 1
    start, _, stop = item.partition(":")
    first, end = (
        parse_int(part, f"Each end of seeds {item}", 0, MAX_SEED + 1) for part in (start, stop)
    )
    if first >= end:
        raise FastlexError(f"seeds {item} is empty: A:B means A up to B-1.")
    return first, end


def _is_count(seeds: Any) -> bool:
    return np.ndim(seeds) == 0 and not isinstance(seeds, Set) and not set(str(seeds)) & set(":,[")


def _parse_ranges(seeds: Any) -> list[tuple[int, int]]:
    if isinstance(seeds, range) and seeds.step == 1:
        seeds = f"{seeds.start}:{seeds.stop}"
    if _is_count(seeds):
        return [(0, parse_int(seeds, "The number of seeds", 1, MAX_SEED))]
    if isinstance(seeds, str) and re.fullmatch(GROUPED_DIGITS_PATTERN, seeds.strip()):
        raise FastlexError(
            f"seeds {seeds} may be a count or a list. "
            "Write a count without commas, and a list in [ ]."
        )
    return list(map(_parse_range, parse_list(seeds, "seeds")))


def join_seed_options(option_values: Sequence[str]) -> list[str]:
    """Return the union of repeated `--seeds` values, as ranges in the form A:B."""
    if len(option_values) > 1 and (count := next(filter(_is_count, option_values), None)):
        raise FastlexError(
            t"{Option('seeds')} is repeated, so {count} may be a count or a seed. "
            t"Write 0:{count} for the count, or one list of seeds."
        )
    return [f"{first}:{end}" for value in option_values for first, end in _parse_ranges(value)]


def parse_seeds(seeds: Any) -> np.ndarray:
    """Parse a count N (0 to N-1), "A:B" (A to B-1) or a list of seeds and ranges; sort them."""
    ranges = sorted(_parse_ranges(seeds))
    check_run_count(sum(end - first for first, end in ranges), "The seeds")
    for (_, end), (first, _) in pairwise(ranges):
        if first < end:
            raise FastlexError(f"seeds has {first} twice.")
    return np.concatenate([first + np.arange(end - first) for first, end in ranges])


def format_seed_ranges(seeds: np.ndarray) -> str:
    """The inverse of `parse_seeds`."""
    breaks = np.flatnonzero(np.diff(seeds) != 1)
    firsts, lasts = seeds[np.r_[0, breaks + 1]].tolist(), seeds[np.r_[breaks, -1]].tolist()
    return ",".join(f"{first}:{last + 1}" for first, last in zip(firsts, lasts, strict=True))
