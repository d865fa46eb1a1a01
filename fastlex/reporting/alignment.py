"""Views of two results, A and B, that have the same seeds, points and bins."""

import math
from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastlex.analysis.samples import BYTES_PER_VALUE, Sample
from fastlex.errors import FastlexError
from fastlex.kernels.roles import split_role
from fastlex.model.measures import Measure
from fastlex.reporting.point_pairs import PointPairs
from fastlex.storage.results import Results, iterate_point_chunks

# Their value in a long bin does not follow from their values in its parts.
BIN_DEPENDENT_MEASURES = ("mutual_information", "words_in_use", "word_change", "word_drift")
STEP_DEPENDENT_MEASURES = ("word_drift",)  # its default reference is the middle of the run
JOINED_BIN_ERROR = 2**-21  # relative: a few roundings to float32, which must not break a tie


@dataclass(frozen=True, eq=False)
class AlignedResults(Results):
    """Its points are those of the pairs, and are `point_indices` of `source`."""

    source: Results = field(kw_only=True)
    point_indices: np.ndarray = field(kw_only=True)

    def count_agents(self, role: str) -> np.ndarray:
        """The pairs' points may vary a size that this side fixes, so use the source's values."""
        return self.source.count_agents(role)[self.point_indices]


class _BinRanges(NamedTuple):
    """For each aligned bin, the half-open range of the source's bins that it consists of."""

    starts: np.ndarray
    stops: np.ndarray


def _find_common_bins(sides: list[Results]) -> tuple[int, np.ndarray, list[_BinRanges]]:
    """Return the length and the ends of the shortest bins that both sides can form."""
    bin_length = math.lcm(*(side.study.fixed_values["bin"] for side in sides))
    ends = np.intersect1d(sides[0].steps, sides[1].steps)
    lengths, ranges = (ends - 1) % bin_length + 1, []
    is_complete = np.ones(len(ends), bool)  # a dataset may lack some bins
    for side in sides:
        starts, stops = np.searchsorted(side.steps, [ends - lengths, ends], side="right")
        totals = np.r_[0, np.cumsum(side.bin_lengths)]
        is_complete &= totals[stops] - totals[starts] == lengths
        ranges.append((starts, stops))
    if not is_complete.any():
        texts = (
            f"{side.name} has steps={side.steps[-1]} and bin={side.bin_length}" for side in sides
        )
        raise FastlexError(
            f"There is no bin in common: {', and '.join(texts)}. Sweep both with the same bin."
        )
    complete_ranges = [_BinRanges(start[is_complete], stop[is_complete]) for start, stop in ranges]
    return bin_length, ends[is_complete], complete_ranges


def _remove_measures(measures: dict[str, Measure], names: Container[str]) -> dict[str, Measure]:
    """Also remove ROLE.NAME for each of `names`."""
    return {n: measure for n, measure in measures.items() if split_role(n)[1] not in names}


