"""The papers' claims, each as a test on a sweep. The statements are paraphrased."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from fastlex.analysis.intervals import Estimate, RatioAccumulator, estimate_proportion
from fastlex.analysis.summaries import summary
from fastlex.model.parameters import PRESETS
from fastlex.papers.experiments import LATE_START_STEP_1999

MIN_STABLE_BINS = 10
HOLDS, FAILS, UNDECIDED = "holds", "does not hold", "undecided"


@dataclass(frozen=True)
class Claim:
    """The paper's statement holds if the quantity lies between `min_value` and `max_value`."""

    statement: str
    quantity: str
    estimate: Estimate
    min_value: float = -math.inf
    max_value: float = math.inf

    @property
    def test(self) -> str:
        if math.isinf(self.max_value):
            return f"{self.quantity} is above {self.min_value:.3g}"
        if math.isinf(self.min_value):
            return f"{self.quantity} is below {self.max_value:.3g}"
        return f"{self.quantity} is between {self.min_value:.3g} and {self.max_value:.3g}"

    @property
    def verdict(self) -> str:
        """HOLDS or FAILS if the interval is entirely inside or outside the range, or UNDECIDED."""
        low, high = self.estimate.low, self.estimate.high
        if self.min_value < low and high < self.max_value:
            return HOLDS
        return FAILS if high <= self.min_value or low >= self.max_value else UNDECIDED


def _estimate_mean(per_run: np.ndarray, min_value: float = 0, max_value: float = 1) -> Estimate:
    return RatioAccumulator().add(per_run[:, None], 1).estimate(min_value, max_value).select(0)


def _estimate_difference(per_run: np.ndarray) -> Estimate:
    return _estimate_mean(per_run, min_value=-1)


def _estimate_share(per_run: np.ndarray) -> Estimate:
    return estimate_proportion(per_run.sum(), len(per_run))


def _find_first_bin(reached: np.ndarray) -> np.ndarray:
    """Return the first True index in each row of [seed, bin], or infinity if there is none."""
    return np.where(reached.any(axis=1), reached.argmax(axis=1), np.inf)


def evaluate_claims_1998(
    preset_name: str, runs: xr.Dataset, without_feedback: xr.Dataset
) -> Iterator[Claim]:
    """Both datasets hold one point of the preset `preset_name`, with the same seeds."""
    preset, steps = PRESETS[preset_name], runs["step"].values
    late, start = steps > preset["steps"] // 2, int(np.searchsorted(steps, preset["silent_steps"]))

    def compute_late_mean(measure: str, dataset: xr.Dataset = runs) -> np.ndarray:
        return dataset[measure].values[:, late].mean(axis=1, dtype=np.float64)

    success, coherence, specificity = (
        runs[name].values for name in ("success", "coherence", "specificity")
    )
    silent_success = success[:, start - 4 : start + 1].mean(axis=1)
    early_success, late_success = (
        success[:, start + 1 : start + 6].mean(axis=1),
        compute_late_mean("success"),
    )
    shared_windows: Any = sliding_window_view(
        (coherence == 1) & (specificity == 1), MIN_STABLE_BINS, axis=1
    )

    yield Claim(
        "Trees split only S3, into four situations",
        "the share of such trees when signalling starts",
        _estimate_mean(runs["ideal_trees"].values[:, start]),
        min_value=0.9,
    )
    yield Claim(
        "Success drops when signalling starts",
        "the drop between the 1,000 steps before and after",
        _estimate_difference(silent_success - early_success),
        min_value=0.05,
    )
    yield Claim(
        "Success then recovers",
        "the late gain less half of that drop",
        _estimate_difference(late_success - early_success - (silent_success - early_success) / 2),
        min_value=0,
    )
    yield Claim(
        "Success ends only slightly lower",
        "the loss from before signalling to late",
        _estimate_difference(silent_success - late_success),
        max_value=0.1,
    )
    yield Claim(
        "Signals decide about half of the turns",
        "late signal use",
        _estimate_mean(compute_late_mean("signal_use")),
        0.4,
        0.6,
    )
    yield Claim(
        "Coherence rises before specificity",
        "the share of runs in which it reaches 0.9 first",
        _estimate_share(_find_first_bin(coherence >= 0.9) < _find_first_bin(specificity >= 0.9)),
        min_value=0.5,
    )
    yield Claim(
        "Coherence and specificity both reach 1 for a while",
        f"the share of runs in which they do for {MIN_STABLE_BINS} bins in a row",
        _estimate_share(np.any(shared_windows.all(axis=-1), axis=1)),
        min_value=0.9,
    )
    yield Claim(
        "Coherence then varies between 0.8 and 1",
        "the share of late bins in that range",
        _estimate_mean((coherence[:, late] >= 0.8).mean(axis=1)),
        min_value=0.95,
    )
    yield Claim(
        "Feedback is what repairs homonyms",
        "the late specificity that feedback adds",
        _estimate_difference(
            compute_late_mean("specificity") - compute_late_mean("specificity", without_feedback)
        ),
        min_value=0.1,
    )
    yield Claim(
        "The words inform",
        "the late information of a word about the predator, in bits,",
        _estimate_mean(
            compute_late_mean("mutual_information"), max_value=math.log2(preset["predators"] + 1)
        ),
        min_value=1,
    )
    yield Claim(
        "The lexicon lasts",
        "the late share of preferred words that change within a bin",
        _estimate_mean(compute_late_mean("word_change")),
        max_value=0.1,
    )


def evaluate_claims_1999(runs: xr.Dataset) -> Iterator[Claim]:
    late, first = runs.sel(step=slice(LATE_START_STEP_1999 + 1, None)), runs.isel(step=[0])

    def estimate_right_share(duration: int, bins: xr.Dataset, versus: Any = None) -> Estimate:
        table = summary(bins, measure="right_share", at={"duration": duration}, versus=versus)
        return Estimate(*table.loc[0, list(Estimate._fields)])

    def estimate_gain(shorter: int, longer: int, bins: xr.Dataset) -> Estimate:
        return estimate_right_share(longer, bins, {"duration": shorter})

    share = "the late share of right guesses at duration"
    yield Claim(
        "At duration 1, well under 1/3 of guesses are right",
        f"{share} 1",
        estimate_right_share(1, late),
        max_value=1 / 3,
    )
    yield Claim(
        "From duration 3, more than 1/3 are right",
        f"{share} 3",
        estimate_right_share(3, late),
        min_value=1 / 3,
    )
    yield Claim(
        "The share rises with duration",
        "its late gain from duration 3 to 10",
        estimate_gain(3, 10, late),
        min_value=0,
    )
    for duration in (10, 20, 50):
        yield Claim(
            f"At duration {duration}, guesses are perfect",
            f"{share} {duration}",
            estimate_right_share(duration, late),
            min_value=0.99,
        )
    yield Claim(
        "Read loosely: at duration 10, they are nearly perfect",
        f"{share} 10",
        estimate_right_share(10, late),
        min_value=0.95,
    )
    for shorter, longer in ((3, 10), (10, 20), (20, 50)):
        statement = f"Duration {longer} converges faster than {shorter}"
        yield Claim(
            statement,
            "its lead in the first bin",
            estimate_gain(shorter, longer, first),
            min_value=0,
        )
