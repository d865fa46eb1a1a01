"""Estimates with 95% intervals. Runs are the independent units, and come along the first axis."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

CONFIDENCE_LEVEL = 0.95
TAIL_PROBABILITY = (1 - CONFIDENCE_LEVEL) / 2
# Small samples often miss rare extreme runs, so each interval limit includes a pseudo-run of weight
# max(PSEUDO_RUN_WEIGHT, PSEUDO_AGENT_WEIGHT / agents). tests/test_coverage.py checks the coverage.
PSEUDO_RUN_WEIGHT, PSEUDO_AGENT_WEIGHT = 0.2, 0.9
CENSORED = 2**30  # the time of an event that never occurs; larger values mark unfinished runs

# The values of the option `interval`, and the methods' names in tables and captions
CONSERVATIVE, STUDENT, BOOTSTRAP = "conservative", "t", "bootstrap"
METHOD_NAMES = {
    CONSERVATIVE: "conservative t",
    STUDENT: "Student's t",
    BOOTSTRAP: "percentile bootstrap",
}


class Estimate(NamedTuple):
    """Values, interval limits and run counts. NaN is missing; an infinite time is censored."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    runs: np.ndarray

    def select(self, index: Any) -> Estimate:
        return Estimate(*(part[index] for part in self))


def _map_unique(function: Any, counts: np.ndarray) -> np.ndarray:
    """Apply the slow `function` once per unique value of `counts`."""
    distinct, inverse = np.unique(counts, return_inverse=True)
    return function(distinct)[inverse]


