"""Means of stored measures over runs, and shares pooled over runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastlex.analysis.bootstrap import bootstrap_ratio
from fastlex.analysis.intervals import BOOTSTRAP, METHOD_NAMES, Estimate, RatioAccumulator
from fastlex.analysis.samples import Sample
from fastlex.analysis.sign_test import count_share_signs, count_signs


def sum_over_bins(values: np.ndarray) -> np.ndarray:
    """Sum [..., bin] over bins, skipping NaN. The sum is NaN if every bin is."""
    totals = np.einsum("...b->...", values, dtype=np.float64)
    if (has_nan := np.isnan(totals)).any():
        is_all_nan = np.isnan(values[has_nan]).all(axis=-1)
        totals[has_nan] = np.where(is_all_nan, np.nan, np.nansum(values[has_nan], axis=-1))
    return totals


@np.errstate(invalid="ignore")
def average_over_bins(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Average [..., bin] over bins, weighted by `lengths` [bin] and skipping NaN."""
    means = np.einsum("...b,b->...", values, lengths.astype(np.float64)) / lengths.sum()
    if (has_nan := np.isnan(means)).any():
        means[has_nan] = sum_over_bins(values[has_nan] * lengths) / (
            ~np.isnan(values[has_nan]) @ lengths
        )
    return means


@dataclass(frozen=True)
class Average:
    """The mean of the measure or share `name` over `bins`, or in each bin if `per_bin`."""

    name: str
    label: str
    bins: slice
    per_bin: bool = False

    def expand_over_bins(self, bins: slice) -> Average:
        return replace(self, bins=bins, per_bin=True)

    def _read_terms(self, sample: Sample, seeds: np.ndarray) -> list[Any]:
        """Return each run's numerator and denominator, as [seed, point] or [seed, point, bin]."""
        if sample.is_share(self.name):
            counts = sample.read_share_counts(self.name, seeds, self.bins)
            return counts if self.per_bin else list(map(sum_over_bins, counts))
        values = sample.read_scaled_values(self.name, seeds, self.bins)
        lengths = sample.results.bin_lengths[self.bins]
        return [values if self.per_bin else average_over_bins(values, lengths), 1]

    def _read_chunks(self, *samples: Sample) -> Iterator[list[Any]]:
        """Yield the terms of all `samples`, for one chunk of seeds at a time."""
        for seeds in samples[0].iterate_seed_chunks():
            yield [term for sample in samples for term in self._read_terms(sample, seeds)]

    def pool_runs(self, *samples: Sample) -> RatioAccumulator:
        accumulator = RatioAccumulator()
        for terms in self._read_chunks(*samples):
            accumulator.add(*terms)
        return accumulator

    def compute_values(self, *samples: Sample) -> np.ndarray:
        """Return [sample, point], over the seeds that have a value in all `samples`."""
        return self.pool_runs(*samples).compute_ratios()

    def count_signs(self, sample: Sample, control: Sample) -> np.ndarray:
        counts = np.zeros((2, 2, len(sample.points)), np.int64)
        for seeds in sample.iterate_seed_chunks():
            run_terms, control_terms = (self._read_terms(s, seeds) for s in (sample, control))
            if sample.is_share(self.name):
                counts += count_share_signs(
                    run_terms, control_terms, sample.results.study.seeds[seeds]
                )
            else:  # at the stored precision, so that the summation order cannot break a tie
                values, controls = (t[0].astype(np.float32) for t in (run_terms, control_terms))
                if tolerance := max(s.results.relative_error for s in (sample, control)):
                    values = np.where(np.isclose(values, controls, tolerance, 0), controls, values)
                counts += count_signs(values, controls)
        return counts

    def get_method_name(self, method: str, is_difference: bool) -> str:
        return METHOD_NAMES[method]

    def estimate(self, *samples: Sample, method: str) -> Estimate:
        """Estimate the value of one sample, or its difference from a second (the control)."""
        if method == BOOTSTRAP:
            return bootstrap_ratio(self._read_chunks(*samples))
        agent_counts = np.min([sample.get_agent_counts(self.name) for sample in samples], axis=0)
        agent_counts = agent_counts[:, None] if self.per_bin else agent_counts
        if samples[0].is_share(self.name):
            return self.pool_runs(*samples).estimate(agents=agent_counts, method=method)
        measure_tables = [sample.results.measures for sample in samples]
        min_upper_bound = np.zeros(())
        # A share's numerator may be 0 in most runs and reach its denominator in a few.
        shares = samples[0].results.study.shares.values()
        denominator_names = {share.numerator: share.denominator for share in shares}
        denominator_name = denominator_names.get(self.name, "")
        if all(denominator_name in table for table in measure_tables):
            min_upper_bound = replace(self, name=denominator_name).compute_values(*samples)
        # Samples from different worlds can have different ranges.
        min_value = min(table[self.name].min_value for table in measure_tables)
        max_value = max(table[self.name].max_value for table in measure_tables)
        return self.pool_runs(*samples).estimate(
            min_value, max_value, min_upper_bound, agent_counts, method
        )
