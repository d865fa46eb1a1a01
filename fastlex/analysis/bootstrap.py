"""Percentile bootstrap intervals, resampling seeds."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastlex.analysis.intervals import CONFIDENCE_LEVEL, Estimate, stack_terms

RESAMPLE_COUNT = 2000
BATCH_VALUES = 2**20  # resampled seed indices per batch


@np.errstate(invalid="ignore", divide="ignore")
def _compute_statistic(terms: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return [..., resample] from `terms` [term, run, ...] and run `indices` [resample, run]."""
    counts = np.array([np.bincount(row, minlength=terms.shape[1]) for row in indices])
    sums = np.tensordot(terms, counts, axes=(1, 1))
    ratios = sums[::2] / sums[1::2]
    return ratios[0] - ratios[1] if len(ratios) == 2 else ratios[0]


def _compute_interval(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper limits [estimate] from `terms` [term, run, estimate]."""
    from scipy.stats import DegenerateDataWarning, bootstrap

    with warnings.catch_warnings(action="ignore", category=DegenerateDataWarning):
        return bootstrap(
            (np.arange(terms.shape[1]),),
            lambda indices, axis: _compute_statistic(terms, indices),
            n_resamples=RESAMPLE_COUNT,
            batch=max(1, BATCH_VALUES // terms.shape[1]),
            confidence_level=CONFIDENCE_LEVEL,
            method="percentile",
            rng=0,
        ).confidence_interval


def bootstrap_ratio(chunks: Iterable[list[Any]]) -> Estimate:
    """Estimate a ratio of sums, or a difference of two, with a bootstrap interval.

    Each chunk holds the arguments of `RatioAccumulator.add` for some seeds. Only runs without NaN
    are resampled, each together with its control. The interval is NaN for fewer than 2 runs, or if
    a resample has a denominator of 0.
    """
    term_chunks, valid_chunks = zip(*(stack_terms(*terms) for terms in chunks), strict=True)
    terms = np.concatenate(term_chunks, axis=1)  # [term, seed, ...]
    is_valid = np.concatenate(valid_chunks)
    run_counts = is_valid.sum(axis=0)
    value = _compute_statistic(terms, np.arange(len(is_valid))[None])[..., 0]
    low, high = np.full((2, *value.shape), np.nan)
    # With the valid runs first, estimates that have the same run count can share resamples.
    terms = np.take_along_axis(terms, np.argsort(~is_valid, axis=0, stable=True)[None], axis=1)
    for run_count in np.unique(run_counts[run_counts > 1]):
        mask = run_counts == run_count
        low[mask], high[mask] = _compute_interval(terms[:, :run_count, mask])
    return Estimate(value, low, high, run_counts)
