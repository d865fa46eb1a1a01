"""An analysis query: which quantities to estimate, at which points, against which controls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastlex.analysis import quantities
from fastlex.analysis.bootstrap import RESAMPLE_COUNT
from fastlex.analysis.controls import pair_with_controls
from fastlex.analysis.event_times import MedianTime
from fastlex.analysis.intervals import BOOTSTRAP, CONSERVATIVE, METHOD_NAMES, Estimate
from fastlex.analysis.quantities import Quantity
from fastlex.analysis.samples import BYTES_PER_VALUE, Sample
from fastlex.analysis.sign_test import SignTest, compute_sign_test
from fastlex.errors import FastlexError, Option, resolve_name
from fastlex.model.parameters import MAX_STEPS
from fastlex.parsing.values import format_value, parse_int
from fastlex.storage.results import Results, iterate_point_chunks

MIN_POINT_BYTES = 512  # covers a point's RatioAccumulator entries


def select_bins(results: Results, after: int | None) -> slice:
    """Select the bins that end after step `after`.

    The default is the second half of the run, or all bins if `results` holds only some of them.
    """
    if after is None:
        steps = results.study.fixed_values["steps"]
        after = steps // 2 if results.bin_lengths.sum() == steps else 0
    return slice(int(np.searchsorted(results.steps, after, side="right")), None)


def format_bin_range(results: Results, bins: slice) -> str:
    ends, lengths = results.steps[bins], results.bin_lengths[bins]
    start = ends[0] - lengths[0]
    prefix = f"{len(ends):,} bins in " * bool(lengths.sum() < ends[-1] - start)
    return f"{prefix}steps {start:,} to {ends[-1]:,}"


@dataclass(frozen=True, eq=False)
class Query:
    """`points` and `controls` index `results`. With `controls`, estimates are differences.

    If `control_results` is set, `controls` index it instead. It has the same seeds and bins.
    """

    results: Results
    points: np.ndarray
    quantities: list[Quantity]
    bins: slice
    controls: np.ndarray | None = None
    versus: dict[str, Any] = field(default_factory=dict)
    is_explicit: bool = False  # whether the user named the quantities
    interval: str = CONSERVATIVE  # a key of METHOD_NAMES
    control_results: Results | None = None

    @property
    def is_difference(self) -> bool:
        return self.controls is not None

    @property
    def control_text(self) -> str:
        return ", ".join(f"{name}={format_value(value)}" for name, value in self.versus.items())

    def expand_over_bins(self, bins: slice) -> Query:
        """Return a copy whose estimates are [point, bin], for each of `bins`."""
        return replace(
            self, quantities=[quantity.expand_over_bins(bins) for quantity in self.quantities]
        )

    def get_method_name(self, quantity: Quantity) -> str:
        """Return the name of the method that computes the intervals of `quantity`."""
        return quantity.get_method_name(self.interval, self.is_difference)

    def _iterate_samples(self) -> Iterator[tuple[int, slice, list[Sample]]]:
        """Yield a quantity's index, a chunk of the points, and their sample and its control."""
        results, quantity_count, done_count = self.results, len(self.quantities), 0
        point_bytes = max(MIN_POINT_BYTES, BYTES_PER_VALUE * len(results.steps))
        if self.interval == BOOTSTRAP:  # holds the terms of all seeds and all resamples
            point_bytes = (
                BYTES_PER_VALUE * len(results.steps) * (len(results.done) + RESAMPLE_COUNT)
            )
        chunks = list(iterate_point_chunks(len(self.points), point_bytes))

        def report_progress(fraction: float) -> None:
            results.progress.update(
                "Reading the runs", (done_count + fraction) / (quantity_count * len(chunks))
            )

        for chunk in chunks:
            samples = [Sample(results, self.points[chunk], report_progress)]
            if self.controls is not None:
                samples.append(Sample(self.control_results or results, self.controls[chunk]))
            for index in range(quantity_count):
                yield index, chunk, samples
                done_count += 1

    def compute_estimates(self) -> list[Estimate]:
        """Return one estimate per quantity, with points along the first axis."""
        estimates: list[Estimate] = []
        for index, chunk, samples in self._iterate_samples():
            estimate = self.quantities[index].estimate(*samples, method=self.interval)
            if index == len(estimates):
                shape = len(self.points), *estimate.value.shape[1:]
                estimates.append(
                    Estimate(*(np.empty(shape, chunk_array.dtype) for chunk_array in estimate))
                )
            for array, chunk_array in zip(estimates[index], estimate, strict=True):
                array[chunk] = chunk_array
        for quantity, result in zip(self.quantities, estimates, strict=True):
            if self.is_explicit and isinstance(quantity, MedianTime):
                quantity.warn_if_coarse(self.results, result.value)
        return estimates

    def compute_paired_values(self) -> np.ndarray:
        """Return [quantity, point or control, point]: the values that the differences compare."""
        values = np.empty((len(self.quantities), 2, len(self.points)))
        for index, chunk, samples in self._iterate_samples():
            values[index, :, chunk] = self.quantities[index].compute_values(*samples)
        return values

    def compute_sign_tests(self, estimates: list[Estimate]) -> list[SignTest]:
        """Return one per quantity, given the result of `compute_estimates`. Requires `controls`."""
        counts = np.empty((len(self.quantities), 2, 2, len(self.points)), np.int64)
        for index, chunk, samples in self._iterate_samples():
            counts[index, ..., chunk] = self.quantities[index].count_signs(*samples)
        # A share without events has no test, but a time without a median still has its signs.
        run_counts = (
            estimate.runs * (isinstance(quantity, MedianTime) | ~np.isnan(estimate.value))
            for quantity, estimate in zip(self.quantities, estimates, strict=True)
        )
        return list(map(compute_sign_test, counts, run_counts, strict=True))


def _check_unique_seeds(results: Results) -> None:
    seeds = np.sort(results.study.seeds)
    if (duplicates := seeds[1:][seeds[1:] == seeds[:-1]]).size:
        raise FastlexError(
            f"{results.name} has seed {duplicates[0]} more than once, but intervals and tests need "
            "independent runs. Use drop_duplicates('seed')."
        )


def build_query(
    results: Results,
    default_names: Sequence[str] | None,
    *,
    measure: Any = None,
    at: Mapping[str, Any] | None = None,
    after: Any = None,
    versus: Mapping[str, Any] | None = None,
    time_to: str | None = None,
    hold: Any = None,
    interval: str = CONSERVATIVE,
) -> Query:
    """Validate the options of `summary`. `default_names` applies if `measure` is None."""
    _check_unique_seeds(results)
    interval = resolve_name(interval, METHOD_NAMES, "interval method")
    after = None if after is None else parse_int(after, "after", 0, int(results.steps[-1]) - 1)
    bins, points = select_bins(results, after), results.select_points(at)
    selected = quantities.select_quantities(results, measure, default_names, bins)
    if time_to is not None:
        hold_steps = parse_int(0 if hold is None else hold, "hold", 0, MAX_STEPS)
        selected = [
            *selected * (measure is not None),
            *quantities.build_event_quantities(results, time_to, after or 0, hold_steps),
        ]
    elif hold is not None:
        raise FastlexError(t"{Option('hold')} needs a condition, given with {Option('time_to')}.")
    points, controls, control = (
        pair_with_controls(results, points, versus) if versus else (points, None, {})
    )
    is_explicit = measure is not None or time_to is not None
    return Query(results, points, selected, bins, controls, control, is_explicit, interval)
