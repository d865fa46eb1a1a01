"""Summaries, exports, replays and sensitivity indices."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import SHORT_RUN_FLAGS, mark_unfinished, recompute_checksums, run_short_sweep
from scipy import stats

import fastlex
from fastlex import FastlexError
from fastlex.analysis import sobol
from fastlex.config import designs
from fastlex.model.words import SYLLABLES
from fastlex.storage import reader, results

POINT = {"duration": 5, "visibility": 0.9}


@pytest.fixture
def unfinished_file(grid_file):
    shutil.copy(grid_file, "a.h5")
    mark_unfinished("a.h5", np.s_[20:])
    return "a.h5"


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_BYTES", 700)
    monkeypatch.setattr(results, "CHUNK_BYTES", 1500)


def get_summary_row(path, measure, at=POINT, **options):
    return fastlex.summary(path, measure=measure, at=at, **options).iloc[0]


def test_mean_weights_bins_by_length_and_interval_adds_a_pseudo_run(grid_file):
    late = fastlex.load(grid_file).signal_use.sel(POINT).values[:, 2:].astype(float)
    runs = np.average(late, axis=1, weights=[2, 2, 1])
    actual = get_summary_row(grid_file, "signal_use")
    assert actual["value"] == pytest.approx(runs.mean())
    for side, end, quantile in (("low", 0, 0.025), ("high", 1, 0.975)):
        values, weights = np.r_[runs, end], np.r_[np.ones(24), 0.2]
        mean = np.average(values, weights=weights)
        error = np.sqrt(weights @ (values - mean) ** 2 / 23.2 / 24.2)
        assert actual[side] == pytest.approx(stats.t.ppf(quantile, 23, mean, error))


def test_counts_are_per_full_bin_however_short_the_last_is():
    def sweep_arrivals(steps):
        return fastlex.sweep("concepts-1999", seeds=16, steps=steps, measures="blind_arrivals")

    even, odd = sweep_arrivals(10_000), sweep_arrivals(10_001)
    expected = odd.blind_arrivals[:, 1:].sum("step").mean() * 5000 / 5001
    assert get_summary_row(odd, None, None)["value"] == pytest.approx(float(expected))
    assert get_summary_row(even, None, None)["value"] == pytest.approx(float(expected), rel=0.01)
    half = sweep_arrivals(7500)
    drawn = fastlex.plot(half).axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(drawn, half.blind_arrivals.mean("seed") * [1, 2])


def test_printed_interval_limits_are_distinct(cli):
    run_short_sweep("a.h5", seeds=4000, steps=2, silent_steps=2, measures="signal_use").close()
    assert "0.00000  0.00000 to 0.00027" in cli("summary a.h5")


def test_a_share_pools_counts_and_has_no_value_without_events(grid_file):
    counts = fastlex.load(grid_file).sel(POINT).sum("step")
    pooled = float(counts.blind_onsets_right.sum() / counts.blind_onsets.sum())
    assert get_summary_row(grid_file, "right_share", after=0)["value"] == pytest.approx(
        pooled, rel=1e-12
    )
    assert (
        get_summary_row(grid_file, "right_share", {"visibility": 1})[["value", "low", "high"]]
        .isna()
        .all()
    )


def test_runs_without_shared_lexicon_are_censored():
    run_short_sweep("a.h5", vary={"delay": [0, 1]}, seeds=7).close()
    first_bins = [[0, 0], [0, 0], [1, 0], [2, 3], [3, 3], [3, 3], [3, 3]]  # 3 is never
    with h5py.File("a.h5", "r+") as file:
        file["coherence"][:] = 1
        file["specificity"][:] = np.arange(3) == np.array(first_bins)[..., None]
    recompute_checksums("a.h5")
    with pytest.warns(UserWarning, match="too coarse"):
        table = fastlex.summary("a.h5", measure=["lexicon_reached", "lexicon_time"])
    assert table["value"].tolist() == [4 / 7, 600, 3 / 7, np.inf]


def test_unfinished_file_is_analysed_with_a_warning(unfinished_file, cli):
    for command in ("summary a.h5", "plot a.h5", "export a.h5 -o a.csv"):
        assert "unfinished: 120 of 144 runs" in cli(command)
    with pytest.warns(UserWarning, match="unfinished"):
        actual = get_summary_row(unfinished_file, "coherence", after=8000)
    assert actual["runs"] == 20
    assert actual["value"] == pytest.approx(
        fastlex.load(unfinished_file).coherence.sel(POINT)[:, -1].mean()
    )
    assert len(pd.read_csv("a.csv")) == 120 * 5
    assert "not done" in cli("replay a.h5 --seed 21 --at point=0", status=1)


def test_sweep_summary_counts_only_finished_other_runs(cli):
    command = f"sweep concepts-1999 {SHORT_RUN_FLAGS} -o a.h5 --seeds"
    cli(f"{command} 6")
    mark_unfinished("a.h5", np.s_[4:])
    assert "has 2 other runs" in cli(f"{command} 2")
    assert "other run" not in cli(f"{command} 4")


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)])
def test_export_holds_every_value(grid_file, name, read):
    assert fastlex.export(grid_file, name) == 24 * 6 * 5
    expected = (
        fastlex.load(grid_file)
        .drop_vars(["preferred_word", "done", "agent", "meaning"])
        .to_dataframe()
    )
    actual = read(name).set_index(["seed", "duration", "visibility", "step"])
    for measure in expected:
        np.testing.assert_array_equal(
            actual[measure].astype(expected[measure].dtype), expected[measure]
        )
    assert actual["blind_onsets"].dtype == np.int64


@pytest.mark.parametrize(
    ("write", "name"),
    [(fastlex.export, "a.csv"), (fastlex.export, "a.parquet"), (fastlex.plot, "a.pdf")],
)
def test_output_is_idempotent_and_never_replaces_other_content(grid_file, cli, write, name):
    write(grid_file, name, measure="success")
    first = Path(name).read_bytes()
    write(grid_file, name, measure="success")
    assert "exists" in cli(f"{write.__name__} {grid_file} -o {name}", status=1)
    for other in (first[:-1], first + b"my notes", b"my notes"):
        Path(name).write_bytes(other)
        with pytest.raises(FastlexError, match="exists and differs"):
            write(grid_file, name, measure="success")
        assert Path(name).read_bytes() == other
    write(grid_file, name, measure="success", overwrite=True)
    assert Path(name).read_bytes() == first


def test_exported_words_have_no_padding():
    runs = run_short_sweep("a.h5", vary={"agents": [1, 3]}, seeds=[2**63 - 1])
    fastlex.export("a.h5", "a.csv", table="words")
    table = pd.read_csv("a.csv")
    assert table.groupby("agents").size().tolist() == [4, 12]
    assert set(table["seed"]) == {2**63 - 1}
    words = runs.preferred_word.sel(agents=3).values.ravel()
    assert table["word"].fillna("")[4:].tolist() == [SYLLABLES[w] if w >= 0 else "" for w in words]


def test_replay_shows_the_stored_run(grid_file, cli):
    stored = fastlex.load(grid_file).sel(seed=17, **POINT)
    command = f"replay {grid_file} --seed 17 --at duration=5 --at visibility=0.9"
    output = cli(command)
    assert output.count("Tree of agent") == 5
    assert f"4 {' '.join(SYLLABLES[w] for w in stored.preferred_word[4].values)}" in " ".join(
        output.split()
    )
    assert "after 2,500 steps" in cli(f"{command} --step 2500 --plot run.svg")
    assert Path("run.svg").stat().st_size
    cli(f"{command} --trace 4000:6000 -o trace.csv")
    trace = pd.read_csv("trace.csv")
    assert np.float32(trace["reward"].mean()) == stored.success.sel(step=6000)
    assert np.float32(trace["trusts"].mean()) == stored.signal_use.sel(step=6000)
    assert len(cli(f"{command} --trace 10:13 --agent 2").splitlines()) == 1 + 3 + 1


def test_replay_detects_changed_values(unfinished_file):
    with h5py.File(unfinished_file, "r+") as file:
        file["success"][0, 0, 4] += 0.01
    recompute_checksums(unfinished_file)
    with pytest.raises(FastlexError, match="success differs"):
        fastlex.replay(unfinished_file, at={"point": 0})


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("replay {}", "6 points of"),
        ("replay {} --at point=0 --seed 24", "has no seed 24. It has 0:24"),
        ("replay {} --at point=0 --step 9001", "step must be an integer from 0 to 9,000"),
        ("replay {} --at point=0 --trace 5", "--trace takes A:B"),
        ("summary {} --at duration=4", "No point has duration=4. Values include 1, 5, 20"),
        ("summary {} --at agents=4", "Unknown varied parameter 'agents'"),
        ("summary {} -m accuracy", "did not record accuracy"),
        ("plot {} -o a.bmp", "file ending '.bmp'"),
        ("plot {} --kind heatmap --at duration=5", "needs two varied parameters"),
        ("export {} -o a.xlsx", "file ending '.xlsx'"),
        ("sensitivity {}", "holds a grid design"),
    ],
)
def test_invalid_options_are_rejected(grid_file, cli, command, message):
    assert message in cli(command.format(grid_file), status=1)


def test_a_simulations_tree_and_strengths_agree_with_its_words():
    run = fastlex.Simulation("concepts-1999", seed=2, duration=3).advance(8000)
    np.testing.assert_array_equal(run.strengths().argmax(axis=-1), run.preferred_words())
    lines = str(run.tree(1)).splitlines()
    assert [line.split("says ")[1][:2] for line in lines if "says" in line] == run.lexicon().loc[
        1
    ].tolist()
    assert sum("value" in line for line in lines) == sum(len(s.leaves) for s in run.situations(1))


def test_sobol_indices_of_the_ishigami_function():
    x = np.pi * (2 * designs.sample_unit_cube("saltelli", 2048, 3, seed=0).T - 1)
    outputs = np.sin(x[0]) + 7 * np.sin(x[1]) ** 2 + 0.1 * x[2] ** 4 * np.sin(x[0])
    table = sobol.compute_sobol_indices(outputs, ["x1", "x2", "x3"])
    for order, expected in (("first", [0.3139, 0.4424, 0]), ("total", [0.5576, 0.4424, 0.2437])):
        np.testing.assert_allclose(table[order], expected, atol=0.02)
        assert ((table[f"{order}_low"] < expected) & (expected < table[f"{order}_high"])).all()


def test_sensitivity_ranks_parameters_and_rejects_missing_values(cli):
    bounds = {"arrival": [0, 0.5], "error_rate": [0, 1]}  # the second is unused in this preset
    run_short_sweep(
        "a.h5", design={"kind": "saltelli", "samples": 32, "bounds": bounds}, seeds=4, visibility=1
    )
    cli("sensitivity a.h5 --measure success -o a.csv --plot a.png")
    assert pd.read_csv("a.csv")["total"].tolist() == pytest.approx([1, 0], abs=0.2)
    assert "right_share has no value at 128 of 128" in cli(
        "sensitivity a.h5 -m right_share", status=1
    )
    assert "nothing affects it" in cli("sensitivity a.h5 -m blind_onsets", status=1)


def test_sobol_indices_of_one_parameter():
    table = sobol.compute_sobol_indices(
        designs.sample_unit_cube("saltelli", 256, 1, seed=0)[:, 0] ** 2, ["x"]
    )
    assert table.loc[0, ["first", "total"]].tolist() == pytest.approx([1, 1], abs=0.05)


@pytest.mark.parametrize("differing_indices", [[2], [2, 7, 11], [0], [0, 1, 6]])
def test_sobol_indices_are_refused_where_too_few_points_differ(differing_indices):
    outputs = np.ones(16 * 4)
    outputs[differing_indices] = 0.9
    with pytest.raises(FastlexError, match="too few of the 64 points"):
        sobol.compute_sobol_indices(outputs, ["x", "y"])


def test_summary_has_the_counts_that_no_share_covers():
    runs = run_short_sweep(seeds=2, measures="right_share,blind_arrivals")
    assert fastlex.summary(runs).measure.tolist() == ["blind_arrivals", "right_share"]
