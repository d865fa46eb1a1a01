"""The lexicon's history, the understanding matrix and drift. test_reference.py has the bits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import SHORT_RUN, assert_same_runs, mark_unfinished

import fastlex
from fastlex import FastlexError, Simulation
from fastlex.kernels.runtime import code_paths
from fastlex.model.words import SYLLABLES, format_word
from fastlex.storage import export

RUN = {"steps": 3000, "bin": 500, "silent_steps": 500}
MEASURES = "coherence,accuracy,word_change,fidelity,word_drift,lexicon,understanding"
VARY = {"agents": [3, 6], "predators": [2, 3]}


def run_sweep(**options):
    return fastlex.sweep("lexicon-1998", **RUN | {"seeds": 3, "measures": MEASURES} | options)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("history") / "history.h5"
    run_sweep(vary=VARY, out=path).close()
    return path


@pytest.fixture
def results(path):
    with fastlex.load(path) as results:
        yield results


def test_lexicon_holds_the_words_of_each_bin_and_is_padded(results):
    stored = results.lexicon.sel(seed=0, agents=3, predators=2)
    assert (stored.dims, stored.dtype) == (("step", "agent", "meaning"), np.int8)
    run = Simulation("lexicon-1998", 0, **RUN, agents=3, predators=2)
    expected = np.full((6, 6, 4), -1)
    expected[:, :3, :3] = [run.advance(500).preferred_words() for _ in range(6)]
    np.testing.assert_array_equal(stored, expected)
    assert len(np.unique(stored)) > 2
    np.testing.assert_array_equal(results.lexicon.isel(step=-1), results.preferred_word)


def test_fidelity_is_the_mean_diagonal_and_differs_from_accuracy(results):
    diagonal = np.diagonal(results.understanding.values, axis1=-2, axis2=-1)
    np.testing.assert_allclose(np.nanmean(diagonal, axis=-1), results.fidelity, atol=1e-6)
    assert np.isnan(results.understanding.sel(predators=2, spoken_meaning=3)).all()
    assert results.understanding.sum("understood_meaning").max() <= 1 + 1e-6
    assert results.fidelity.max() > 0.5
    assert abs(results.fidelity - results.accuracy).max() > 0.05
    alone = run_sweep(vary=VARY, measures="fidelity")
    np.testing.assert_array_equal(alone.fidelity, results.fidelity)


def test_understanding_predicts_what_agents_say_and_decode():
    """Freeze the scores, and count what each agent says in a trace."""
    run = Simulation("lexicon-1998", 2, steps=9000, bin=3000, silent_steps=0, visibility=1)
    run.advance(2999).set(use_rate=0, feedback_rate=0, forget_below=0, invention=0.3).advance(1)
    decoded = np.full((5, len(SYLLABLES)), -1)
    for agent in range(5):
        situations = run.situations(agent)
        assert sorted(s.intervals[2].start for s in situations) == [0, 1, 2, 3]
        for word in {word for situation in situations for word in situation.strength}:
            best = max(situations, key=lambda s: s.frequency * s.strength.get(word, 0))
            decoded[agent, word] = best.intervals[2].start
    trace = run.trace(6000)
    words = trace["word"].map(SYLLABLES.index).to_numpy(int)
    counts = np.zeros((4, 5))  # the last column is no meaning
    for hearer in range(5):
        is_other = trace["agent"].to_numpy() != hearer
        np.add.at(counts, (trace["S3"].to_numpy()[is_other], decoded[hearer, words[is_other]]), 1)
    expected = (counts / counts.sum(axis=1, keepdims=True))[:, :4]
    np.testing.assert_allclose(run.history("understanding")[0], expected, atol=0.02)
    assert 0.3 < np.diagonal(expected).mean() < 0.85


def test_controls_of_understanding():
    silent = run_sweep(**{"communication@2500": False}).sel(step=3000)
    assert (silent.understanding == 0).all() and (silent.accuracy > 0).all()
    babble = run_sweep(**{"invention@2999": 1e6}).understanding.sel(step=3000)
    assert babble.max() > 0.05
    assert (babble.max("spoken_meaning") - babble.min("spoken_meaning")).max() < 1e-4
    assert np.isnan(run_sweep(agents=1).understanding).all()


def test_bits_do_not_depend_on_the_lane_mapping_or_the_batch(monkeypatch):
    options = {"agents": 11, "turnover": 0.0005, "vary": {"words": [4, 30], "drift_step": [0, 900]}}
    swept = []
    for across_lanes in (False, True):
        monkeypatch.setattr(code_paths, "should_vectorize_agents", lambda *_, v=across_lanes: v)
        swept.append(run_sweep(**options))
    assert_same_runs(*swept)
    assert swept[0].fidelity.max() > 0.1


def test_word_drift_compares_with_the_first_bin_end_from_drift_step():
    results = run_sweep(vary={"drift_step": [0, 1001, 2000]}, turnover=0.0003)
    for drift_step, reference_step in {0: 1500, 1001: 1500, 2000: 2000}.items():
        stored = results.sel(drift_step=drift_step)
        words, reference = stored.lexicon, stored.lexicon.sel(step=reference_step, drop=True)
        is_compared = (words >= 0) & (reference >= 0) & (words.step >= reference_step)
        expected = (words != reference).where(is_compared).mean(["agent", "meaning"])
        np.testing.assert_allclose(stored.word_drift, expected, rtol=1e-6)
        assert (stored.word_drift.sel(step=reference_step) == 0).all()
        assert stored.word_drift.max() > 0.1
    with pytest.raises(FastlexError, match=r"drift_step=3001 is after the end .*steps=3000"):
        run_sweep(drift_step=3001)


def test_all_has_the_scalars_but_not_the_arrays():
    names = set(fastlex.sweep("lexicon-1998", seeds=1, measures="all", **SHORT_RUN))
    assert {"fidelity", "word_drift"} <= names
    assert not {"lexicon", "understanding"} & names


def test_simulation_records_history_from_any_step(results):
    stored = results.sel(seed=2, agents=6, predators=3)
    run = Simulation("lexicon-1998", 2, **RUN, agents=6).advance(1700)
    assert run.history().step.values.tolist() == [500, 1000, 1500]
    for branch in (run.copy(), pickle.loads(pickle.dumps(run)), run):
        for name in ("lexicon", "understanding"):
            history = branch.advance().history(name)
            assert history.dims == stored[name].dims
            np.testing.assert_array_equal(history, stored[name])
        np.testing.assert_array_equal(branch.measures()["word_drift"], stored.word_drift)
    with pytest.raises(FastlexError, match=r"fidelity is one number per bin"):
        run.history("fidelity")


def test_arrays_of_a_simulation_are_read_only():
    run = Simulation("lexicon-1998", **RUN).advance()
    for array in (run.preferred_words(), run.strengths(), run.history().values):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_size_limit_is_reported_before_any_work(cli):
    flags = "--set agents=10000 --set bin=1 --measures lexicon -o a.h5"
    for command in (f"sweep lexicon-1998 {flags}", f"sweep lexicon-1998 {flags} --dry-run"):
        assert "lexicon needs 800 MB per run, above the limit of 100 MB" in cli(command, 1)
    run = Simulation("lexicon-1998", agents=2000, bin=1)
    with pytest.raises(FastlexError, match="lexicon needs 160 MB per run"):
        run.history()
    assert run.advance(2).step == 2


def test_export_has_a_row_per_existing_element(path, results, monkeypatch):
    assert fastlex.export(path, "a.csv", table="lexicon") == 3 * 6 * (3 + 6) * (3 + 4)
    table = pd.read_csv("a.csv")
    assert list(table) == ["seed", "point", *VARY, "step", "agent", "meaning", "word"]
    labels = {name: table[name].to_xarray() for name in results.lexicon.dims}
    expected = results.lexicon.load().sel(labels).values
    assert table["word"].fillna("-").tolist() == list(map(format_word, expected))
    monkeypatch.setattr(export, "CHUNK_BYTES", 5000)  # several tables per run
    fastlex.export(results, "b.csv", table="lexicon")
    assert table.equals(pd.read_csv("b.csv"))

    selection = results.sel(seed=[2], step=3000, predators=2, spoken_meaning=[1, 3])
    assert fastlex.export(selection, "c.parquet", table="understanding") == 2 * 3
    table = pd.read_parquet("c.parquet")
    expected = selection.understanding.sel(spoken_meaning=1)[..., :3]
    assert table["understanding"].tolist() == expected.values.ravel().tolist()


def test_unfinished_runs_are_left_out():
    run_sweep(out="a.h5").close()
    mark_unfinished("a.h5", 0)
    with fastlex.load("a.h5") as results:
        assert results.lexicon.isnull().all(["step", "agent", "meaning"]).values.tolist() == [
            1,
            0,
            0,
        ]
        expected = results.understanding[1:, 3:].mean(["seed", "step"])
    with pytest.warns(UserWarning, match="unfinished"):
        assert fastlex.export("a.h5", "a.csv", table="lexicon") == 2 * 6 * 5 * 4
        assert "seed 1;" in fastlex.plot("a.h5", kind="lexicon").get_supxlabel()
        image = fastlex.plot("a.h5", kind="understanding").axes[0].images[0]
    np.testing.assert_allclose(image.get_array(), expected, rtol=1e-5)


def test_lexicon_plot_stacks_the_shares_of_one_run(path, results):
    figure = fastlex.plot(path, measure="lexicon", at={"agents": 3, "predators": 2}, seed=0)
    assert [axes.get_title() for axes in figure.axes] == ["no predator", "predator 1", "predator 2"]
    words = results.lexicon.sel(seed=0, agents=3, predators=2, meaning=2)[:, :3]
    bands = {band.get_label(): band.get_paths()[0].vertices for band in figure.axes[2].collections}
    assert bands.keys() == set(map(format_word, np.unique(words))) - {"-"}
    assert len(bands) > 1
    for name, vertices in bands.items():
        heights = [np.ptp(vertices[vertices[:, 0] == step, 1]) for step in words.step.values]
        np.testing.assert_allclose(heights, (words == SYLLABLES.index(name)).mean("agent"))


def test_understanding_plot_of_one_run(path, results):
    figure = fastlex.plot(path, kind="understanding", at={"agents": 6}, seed=2, after=2500)
    expected = results.understanding.sel(seed=2, agents=6, predators=2, step=3000)[:3, :3]
    np.testing.assert_allclose(figure.axes[0].images[0].get_array(), expected, rtol=1e-6)
    assert figure.axes[1].get_title() == "predators = 3"


def test_commands_skip_or_describe_the_arrays(path, results, cli):
    assert "lexicon (step: 6, agent: 6, meaning: 4), 1.73 kB" in cli(f"info {path}")
    assert "matches the values" in cli(f"replay {path} --at agents=3 --at predators=2")
    scalars = {"coherence", "accuracy", "word_change", "fidelity", "word_drift"}
    assert (
        set(fastlex.summary(path)["measure"]) == set(fastlex.summary(results)["measure"]) == scalars
    )
    cli(f"export {path} -o a.csv")
    assert set(pd.read_csv("a.csv")) == {"seed", "point", *VARY, "step", *scalars}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("export {path} -m lexicon -o a.csv", "not one number. Use `export` with --table lexicon"),
        ("export {path} --table lexicon -m fidelity -o a.csv", "columns of the table series only"),
        ("export {grid} --table lexicon -o a.csv", "Sweep with --measures default,lexicon"),
        ("plot {grid} --kind understanding", "did not record understanding"),
        ("plot {path} --kind curve -m lexicon", "or `plot` with --kind lexicon"),
        ("plot {path} --kind lexicon --versus agents=3", "The kind lexicon takes no --versus"),
        ("plot {path} --kind lexicon --seed 9", "no seed 9 that is done"),
        ("plot {path} --seed 1", "--seed is only for the kinds lexicon and understanding"),
    ],
)
def test_errors(path, grid_file, cli, arguments, expected):
    assert expected in cli(arguments.format(path=path, grid=grid_file), 1)
