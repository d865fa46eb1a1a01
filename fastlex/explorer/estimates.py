"""The curves and table values of the runs that have finished, as `plot` and `summary` give them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastlex.analysis.averages import Average
from fastlex.analysis.formatting import format_estimate
from fastlex.analysis.intervals import CONSERVATIVE, Estimate
from fastlex.analysis.queries import build_query, format_bin_range
from fastlex.analysis.samples import Sample
from fastlex.explorer.sampling import RunSample
from fastlex.explorer.settings import filter_measures

MAX_DRAWN_BINS = 500


@dataclass(frozen=True)
class Curve:
    """One measure of one setting: `series` [bin] at `steps`, and `mean` over `bin_range`."""

    label: str
    steps: np.ndarray
    series: Estimate
    mean: Estimate
    bin_range: str


def format_scalar_estimate(estimate: Estimate) -> tuple[str, str]:
    """Return the texts of the value and of its interval."""
    return format_estimate(float(estimate.value), float(estimate.low), float(estimate.high))


def compute_curves(sample: RunSample, measures: Sequence[str]) -> dict[str, Curve]:
    """Return a curve per recorded measure, or none before the first run has finished."""
    measures = filter_measures(measures, sample.study)
    if not (run_count := sample.run_count) or not measures:
        return {}
    results = sample.get_results(run_count)
    query = build_query(results, None, measure=measures)
    stride = -(-len(results.steps) // MAX_DRAWN_BINS)
    bins, samples = slice(stride - 1, None, stride), [Sample(results, query.points)]
    return {
        quantity.name: Curve(
            quantity.label,
            results.steps[bins],
            quantity.expand_over_bins(bins).estimate(*samples, method=CONSERVATIVE).select(0),
            quantity.estimate(*samples, method=CONSERVATIVE).select(0),
            format_bin_range(results, query.bins),
        )
        for quantity in query.quantities
        if isinstance(quantity, Average)
    }


def compute_differences(
    sample: RunSample, other: RunSample, measures: Sequence[str]
) -> dict[str, Estimate]:
    """Return the means of `sample` less those of `other`, paired by seed, if their bins agree."""
    measures = filter_measures(measures, sample.study, other.study)
    run_count = min(sample.run_count, other.run_count)
    pair = [sample.get_results(run_count), other.get_results(run_count)]
    if not run_count or not measures or not np.array_equal(pair[0].steps, pair[1].steps):
        return {}
    query = build_query(pair[0], None, measure=measures)
    samples = [Sample(results, query.points) for results in pair]
    return {q.name: q.estimate(*samples, method=CONSERVATIVE).select(0) for q in query.quantities}
