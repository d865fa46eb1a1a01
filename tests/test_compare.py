"""`compare` pairs the right runs of two files, and says what differs and what it left out."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import mark_unfinished, run_short_sweep

import fastlex
from fastlex import FastlexError

ROOT = Path(__file__).parents[1]
STATISTICS = ["runs", "value", "low", "high", "p_value", "share_higher", "share_lower"]
pytestmark = pytest.mark.filterwarnings("ignore:The bins are too coarse")


def sweep_runs(out=None, **options):
    return run_short_sweep(out, **{"seeds": 8} | options)


def get_late_means(runs, name="success"):
    return runs[name].sel(step=[400, 600]).astype(float).mean("step")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"interval": "t", "measure": "right_share,blind_onsets", "after": 0},
        {"interval": "bootstrap", "measure": "success"},
        {"time_to": "coherence>=0.5", "hold": 200},
    ],
)
def test_two_files_give_the_statistics_of_versus_in_one_file(options):
    durations = {"duration": [1, 5]}
    sweep_runs("a.h5", vary=durations, noise=0.5)
    sweep_runs("b.h5", vary=durations)
    both = sweep_runs(vary=durations | {"noise": [0, 0.5]})
    actual = fastlex.compare("a.h5", "b.h5", **options)
    expected = fastlex.summary(both, versus={"noise": 0}, **options)
    columns = ["duration", "measure", "interval_method", *STATISTICS]
    pd.testing.assert_frame_equal(actual[columns], expected[columns])
    for column, path in (("value_a", "a.h5"), ("value_b", "b.h5")):
        np.testing.assert_allclose(actual[column], fastlex.summary(path, **options)["value"])
    assert actual.attrs["differences"] == ["noise: 0.5 in A, 0 in B"]
    assert actual.attrs["notes"] == []


def test_only_common_seeds_and_points_are_paired(cli, monkeypatch):
    a = sweep_runs("a.h5", vary={"duration": [1, 3, 5], "words": [4, 8]}, seeds="2:12", noise=0.5)
    b = sweep_runs("b.h5", vary={"words": [4, 8], "duration": [3, 5, 9]}, seeds="5:20")
    monkeypatch.setattr("fastlex.storage.results.CHUNK_BYTES", 1100)  # several chunks per axis
    output = cli("compare a.h5 b.h5 --measure success -o difference.csv")
    table = pd.read_csv("difference.csv")
    expected = (get_late_means(a) - get_late_means(b)).mean("seed")  # xarray joins by label
    np.testing.assert_allclose(table["value"], expected.transpose("duration", "words").data.flat)
    assert table["point_a"].tolist() == [2, 3, 4, 5] and table["point_b"].tolist() == [0, 3, 1, 4]
    assert "Used 28 pairs of runs, from 4 points and 7 seeds." in output
    assert "Seeds that only b.h5 has are left out: 8 of 15." in output
    assert "a.h5 without a partner are left out: 2 of 6, such as duration=1, words=4" in output
    assert "exists" in cli("compare a.h5 b.h5 -o difference.csv", status=1)


def test_a_pair_with_an_unfinished_run_is_left_out_on_both_sides():
    a, b = sweep_runs(noise=0.5), sweep_runs()
    sweep_runs("a.h5", noise=0.5).close()
    sweep_runs("b.h5").close()
    mark_unfinished("a.h5", slice(0, 2))
    mark_unfinished("b.h5", slice(7, 8))
    options = {"measure": "success,lexicon_reached", "time_to": "coherence>=0.5"}
    with pytest.warns(UserWarning, match="unfinished"):
        actual = fastlex.compare("a.h5", "b.h5", **options)
    expected = fastlex.compare(a.isel(seed=slice(2, 7)), b, **options)
    pd.testing.assert_frame_equal(actual, expected)
    assert actual.attrs["notes"] == ["Pairs with an unfinished run are left out: 3 of 8."]
    mark_unfinished("b.h5", slice(2, 8))
    with pytest.warns(UserWarning), pytest.raises(FastlexError, match="No run is done in both"):
        fastlex.compare("a.h5", "b.h5")


@pytest.mark.parametrize(
    ("shape_a", "shape_b", "joined_shape"),
    [
        ((600, 100), (900, 200), (600, 200)),
        ((1300, 200), (1300, 300), (1300, 600)),  # the last bin is short
        ((650, 200), (900, 200), (600, 200)),
    ],
)
def test_other_steps_and_bins_give_the_values_of_a_common_sweep(shape_a, shape_b, joined_shape):
    def compare_shapes(*shapes):
        a, b = (
            sweep_runs(steps=steps, bin=bin_length, noise=noise, measures="all")
            for (steps, bin_length), noise in zip(shapes, (0.5, 0), strict=True)
        )
        tables = (fastlex.compare(a, b, measure=name) for name in (None, "blind_onsets"))
        return pd.concat(tables).set_index("measure")

    actual, expected = compare_shapes(shape_a, shape_b), compare_shapes(joined_shape, joined_shape)
    columns = ["value_a", "value_b", "value", "low", "high"]
    np.testing.assert_allclose(actual[columns], expected.loc[actual.index, columns], atol=1e-6)
    omitted = {"mutual_information", "words_in_use", "word_change"}
    assert set(expected.index) - set(actual.index) == {"word_drift"} | (
        omitted if shape_a[1] != shape_b[1] else set()
    )


def test_a_dataset_may_lack_bins_and_have_seeds_in_any_order():
    a, b = sweep_runs(bin=100, noise=0.5), sweep_runs()
    selection = a.drop_sel(step=300).isel(seed=[5, 1, 3])
    (row,) = fastlex.compare(selection, b, measure="success").itertuples()
    late = a.success.sel(seed=[1, 3, 5], step=[100, 200, 500, 600]).mean()
    assert row.value == pytest.approx(
        float(late - b.success.sel(seed=[1, 3, 5], step=[200, 600]).mean()), abs=1e-6
    )


@pytest.mark.parametrize(
    ("fixed", "at", "expected_durations", "note"),
    [
        (3, None, [3], "Only duration=3 of a.h5 is used"),
        (3, {"duration": [1, 3]}, [1, 3], "Each duration of a.h5 is paired with duration=3"),
        (4, None, [1, 3, 5], "Each duration of a.h5 is paired with duration=4"),
    ],
)
def test_parameter_that_one_file_varies_and_the_other_fixes(fixed, at, expected_durations, note):
    a, b = sweep_runs("a.h5", vary={"duration": [1, 3, 5]}), sweep_runs("b.h5", duration=fixed)
    expected = (get_late_means(a) - get_late_means(b)).sel(duration=expected_durations)
    for sign, paths in ((1, ("a.h5", "b.h5")), (-1, ("b.h5", "a.h5"))):
        table = fastlex.compare(*paths, measure="success", at=at)
        assert table["duration"].tolist() == expected_durations
        np.testing.assert_allclose(sign * table["value"], expected.mean("seed"), atol=1e-12)
        assert note in table.attrs["notes"][0]


def test_interval_uses_the_agent_count_of_each_side():
    both = sweep_runs(vary={"agents": [1, 8]})
    varied, fixed = both.sel(agents=[8]), sweep_runs(agents=1)
    expected = fastlex.summary(both, measure="success", versus={"agents": 1})
    actual = fastlex.compare(varied, fixed, measure="success")
    pd.testing.assert_frame_equal(actual[STATISTICS], expected[STATISTICS])


def test_designs_pair_point_by_point_despite_duplicates():
    design = {"kind": "saltelli", "samples": 4, "bounds": {"duration": [1, 2], "words": [2, 3]}}
    a, b = (sweep_runs(design=design, seeds=2, noise=noise) for noise in (0.5, 0))
    table = fastlex.compare(a, b, measure="success")
    assert table["point_a"].tolist() == table["point_b"].tolist() == list(range(16))
    np.testing.assert_allclose(table["value"], (get_late_means(a) - get_late_means(b)).mean("seed"))


def test_other_rules_worlds_and_networks_are_named(cli):
    sweep_runs("a.h5", rules=ROOT / "examples/rules/softmax.py", vary={"temperature": [0.1, 1]})
    hears = {str(agent): [str((agent + 1) % 5)] for agent in range(5)}
    sweep_runs("b.h5", world=ROOT / "examples/worlds/storm.py", network={"hears": hears})
    output = cli("compare a.h5 b.h5")
    assert "world: the papers' in A, storm.py in B" in output
    assert "rules: own rules in A, the papers' in B" in output
    assert "network: none in A, one in B" in output
    assert "temperature (varied)" in output and "only in B: lightning=0.1" in output
    assert "Measures recorded only in a.h5 are left out: blind_onsets" in output
    assert "recorded only in a.h5" in cli("compare b.h5 a.h5 -m right_share", status=1)
    forward, backward = (
        fastlex.compare(*paths, measure="success") for paths in (("a.h5", "b.h5"), ("b.h5", "a.h5"))
    )
    np.testing.assert_allclose(forward[["low", "high"]], -backward[["high", "low"]])


def test_other_model_version_is_named():
    a = sweep_runs()
    differences = fastlex.compare(a, a.assign_attrs(model_version=99)).attrs["differences"]
    assert differences == [f"model: model version {a.model_version} against 99"]


@pytest.mark.parametrize("name", ["format-1.h5", "format-2.h5", "release-2-design.h5"])
@pytest.mark.filterwarnings("ignore:.* is unfinished")
def test_an_old_file_equals_itself(name):
    table = fastlex.compare(*[shutil.copy(ROOT / "tests/data" / name, ".")] * 2, measure="success")
    assert not table["value"].any() and (table["p_value"] == 1).all()
    assert table.attrs["differences"] == []


def test_printed_table_and_figure_show_the_differences(cli, monkeypatch):
    sweep_runs("a.h5", vary={"duration": [1, 5]}, communication=False)
    sweep_runs("b.h5", vary={"duration": [1, 5]})
    figures = []
    monkeypatch.setattr("fastlex.plotting.figure.save_figure", lambda f, *_: figures.append(f))
    output = cli("compare a.h5 b.h5 -m coherence --plot a.png")
    table = fastlex.compare("a.h5", "b.h5", measure="coherence")
    value = table["value_b"][0]
    assert f"1 8 0.000 {value:.3f} {-value:.3f}" in " ".join(output.split()) and value > 0.1
    ((axes,),) = (figure.axes for figure in figures)
    np.testing.assert_array_equal(axes.lines[0].get_xydata(), table[["duration", "value"]])
    assert axes.get_ylabel() == "Coherence, A minus B"
    assert "communication: false in A" in " ".join(figures[0].get_supxlabel().split())
    fastlex.compare("a.h5", "b.h5", measure="coherence", plot="a.png", x="step")
    assert figures[1].axes[0].lines[0].get_ydata()[1:].mean() == pytest.approx(-value)


@pytest.mark.parametrize(
    ("options", "flags", "hint"),
    [
        ({"seeds": "8:10"}, "", "(seeds 0 to 7) and b.h5 (seeds 8 to 9) have none in common"),
        ({"vary": {"duration": [7, 9]}}, "", "duration is 1, 5 in the first, and 7, 9"),
        ({"vary": {"noise": [0.1, 0.2]}}, "", "Select one value of either with --at"),
        ({"vary": {"duration": [1, 9]}}, "--at duration=5", "b.h5: No point has duration=5"),
        ({}, "--at duraton=5", "Did you mean 'duration'"),
        ({"steps": 500, "bin": 250}, "", "There is no bin in common"),
        ({"measures": "accuracy"}, "", "have no measure that can be compared"),
        ({"measures": "success"}, "--time-to coherence>0", "recorded only in a.h5"),
        ({}, "--kind series", "need a file for --plot"),
        ({}, "--plot a.png --x noise -o a.csv", "Unknown axis 'noise'"),
    ],
)
def test_invalid_comparison_names_the_cause_and_writes_nothing(options, flags, hint, cli):
    sweep_runs("a.h5", vary={"duration": [1, 5]}).close()
    sweep_runs("b.h5", **options).close()
    assert hint in cli(f"compare a.h5 b.h5 {flags}", status=1)
    assert not [*Path().glob("*.png"), *Path().glob("*.csv")]


def test_intervals_use_each_side_s_own_role_size():
    options = {"z.noise": 0.5, "measures": "z.success"}
    a = sweep_runs(**options, **{"z.count": 1}).load()
    b = sweep_runs(**options, vary={"z.count": [3, 4]}).load()
    both = sweep_runs(**options, vary={"z.count": [1, 3, 4]}).load()
    for runs in (a, b, both):
        runs["z.success"][...] = 0.5  # the width then depends only on the number of agents
    expected = fastlex.summary(both, versus={"z.count": 1})
    np.testing.assert_allclose(fastlex.compare(b, a).high, expected.high)


def test_equal_runs_with_other_bins_are_ties():
    a, b = (sweep_runs(seeds=20, bin=bin_length) for bin_length in (30, 300))
    table = fastlex.compare(a, b, measure="success,signal_use")
    assert not table[["share_higher", "share_lower"]].to_numpy().any()