def stack_terms(*terms: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return [term, seed, ...], and the mask of runs without a NaN term. The other runs are 0."""
    stacked = np.stack(np.broadcast_arrays(*terms), dtype=np.float64)
    valid: Any = ~np.isnan(stacked).any(axis=0)
    if not valid.all():
        stacked[:, ~valid] = 0
    return stacked, valid


class RatioAccumulator:
    """Running sums for sum(numerator) / sum(denominator), or a difference of two such ratios.

    A mean is the case where the denominator is 1.
    """

    def __init__(self) -> None:
        self.run_count: Any = 0
        self._sums: Any = 0  # [term, ...]
        self._products: Any = 0  # [term, term, ...]
        self._min_numerator: Any = 0  # [ratio, ...], over the runs and 0
        self._max_numerator: Any = 0

    @np.errstate(invalid="ignore")
    def add(self, *terms: Any) -> RatioAccumulator:
        """Add a numerator and a denominator [seed, ...], and optionally those of the control.

        A seed with NaN in any term is omitted.
        """
        stacked, valid = stack_terms(*terms)
        if len(valid) > valid[0].size:  # NumPy reduces fastest along the contiguous axis
            stacked = np.moveaxis(np.moveaxis(stacked, 1, -1).copy(), -1, 1)
        self.run_count = self.run_count + np.einsum("r...->...", valid, dtype=np.int64)
        self._sums = self._sums + stacked.sum(axis=1)
        self._products = self._products + np.einsum("ir...,jr...->ij...", stacked, stacked)
        self._min_numerator = np.minimum(self._min_numerator, stacked[::2].min(axis=1))
        self._max_numerator = np.maximum(self._max_numerator, stacked[::2].max(axis=1))
        return self

    @np.errstate(invalid="ignore", divide="ignore")
    def compute_ratios(self) -> np.ndarray:
        """Return [ratio, ...]: the ratio, then the control's if there is one."""
        return self._sums[::2] / self._sums[1::2]

    def _get_pseudo_run_bounds(
        self, min_value: float, max_value: float, min_upper_bound: Any
    ) -> tuple[Any, Any]:
        """Return the range's limits, with an infinite one replaced by twice the extreme value."""
        is_all_zero = self._min_numerator == self._max_numerator
        low = 2 * self._min_numerator - is_all_zero if np.isinf(min_value) else min_value
        high = (
            np.fmax(2 * self._max_numerator + is_all_zero, min_upper_bound)
            if np.isinf(max_value)
            else max_value
        )
        return low, high

    @np.errstate(invalid="ignore", divide="ignore")
    def estimate(
        self,
        min_value: float = 0,
        max_value: float = 1,
        min_upper_bound: Any = 0,
        agents: Any = np.inf,
        method: str = CONSERVATIVE,
    ) -> Estimate:
        """Return Student's t interval of the linearised ratio (the delta method).

        Unless `method` is STUDENT, each limit includes a fractional pseudo-run at `min_value` or
        `max_value`. If `max_value` is infinite, that pseudo-run is at least `min_upper_bound`.
        `agents` is the agent count per point, which sets the pseudo-run's minimum weight.
        """
        from scipy.special import stdtrit

        pseudo_weight = np.maximum(PSEUDO_RUN_WEIGHT, PSEUDO_AGENT_WEIGHT / agents)
        runs, mean_denominators = self.run_count, self._sums[1::2] / self.run_count
        ratios, is_paired = self.compute_ratios(), len(mean_denominators) == 2
        gradient = np.stack([np.ones_like(ratios), -ratios], axis=1) / mean_denominators[:, None]
        gradient[1:] *= -1
        gradient = gradient.reshape(self._sums.shape)
        sum_of_squares = np.maximum(
            np.einsum("i...,ij...,j...->...", gradient, self._products, gradient), 0
        )

        # If events are rare, increase the weight so that the pseudo-run has at least one event.
        weight = np.where(
            mean_denominators == 1, 1, np.maximum(1, 1 / (pseudo_weight * mean_denominators))
        )
        low, high = self._get_pseudo_run_bounds(min_value, max_value, min_upper_bound)
        distance_to_low, distance_to_high = (
            weight * np.abs(ratios - low),
            weight * np.abs(high - ratios),
        )
        total_weight, t_quantile = (
            runs + pseudo_weight,
            _map_unique(lambda n: stdtrit(n - 1, 1 - TAIL_PROBABILITY), runs),
        )

        def compute_margin(distance: np.ndarray) -> np.ndarray:
            if method == STUDENT:
                return t_quantile * np.sqrt(sum_of_squares / runs / (runs - 1))
            padded_squares = sum_of_squares + pseudo_weight * runs / total_weight * distance**2
            return pseudo_weight * distance / total_weight + t_quantile * np.sqrt(
                padded_squares / total_weight / (total_weight - 1)
            )

        if is_paired:
            value, min_value, max_value = (
                ratios[0] - ratios[1],
                min_value - max_value,
                max_value - min_value,
            )
            low_distance, high_distance = (
                np.maximum(distance_to_low[0], distance_to_high[1]),
                np.maximum(distance_to_high[0], distance_to_low[1]),
            )
        else:
            value, low_distance, high_distance = ratios[0], distance_to_low[0], distance_to_high[0]
        lowest, highest = np.fmin(min_value, value), np.fmax(max_value, value)
        return Estimate(
            value,
            np.maximum(value - compute_margin(low_distance), lowest),
            np.minimum(value + compute_margin(high_distance), highest),
            runs,
        )


@np.errstate(invalid="ignore")
def estimate_proportion(success_count: Any, runs: Any) -> Estimate:
    """Return the Clopper-Pearson interval. Wilson's covers as little as 84% near 0 and 1."""
    from scipy.special import betaincinv

    success_count, runs = np.broadcast_arrays(success_count, runs)

    def compute_lower_limit(success_count: np.ndarray) -> np.ndarray:
        pairs = success_count + 1j * (runs - success_count)  # packed, for np.unique
        limit = _map_unique(
            lambda pair: betaincinv(pair.real, pair.imag + 1, TAIL_PROBABILITY), pairs
        )
        return np.where(runs == 0, np.nan, np.where(success_count == 0, 0, limit))

    return Estimate(
        success_count / runs,
        compute_lower_limit(success_count),
        1 - compute_lower_limit(runs - success_count),
        runs,
    )


@np.errstate(invalid="ignore", divide="ignore")
def estimate_proportion_difference(gained: Any, lost: Any, runs: Any) -> Estimate:
    """Estimate a difference of paired proportions from the counts of discordant pairs.

    The interval is Wald's, with 1 added to both `gained` and `lost`, and a continuity correction.
    """
    gained, lost, runs = np.broadcast_arrays(gained, lost, runs)
    value, total = (gained - lost) / runs, np.where(runs > 1, runs + 2, np.nan)
    centre = (gained - lost) / total
    error = np.sqrt(((gained + lost + 2) / total - centre**2) / total)
    margin = NormalDist().inv_cdf(1 - TAIL_PROBABILITY) * error + 0.5 / total
    low, high = np.clip(centre - margin, -1, value), np.clip(centre + margin, value, 1)
    return Estimate(value, low, high, runs)


def _compute_interval_ranks(runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the 0-based ranks that bound the median's interval; out of range if too few runs."""
    from scipy.special import bdtrik

    def compute_lower_rank(counts: np.ndarray) -> np.ndarray:
        rank = np.floor(bdtrik(TAIL_PROBABILITY, np.maximum(counts, 1), 0.5))
        return np.where(counts >= -np.log2(TAIL_PROBABILITY), rank, -1).astype(int)

    lower_rank = _map_unique(compute_lower_rank, runs)
    return lower_rank, runs - 1 - lower_rank


def _get_order_statistic(
    sorted_values: np.ndarray, rank: np.ndarray, runs: np.ndarray
) -> np.ndarray:
    """Index [seed, point] by `rank` [point]. CENSORED becomes infinity, an invalid rank NaN."""
    values = np.take_along_axis(
        sorted_values, np.clip(rank, 0, len(sorted_values) - 1)[None], axis=0
    )[0]
    values = np.where(np.abs(values) == CENSORED, np.copysign(np.inf, values), values)
    return np.where((rank >= 0) & (rank < runs), values, np.nan)


def estimate_censored_median(times: np.ndarray) -> Estimate:
    """Return the median of [seed, point]. With one censoring step, it equals Kaplan-Meier's."""
    runs, sorted_values = np.count_nonzero(times <= CENSORED, axis=0), np.sort(times, axis=0)
    ranks = (runs - 1) // 2, *_compute_interval_ranks(runs)
    value, low, high = (_get_order_statistic(sorted_values, rank, runs) for rank in ranks)
    return Estimate(value, low, high, runs)


def estimate_median_difference(times: np.ndarray, control: np.ndarray, limit: int) -> Estimate:
    """Return the median over seeds of `times - control`, both [seed, point].

    Times above `limit` are CENSORED. The value omits seeds where both times are censored, and is
    NaN if those are the majority. The interval is valid for any true values of the censored times.
    """
    is_done = (times <= CENSORED) & (control <= CENSORED)
    is_censored, is_control_censored = times == CENSORED, control == CENSORED
    clipped_delays = np.minimum(times, limit) - np.minimum(control, limit)

    def get_delay_statistic(delays: np.ndarray, mask: np.ndarray, rank_index: int) -> np.ndarray:
        runs = np.count_nonzero(mask, axis=0)
        rank = ((runs - 1) // 2, *_compute_interval_ranks(runs))[rank_index]
        return _get_order_statistic(
            np.sort(np.where(mask, delays, CENSORED + 1), axis=0), rank, runs
        )

    min_delays, max_delays = (
        np.where(is_control_censored, -CENSORED, clipped_delays),
        np.where(is_censored, CENSORED, clipped_delays),
    )
    has_event = is_done & ~(is_censored & is_control_censored)
    median = get_delay_statistic(np.where(is_censored, max_delays, min_delays), has_event, 0)
    run_count = np.count_nonzero(is_done, axis=0)
    return Estimate(
        np.where(2 * np.count_nonzero(has_event, axis=0) >= run_count, median, np.nan),
        get_delay_statistic(min_delays, is_done, 1),
        get_delay_statistic(max_delays, is_done, 2),
        run_count,
    )