def _join_bins(values: np.ndarray, kind: str, lengths: np.ndarray, bins: _BinRanges) -> np.ndarray:
    """Join the bins of `values` [seed, point, bin], which have `lengths`, into `bins`."""
    if kind == "state" or (bins.stops - bins.starts == 1).all():
        return values if len(bins.stops) == len(lengths) else values[..., bins.stops - 1]
    boundaries = np.column_stack(bins).ravel()[:-1]  # every second sum is a gap between ranges

    def sum_ranges(terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(terms, boundaries, axis=-1)[..., ::2]

    if kind == "count":
        return sum_ranges(values)
    return (sum_ranges(values * lengths) / sum_ranges(lengths)).astype(values.dtype)


def _read_aligned(
    source: Results,
    seed_indices: np.ndarray,
    point_indices: np.ndarray,
    bin_ranges: _BinRanges,
    name: str,
    seeds: np.ndarray,
    points: np.ndarray,
    bins: slice,
) -> np.ndarray:
    """The first four arguments map the aligned axes to `source`. The rest are those of `read`."""
    starts, stops = bin_ranges.starts[bins], bin_ranges.stops[bins]
    source_bins, sample = slice(starts[0], stops[-1]), Sample(source, point_indices[points])
    local_ranges = _BinRanges(starts - starts[0], stops - starts[0])
    kind, lengths = source.measures[name].kind, source.bin_lengths[source_bins]
    # The caller sized its chunk for the aligned bins, which may be far fewer than the source's.
    seed_bytes = BYTES_PER_VALUE * len(points) * len(lengths)
    chunks = (
        sample.read_values(name, seed_indices[seeds[chunk]], source_bins)
        for chunk in iterate_point_chunks(len(seeds), seed_bytes)
    )
    parts = [_join_bins(values, kind, lengths, local_ranges) for values in chunks]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _find_common_seeds(sides: list[Results]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the sorted common seeds, and their indices on each side."""
    seeds_a, seeds_b = (side.study.seeds for side in sides)
    seeds, *indices = np.intersect1d(seeds_a, seeds_b, assume_unique=True, return_indices=True)
    if not len(seeds):
        raise FastlexError(
            f"Runs are paired by seed, but {sides[0].name} (seeds {seeds_a.min()} to "
            f"{seeds_a.max()}) and {sides[1].name} (seeds {seeds_b.min()} to {seeds_b.max()}) "
            "have none in common. Sweep both with the same seeds."
        )
    return seeds, indices


def align_results(
    sides: list[Results], pairs: PointPairs
) -> tuple[list[AlignedResults], list[str]]:
    """Return a view of each side, and notes on the runs and bins that the views leave out.

    A view's run is done if it is done on both sides.
    """
    seeds, seed_indices = _find_common_seeds(sides)
    bin_length, steps, bin_ranges = _find_common_bins(sides)
    done = sides[0].done[seed_indices[0]][:, pairs.indices[0]]
    done &= sides[1].done[seed_indices[1]][:, pairs.indices[1]]
    if not done.any():
        raise FastlexError(
            f"No run is done in both {sides[0].name} and {sides[1].name}. "
            "Repeat the sweeps to compute the rest."
        )
    notes, views = [], list[AlignedResults]()
    if unfinished_count := done.size - np.count_nonzero(done):
        notes.append(
            f"Pairs with an unfinished run are left out: {unfinished_count:,} of {done.size:,}."
        )
    # If a dataset holds only some bins, `steps` must not claim that they are the whole run.
    step_count = min(side.study.fixed_values["steps"] for side in sides)
    if step_count - steps[-1] < bin_length:
        step_count = int(steps[-1])
    for side, side_seeds, points, ranges in zip(
        sides, seed_indices, pairs.indices, bin_ranges, strict=True
    ):
        if extra_count := len(side.study.seeds) - len(seeds):
            notes.append(
                f"Seeds that only {side.name} has are left out: "
                f"{extra_count:,} of {len(side.study.seeds):,}."
            )
        if side.steps[-1] > steps[-1]:
            notes.append(f"The steps of {side.name} after {steps[-1]:,} are left out.")
        measures = side.measures
        if side.study.fixed_values["steps"] > step_count:
            measures = _remove_measures(measures, STEP_DEPENDENT_MEASURES)
        if has_joined_bins := bool((ranges.stops - ranges.starts > 1).any()):
            measures = _remove_measures(measures, BIN_DEPENDENT_MEASURES)
            notes.append(
                f"The bins of {side.name} are joined into bins of "
                f"{min(bin_length, step_count):,} steps."
            )
        fixed_values = side.study.fixed_values | {"steps": step_count, "bin": bin_length}
        views.append(
            AlignedResults(
                side.name,
                replace(side.study, fixed_values=fixed_values, points=pairs.points, seeds=seeds),
                measures,
                {"point": np.arange(len(points)), "step": steps},
                done,
                partial(_read_aligned, side, side_seeds, points, ranges),
                relative_error=JOINED_BIN_ERROR * has_joined_bins,
                progress=side.progress,
                source=side,
                point_indices=points,
            )
        )
    return views, notes
