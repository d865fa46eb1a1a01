"""The share of runs that meet a condition, and the median time until they do."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastlex.analysis import intervals
from fastlex.analysis.bootstrap import bootstrap_ratio
from fastlex.analysis.conditions import Condition
from fastlex.analysis.intervals import (
    BOOTSTRAP,
    CENSORED,
    CONSERVATIVE,
    METHOD_NAMES,
    Estimate,
    RatioAccumulator,
)
from fastlex.analysis.samples import Sample
from fastlex.analysis.sign_test import count_signs
from fastlex.errors import FastlexError
from fastlex.storage.results import Results

MAX_RELATIVE_RESOLUTION = 0.1  # bin length / median time above which a warning is issued


@dataclass(frozen=True)
class ReachedShare:
    """The share of runs that meet `condition`: ever, or by the end of each of `bins`."""

    name: str
    label: str
    condition: Condition
    bins: slice | None = None

    def expand_over_bins(self, bins: slice) -> ReachedShare:
        return replace(self, bins=bins)

    def _count_reached(self, times: np.ndarray, results: Results) -> np.ndarray:
        if self.bins is None:
            return np.count_nonzero(times < CENSORED, axis=0)
        deadlines = results.steps[self.bins] - self.condition.after
        return np.array([np.searchsorted(np.sort(t), deadlines, side="right") for t in times.T])

    def _read_chunks(self, *samples: Sample) -> Iterator[list[Any]]:
        """Yield ratio terms per chunk of seeds. The numerator is 1 or 0, or NaN if not done."""
        deadlines: Any = CENSORED - 1
        all_times = [self.condition.get_event_times(sample) for sample in samples]
        if self.bins is not None:
            deadlines = samples[0].results.steps[self.bins] - self.condition.after
            all_times = [times[..., None] for times in all_times]
        for seeds in samples[0].iterate_seed_chunks():
            chunks = (times[seeds] for times in all_times)
            indicators = (
                np.where(times > CENSORED, np.nan, times <= deadlines) for times in chunks
            )
            yield [term for indicator in indicators for term in (indicator, 1)]

    def _pool_runs(self, *samples: Sample) -> RatioAccumulator:
        accumulator = RatioAccumulator()
        for terms in self._read_chunks(*samples):
            accumulator.add(*terms)
        return accumulator

    def compute_values(self, *samples: Sample) -> np.ndarray:
        """Return [sample, point], over the seeds that are done in all `samples`."""
        return self._pool_runs(*samples).compute_ratios()

    def count_signs(self, sample: Sample, control: Sample) -> np.ndarray:
        """The sign test of these counts is McNemar's exact test."""
        chunks = self._read_chunks(sample, control)
        return np.sum([count_signs(terms[0], terms[2]) for terms in chunks], axis=0)

    def get_method_name(self, method: str, is_difference: bool) -> str:
        if method == CONSERVATIVE:
            return "adjusted Wald" if is_difference else "Clopper-Pearson"
        return METHOD_NAMES[method]

    def estimate(self, *samples: Sample, method: str) -> Estimate:
        if method == BOOTSTRAP:
            return bootstrap_ratio(self._read_chunks(*samples))
        if method != CONSERVATIVE:
            return self._pool_runs(*samples).estimate(method=method)
        results, times = (
            samples[0].results,
            [self.condition.get_event_times(sample) for sample in samples],
        )
        later_times = np.maximum(*times) if len(times) == 2 else times[0]
        run_count = np.count_nonzero(later_times <= CENSORED, axis=0)
        run_count, both_count = (
            run_count if self.bins is None else run_count[:, None],
            self._count_reached(later_times, results),
        )
        if len(times) == 1:
            return intervals.estimate_proportion(both_count, run_count)
        gained, lost = (
            self._count_reached(np.where(later_times > CENSORED, CENSORED, t), results)
            for t in times
        )
        return intervals.estimate_proportion_difference(
            gained - both_count, lost - both_count, run_count
        )


@dataclass(frozen=True)
class MedianTime:
    """The median steps until `condition` is met. `reached_name` names its `ReachedShare`."""

    name: str
    label: str
    condition: Condition
    reached_name: str

    def expand_over_bins(self, bins: slice) -> MedianTime:
        raise FastlexError(f"{self.name} has no time series. Use {self.reached_name} instead.")

    def get_max_time(self, results: Results) -> int:
        """Return the latest observable time. Later times are censored."""
        return int(self.condition.get_observable_times(results)[-1])

    def get_resolution(self, results: Results) -> int:
        return int(np.diff(self.condition.get_observable_times(results), prepend=0).max())

    def compute_values(self, *samples: Sample) -> np.ndarray:
        """Return the medians [sample, point], over the seeds that are done in all `samples`."""
        times = np.array([self.condition.get_event_times(sample) for sample in samples])
        times[:, times.max(axis=0) > CENSORED] = CENSORED + 1
        return np.array([intervals.estimate_censored_median(part).value for part in times])

    def count_signs(self, sample: Sample, control: Sample) -> np.ndarray:
        """A censored time exceeds every observed one, and two censored times are a tie."""
        times, control_times = (
            self.condition.get_event_times(sample),
            self.condition.get_event_times(control),
        )
        is_done = np.maximum(times, control_times) <= CENSORED
        return count_signs(times * is_done, control_times * is_done)

    def get_method_name(self, method: str, is_difference: bool) -> str:
        return "order statistics"

    def estimate(self, *samples: Sample, method: str) -> Estimate:
        """`method` has no effect: a censored median may be infinite, and has no standard error."""
        times = [self.condition.get_event_times(sample) for sample in samples]
        if len(times) == 1:
            return intervals.estimate_censored_median(times[0])
        return intervals.estimate_median_difference(
            times[0], times[1], self.get_max_time(samples[0].results)
        )

    def warn_if_coarse(self, results: Results, times: np.ndarray) -> None:
        resolution = self.get_resolution(results)
        shortest = np.abs(times[np.isfinite(times)]).min(initial=np.inf)
        if resolution > 1 and (
            resolution > MAX_RELATIVE_RESOLUTION * shortest or 0 < self.condition.hold < resolution
        ):
            warnings.warn(
                f"The bins are too coarse for {self.name}: runs are sampled "
                f"every {resolution:,} steps, so a time can be off by that much. "
                "Sweep again with a smaller bin.",
                stacklevel=4,
            )
