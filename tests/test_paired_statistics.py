"""The sign test of `versus`, the interval methods, and how both are printed."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import run_short_sweep
from scipy import stats

import fastlex
from fastlex.analysis.formatting import format_estimate, format_p_value

pytestmark = pytest.mark.filterwarnings("ignore:The bins are too coarse")
VERSUS = {"duration": 1}
SIGN_COLUMNS = ["p_value", "share_higher", "share_lower"]


@pytest.fixture(scope="module")
def make_dataset():
    """Build a dataset of 3 bins from arrays [seed, width, control or run], or with a bin axis."""
    template = run_short_sweep(vary={"duration": [1, 2]}, seeds=1)
    spec = json.loads(template.attrs["spec"]) | {"varied": ["width", "duration"]}

    def build_dataset(**measures):
        variables = {}
        for name, values in measures.items():
            per_bin = values if values.ndim == 4 else np.repeat(values[..., None], 3, axis=-1)
            variables[name] = ("seed", "width", "duration", "step"), np.float32(per_bin)
        coordinates = {"seed": range(len(values)), "width": range(values.shape[1])}
        coordinates |= {name: template[name].values for name in ("duration", "step")}
        return xr.Dataset(variables, coordinates, template.attrs | {"spec": json.dumps(spec)})

    return build_dataset


def test_small_consistent_effect_has_an_exact_p_value(make_dataset):
    rng = np.random.default_rng(0)
    control = rng.uniform(0.9, 0.99, (30, 1))
    success = np.stack([control, control - rng.uniform(0.001, 0.003, (30, 1))], axis=-1)
    (row,) = fastlex.summary(make_dataset(success=success), versus=VERSUS).itertuples()
    assert row.low < 0 < row.high and row.interval_method == "conservative t"
    assert (row.p_value, row.share_higher, row.share_lower) == pytest.approx(
        (2**-29, 0, 1), 1e-9, 0
    )


def test_sign_test_omits_ties_and_missing_runs(make_dataset):
    signs = np.array([[1] * 9 + [-1] * 2 + [0] * 5 + [np.nan] * 4, [0] * 20, [np.nan] * 20]).T
    success = np.stack([np.full_like(signs, 0.5), 0.5 + 0.1 * signs], axis=-1)
    table = fastlex.summary(make_dataset(success=success), versus=VERSUS)
    expected = [[stats.binomtest(9, 11).pvalue, 9 / 16, 2 / 16], [1, 0, 0], [np.nan] * 3]
    np.testing.assert_allclose(table[SIGN_COLUMNS], expected)


def test_sign_test_of_censored_times(make_dataset):
    first_bins = np.array([[3, 3]] * 6 + [[0, 3]] * 7 + [[0, 2]] * 3 + [[3, 1], [1, 1]])  # 3: never
    success = np.arange(3) >= first_bins[:, None, :, None]
    table = fastlex.summary(make_dataset(success=success), versus=VERSUS, time_to="success>=1")
    expected = [
        [stats.binomtest(10, 11).pvalue, 10 / 18, 1 / 18],
        [stats.binomtest(1, 8).pvalue, 1 / 18, 7 / 18],
    ]
    np.testing.assert_allclose(table[SIGN_COLUMNS], expected)
    assert table["interval_method"].tolist() == ["order statistics", "adjusted Wald"]


def summarize_shares(make_dataset, event_counts, probabilities, at=None):
    """100 replicates of 200 seeds. Both arguments are [control, run]."""
    rng = np.random.default_rng(1)
    denominator = rng.poisson(event_counts, (200, 100, 2))
    numerator = rng.binomial(denominator, probabilities)
    runs = make_dataset(blind_onsets=denominator, blind_onsets_right=numerator).isel(step=[-1])
    return fastlex.summary(runs, measure="right_share", versus=VERSUS, at=at)


@pytest.mark.parametrize("event_counts", [(100, 10), (2, 100), (30, 30)])
@pytest.mark.parametrize("probability", [0.01, 0.99])
def test_equal_shares_are_not_rejected_for_unequal_event_counts(
    make_dataset, event_counts, probability
):
    table = summarize_shares(make_dataset, event_counts, probability)
    assert (table["p_value"] < 0.05).mean() <= 0.1


@pytest.mark.parametrize("event_counts", [(100, 10), (10, 100)])
def test_unequal_shares_are_detected_whatever_the_selection(make_dataset, event_counts):
    table = summarize_shares(make_dataset, event_counts, (0.7, 0.85))
    assert (table["p_value"] < 0.001).all() and (table["share_higher"] > 0.5).all()
    selected = summarize_shares(make_dataset, event_counts, (0.7, 0.85), at={"width": 7})
    assert selected["p_value"].item() == table["p_value"][7]


def test_share_columns_compare_raw_shares(make_dataset):
    numerator, denominator = (np.tile(counts, (30, 1, 1)) for counts in ([2, 90], [2, 100]))
    numerator[0, 0, 0] = denominator[0, 0, 0] = 0  # no events: a tie
    runs = make_dataset(blind_onsets=denominator, blind_onsets_right=numerator)
    row = fastlex.summary(runs, measure="right_share", versus=VERSUS).iloc[0]
    assert (row["share_higher"], row["share_lower"]) == (0, 29 / 30)


def test_subsampled_sign_test_is_independent_of_seed_order(make_dataset):
    rng = np.random.default_rng(3)
    denominator = rng.poisson((100, 10), (40, 5, 2))
    runs = make_dataset(blind_onsets=denominator, blind_onsets_right=rng.binomial(denominator, 0.8))
    forward, backward = (
        fastlex.summary(selection, measure="right_share", versus=VERSUS)["p_value"].tolist()
        for selection in (runs, runs.isel(seed=slice(None, None, -1)))
    )
    assert forward == backward


@pytest.mark.parametrize(
    ("observed_count", "expected"),
    [(0, [np.nan, 1, 0]), (6, [np.nan, 2**-5, 0.2]), (15, [-np.inf, 2**-14, 0.5])],
)
def test_time_difference_needs_an_event_in_half_of_the_pairs(
    make_dataset, observed_count, expected
):
    success = np.zeros((30, 1, 2))
    success[:observed_count, 0, 1] = 1
    table = fastlex.summary(make_dataset(success=success), versus=VERSUS, time_to="success>=1")
    np.testing.assert_allclose(table[["value", "p_value", "share_lower"]].iloc[0], expected)


@pytest.mark.parametrize("versus", [None, VERSUS])
def test_bootstrap_resamples_only_runs_with_a_value(make_dataset, versus):
    success = np.random.default_rng(4).uniform(size=(8, 2, 2))
    success[[0, 2, 3, 5, 7], 0] = success[1, 1] = np.nan
    runs, options = make_dataset(success=success), {"versus": versus, "interval": "bootstrap"}
    table = fastlex.summary(runs, **options)
    for width, seeds in enumerate([[1, 4, 6], [0, *range(2, 8)]]):
        expected = fastlex.summary(runs.sel(seed=seeds, width=[width]), **options)[["low", "high"]]
        actual = table.loc[table["width"] == width, ["low", "high"]]
        np.testing.assert_allclose(actual, expected, equal_nan=False)


@pytest.mark.parametrize("analyse", [fastlex.summary, fastlex.plot])
def test_duplicate_seeds_are_rejected(make_dataset, analyse):
    runs = make_dataset(success=np.ones((4, 1, 2)))
    with pytest.raises(fastlex.FastlexError, match="seed 2 more than once"):
        analyse(runs.sel(seed=[2, 0, 2]), versus=VERSUS)


@pytest.mark.parametrize(("method", "tolerance"), [("t", 1e-9), ("bootstrap", 0.1)])
@pytest.mark.parametrize("name", ["coherence", "lexicon_reached"])
def test_intervals_match_scipys_paired_t_test(make_dataset, name, method, tolerance):
    rng = np.random.default_rng(2)
    coherence = np.minimum(1, rng.uniform(0.7, 1.1, (200, 1, 1)) + rng.uniform(0, 0.1, (200, 1, 2)))
    runs = make_dataset(coherence=coherence, specificity=np.ones_like(coherence))
    values = np.float64(runs.coherence[:, 0, :, 0])
    control, run = (values if name == "coherence" else np.float64(values == 1)).T
    for versus, test in (
        (VERSUS, stats.ttest_rel(run, control)),
        (None, stats.ttest_1samp(run, 0)),
    ):
        row = fastlex.summary(runs, measure=name, versus=versus, interval=method).iloc[-1]
        low, high = test.confidence_interval()
        assert row["value"] == pytest.approx((low + high) / 2)
        assert [row["low"], row["high"]] == pytest.approx([low, high], abs=tolerance * (high - low))


@pytest.mark.parametrize("method", ["t", "bootstrap"])
def test_interval_method_changes_neither_values_nor_run_counts(grid_file, method):
    with fastlex.load(grid_file) as runs:
        for selection in (runs, runs.isel(seed=[0])):
            default, table = (
                fastlex.summary(selection, versus=VERSUS, interval=interval)
                for interval in ("conservative", method)
            )
            columns = ["runs", "value", *SIGN_COLUMNS]
            pd.testing.assert_frame_equal(table[columns], default[columns])
    assert table["low"].isna().all()  # one seed


@pytest.mark.parametrize("kind", ["series", "curve"])
def test_plots_use_and_name_the_interval_method(grid_file, kind):
    options = {"measure": "success,lexicon_reached", "at": {"visibility": 1}, "versus": VERSUS}
    heights = {}
    for method, name in (("conservative", "adjusted Wald"), ("bootstrap", "percentile bootstrap")):
        figure = fastlex.plot(grid_file, kind=kind, interval=method, **options)
        assert name in " ".join(figure.get_supxlabel().split())
        heights[method] = np.ptp(figure.axes[0].collections[0].get_paths()[0].vertices[:, 1])
    assert heights["bootstrap"] < heights["conservative"]


def test_summary_command_prints_method_and_p_value(grid_file, cli):
    expected = fastlex.summary(grid_file, measure="success", versus=VERSUS)["p_value"].min()
    output = cli(f"summary {grid_file} -m success --versus duration=1 --interval t")
    assert all(text in output for text in ("Student's t", "share_higher", f"{expected:.3g}"))
    assert "p_value" not in cli(f"summary {grid_file}")
    for command in ("summary", "plot"):
        assert "Unknown interval method" in cli(f"{command} {grid_file} --interval bca", status=1)


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ((0.5, 0.45, 0.56), ("0.500", "0.450 to 0.560")),
        ((-0.00021, -0.039, 0.034), ("-0.00021", "-0.03900 to 0.03400")),
        ((0.99951, 0.9984, 0.9997), ("0.9995", "0.9984 to 0.9997")),
        ((1200.3, 1200.1, 1200.5), ("1,200.30", "1,200.10 to 1,200.50")),
        ((-1e-17, -0.1, 0.1), ("0.000", "-0.100 to 0.100")),
        ((0.5, np.nan, np.nan), ("0.500", "")),
    ],
)
def test_estimates_keep_two_significant_digits(numbers, expected):
    assert format_estimate(*numbers) == expected


def test_underflowed_p_value_is_printed_as_a_bound():
    assert [format_p_value(p) for p in (0.0, 2**-29, np.nan)] == ["<1e-300", "1.86e-09", "-"]


def test_parameter_named_like_a_statistic_is_not_overwritten(make_dataset):
    runs = make_dataset(success=np.ones((2, 2, 2))).rename(width="p_value")
    spec = json.loads(runs.attrs["spec"]) | {"varied": ["p_value", "duration"]}
    with pytest.raises(fastlex.FastlexError, match="p_value has the name of a column"):
        fastlex.summary(runs.assign_attrs(spec=json.dumps(spec)), versus=VERSUS)
