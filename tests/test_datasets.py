"""Functions that take a result file also take a dataset: lazy, selected or in memory."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import mark_unfinished, run_short_sweep

import fastlex

DESIGN = {"kind": "saltelli", "samples": 16, "bounds": {"arrival": [0, 0.5], "words": [2, 9]}}


def assert_same_table(first, second):
    """Ignore the `point` column: a selection of a grid renumbers its points."""
    pd.testing.assert_frame_equal(first.drop(columns="point"), second.drop(columns="point"))


def export_and_read(source, **options):
    fastlex.export(source, "out.csv", overwrite=True, **options)
    return pd.read_csv("out.csv")


@pytest.mark.filterwarnings("ignore:.*unfinished")
@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize(
    "at", [{}, {"duration": 5}, {"duration": [1, 20]}, {"duration": 20, "visibility": 0.9}]
)
def test_dataset_selection_equals_the_at_option(grid_file, at, in_memory):
    shutil.copy(grid_file, "a.h5")
    mark_unfinished("a.h5", np.s_[20:, 4])
    runs = fastlex.load("a.h5")
    runs = (runs.load().transpose("step", ...) if in_memory else runs).sel(at)
    assert_same_table(fastlex.summary(runs), fastlex.summary("a.h5", at=at))
    for table in ("series", "words"):
        assert_same_table(
            export_and_read(runs, table=table), export_and_read("a.h5", table=table, at=at)
        )
    fastlex.plot(runs, "a.svg", measure="success")
    fastlex.plot("a.h5", "b.svg", measure="success", at=at)
    if not at:
        assert Path("a.svg").read_text() == Path("b.svg").read_text()


def test_only_selected_seeds_and_steps_are_used(grid_file):
    runs = fastlex.load(grid_file).sel(duration=5, visibility=0.9)
    subset = runs.sel(seed=[7, 3, 4], step=[9000, 2000])
    table = fastlex.summary(subset, measure="success")
    assert table.loc[0, "value"] == pytest.approx(
        np.average(subset.success.mean("seed"), None, [1, 2])
    )
    assert (table.loc[0, "runs"], table.attrs["window"]) == (3, "2 bins in steps 0 to 9,000")
    single_value = runs.sel(seed=7, step=4000, agent=3)
    assert fastlex.summary(single_value, measure="success").loc[0, "value"] == pytest.approx(
        single_value.success
    )
    assert (
        export_and_read(single_value, table="words")[["seed", "agent"]].values.tolist()
        == [[7, 3]] * 4
    )


def test_design_points_keep_their_labels():
    runs = run_short_sweep("a.h5", design=DESIGN, seeds=2)
    pd.testing.assert_frame_equal(
        fastlex.summary(runs.sel(point=[9, 5]), at={"point": 5}),
        fastlex.summary("a.h5", at={"point": 5}),
    )
    pd.testing.assert_frame_equal(
        fastlex.sensitivity(runs.load(), measure="success"),
        fastlex.sensitivity("a.h5", measure="success"),
    )
    assert len(fastlex.sensitivity(runs.isel(point=slice(32)), measure="success")) == 2
    for points in (slice(1, 33), slice(48), slice(None, None, -1)):
        with pytest.raises(fastlex.FastlexError, match="need all of the design"):
            fastlex.sensitivity(runs.isel(point=points))


def test_an_added_variable_is_a_measure_that_may_be_negative_or_missing(grid_file):
    runs = fastlex.load(grid_file).sel(duration=5, visibility=0.9)
    runs["_$loss$"] = loss = (runs.success - 1).where((runs.seed > 3) & (runs.step != 8000))
    row = fastlex.summary(runs, measure="_$loss$").iloc[0]
    assert row["runs"] == 20
    assert row["value"] == pytest.approx(np.average(loss[4:, [2, 4]].mean("seed"), None, [2, 1]))
    assert row["low"] < row["value"] < row["high"] < 0
    assert export_and_read(runs, measure="_$loss$")["_$loss$"].isna().sum() == 4 * 5 + 20
    label = fastlex.plot(runs, measure="_$loss$").axes[0].yaxis.label
    assert (label.get_text(), label.get_parse_math()) == ("_$loss$", False)
    all_nan = runs.assign(gone=runs.success * np.nan)
    assert fastlex.summary(all_nan, measure="gone").loc[0, "runs"] == 0
    assert np.isnan(fastlex.plot(all_nan, measure="gone").axes[0].lines[0].get_ydata()).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda runs: runs.success, "measure='success'"),
        (lambda runs: runs.success.values, "not ndarray"),
        (lambda runs: runs.mean("seed", keep_attrs=True), "no axis seed"),
        (lambda runs: runs.sel(seed=[3, 7, 3]), "seed 3 more than once"),
        (lambda runs: runs.drop_attrs(), "no attribute 'spec'"),
        (lambda runs: runs.sel(step=slice(10**6, None)), "no step is selected"),
        (lambda runs: runs.expand_dims(model=2), "dimension model"),
    ],
)
def test_invalid_dataset_is_refused(grid_file, change, message):
    with pytest.raises(fastlex.FastlexError, match=message):
        fastlex.summary(change(fastlex.load(grid_file)))
