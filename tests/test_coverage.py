"""A 95% interval from 10 seeds or more has a coverage of at least 93%."""

import json

import numpy as np
import pytest
import xarray as xr
from cases import MEASURES
from scipy import stats

import fastlex
from fastlex.analysis import intervals
from fastlex.analysis.quantities import describe_derived_measures
from fastlex.model.worlds import DEFAULT_WORLD

POPULATION_SIZE, DRAW_COUNT = 500, 1500
NAMES = [*MEASURES, *describe_derived_measures(DEFAULT_WORLD)]
pytestmark = pytest.mark.filterwarnings("ignore:The bins are too coarse")


@pytest.fixture(scope="module", params=[5, 2])
def population(request):
    """At duration 10 a few runs fail, and at duration 1 a few succeed."""
    options = {"steps": 30_000, "agents": request.param, "measures": "all"}
    runs = fastlex.sweep(
        "concepts-1999", vary={"duration": [1, 10]}, seeds=POPULATION_SIZE, **options
    )
    return runs[list(MEASURES)]


def resample_runs(runs, seeds):
    """Return DRAW_COUNT resamples of `seeds` runs, each stored as one value of `width`."""
    seed_indices = np.random.default_rng(seeds).integers(POPULATION_SIZE, size=(seeds, DRAW_COUNT))
    draws = runs.drop_vars("seed").isel(seed=xr.Variable(("seed", "width"), seed_indices))
    spec = json.loads(runs.attrs["spec"]) | {"varied": ["duration", "width"]}
    draws = draws.assign_coords(seed=range(seeds), width=range(DRAW_COUNT))
    return draws.assign_attrs(spec=json.dumps(spec))


@pytest.mark.parametrize("versus", [None, {"duration": 1}])
@pytest.mark.parametrize("seeds", [10, 30, 100])
def test_coverage_on_real_runs(population, seeds, versus):
    truth = fastlex.summary(population, measure=NAMES, versus=versus).dropna(subset="value")
    table = fastlex.summary(resample_runs(population, seeds), measure=NAMES, versus=versus)
    table = table.merge(truth, on=["duration", "measure"], suffixes=("", "_true"))
    covered = table["value_true"].between(table["low"], table["high"])
    coverage = covered.groupby([table["measure"], table["duration"]], observed=True).mean()
    assert len(coverage) >= len(NAMES) - 3
    assert coverage[coverage < 0.93].to_dict() == {}


def test_many_seeds_give_an_interval_not_much_wider_than_students(population):
    for name in ("signal_use", "specificity", "accuracy", "blind_onsets"):
        last = population.sel(duration=10).isel(step=[-1])
        estimate = fastlex.summary(last, measure=name).iloc[0]
        student = stats.ttest_1samp(last[name].values.ravel(), 0).confidence_interval()
        assert 1 <= (estimate["high"] - estimate["low"]) / (student.high - student.low) < 1.5


@pytest.mark.parametrize("runs", [10, 11, 17, 30, 100])
def test_proportion_intervals_cover_every_true_value(runs):
    hits, truths = np.arange(runs + 1), np.linspace(0, 1, 1001)[:, None]
    estimate = intervals.estimate_proportion(hits, runs)
    covered = (estimate.low <= truths) & (truths <= estimate.high)
    assert (stats.binom.pmf(hits, runs, truths) * covered).sum(axis=1).min() >= 0.95


@pytest.mark.parametrize("runs", [10, 11, 17, 30])
def test_proportion_difference_intervals_cover_every_true_value(runs):
    gained, lost = np.argwhere(np.add.outer(*[np.arange(runs + 1)] * 2) <= runs).T
    estimate = intervals.estimate_proportion_difference(gained, lost, runs)
    gain, loss = (np.argwhere(np.add.outer(*[np.arange(41)] * 2) < 40).T / 40)[..., None]
    probability = stats.binom.pmf(gained, runs, gain)
    probability *= stats.binom.pmf(lost, runs - gained, loss / (1 - gain))
    covered = (estimate.low <= gain - loss) & (gain - loss <= estimate.high)
    assert (probability * covered).sum(axis=1).min() >= 0.93


def test_censored_times_and_their_differences_are_covered():
    rng, limit = np.random.default_rng(0), 1200
    control = np.ceil(rng.exponential(1000, (60, 2000))).astype(int)
    later = control + rng.integers(0, 201, control.shape)
    control, later = (np.where(t > limit, intervals.CENSORED, t) for t in (control, later))
    median, delay = (
        intervals.estimate_censored_median(control),
        intervals.estimate_median_difference(later, control, limit),
    )
    assert 0.95 < np.mean((median.low <= 694) & (median.high >= 694)) < 0.99
    assert np.mean((delay.low <= 100) & (delay.high >= 100)) > 0.95
    assert np.isnan(delay.value).mean() < 0.005  # draws in which most pairs are both censored
    assert np.nanmedian(delay.value) == pytest.approx(100, abs=15)
