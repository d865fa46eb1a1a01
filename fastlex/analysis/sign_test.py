"""The exact sign test of runs against the controls with the same seeds."""

from typing import NamedTuple

import numpy as np


class SignTest(NamedTuple):
    """Per point, the two-sided p-value, and the shares of runs above and below their control."""

    p_value: np.ndarray
    share_higher: np.ndarray
    share_lower: np.ndarray


def _compare_values(values: np.ndarray, controls: np.ndarray | int) -> np.ndarray:
    return np.count_nonzero([values > controls, values < controls], axis=1)


def count_signs(values: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Return [observed or tested, higher or lower, point] from two [seed, point] arrays.

    Ties and NaN are omitted. The observed and tested counts differ only in `count_share_signs`.
    """
    return np.stack([_compare_values(values, controls)] * 2)


def _hash_to_uniform(seeds: np.ndarray, *counts: np.ndarray) -> np.ndarray:
    """Return [seed, point] variates in [0, 1) that depend only on a run's seed and `counts`.

    Without `counts`, every test would use the same variates, and share any bias that they have.
    """
    from pandas.util import hash_array

    keys = hash_array(seeds)[:, None]
    for count in counts:
        keys = hash_array((keys + np.nan_to_num(count).astype(np.uint64)).ravel())
        keys = keys.reshape(count.shape)
    return (keys >> 11) / 2**53


def count_share_signs(
    run_terms: list[np.ndarray], control_terms: list[np.ndarray], seeds: np.ndarray
) -> np.ndarray:
    """Like `count_signs` for shares, whose tested signs compare equal numbers of events.

    Raw shares would bias the test: with equal probabilities near 1, the run with fewer events
    usually has the higher share. So the run with more events is subsampled without replacement to
    the other's denominator. The terms are [numerator or denominator, seed, point], and `seeds`
    holds the seed of each row.
    """
    from scipy.stats import hypergeom

    run, control = np.rint(run_terms), np.rint(control_terms)
    is_larger = run[1] > control[1]
    large_numerator, large_denominator = np.where(is_larger, run, control)
    small_numerator, small_denominator = np.where(is_larger, control, run)
    uniforms = _hash_to_uniform(seeds, large_numerator, large_denominator, small_denominator)
    # Inverse transform sampling: the subsample's count is the least k with cdf(k) > uniform.
    cdf_below, cdf_at = (
        hypergeom.cdf(count, large_denominator, large_numerator, small_denominator)
        for count in (small_numerator - 1, small_numerator)
    )
    large_signs = (uniforms >= cdf_at).astype(int) - (uniforms < cdf_below)
    observed = _compare_values(run[0] * control[1], control[0] * run[1])
    return np.stack([observed, _compare_values(np.where(is_larger, large_signs, -large_signs), 0)])


@np.errstate(invalid="ignore")
def compute_sign_test(sign_counts: np.ndarray, run_count: np.ndarray) -> SignTest:
    """`sign_counts` is as from `count_signs`. `run_count` counts all pairs, ties included."""
    from scipy.stats import binom

    observed, tested = sign_counts
    p_value = np.minimum(1, 2 * binom.cdf(tested.min(axis=0), tested.sum(axis=0), 0.5))
    return SignTest(np.where(run_count > 0, p_value, np.nan), *observed / run_count)
