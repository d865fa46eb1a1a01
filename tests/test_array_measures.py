"""Users' array-valued measures, and the path of all arrays through checkpoints, Dask and files."""

from pathlib import Path
from typing import Annotated

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_runs

import fastlex
from fastlex import FastlexError, Simulation
from fastlex.config.spec_files import load_study
from fastlex.kernels.runtime.arrays import Frame
from fastlex.model.array_measures import get_array_measures
from fastlex.model.rules import Rules, load_rules
from fastlex.simulation.snapshots import select_runs
from fastlex.simulation.user_measures import UserMeasure
from fastlex.storage import checksums, writer
from fastlex.sweeps.measure_checks import build_probe_batch, compute_measure_probe
from fastlex.sweeps.planning import Plan

RULES = Path(__file__).parent / "data" / "array_measures.py"
RUN = {"steps": 1200, "bin": 300, "silent_steps": 200}
MEASURES = "votes,same,extremes,known,lexicon,understanding,word_drift"
VARY = {"agents": [2, 5], "words": [3, 8], "predators": [2, 3]}


def run_sweep(**options):
    defaults = {"seeds": 2, "measures": MEASURES, "rules": RULES, "vary": VARY}
    return fastlex.sweep("lexicon-1998", **RUN | defaults | options)


@pytest.fixture(scope="module")
def results():
    return run_sweep()


def load_text(text):
    Path("rules.py").write_text(f"from typing import Annotated\nimport numpy as np\n{text}\n")
    return load_rules("rules.py")


def test_values_axes_and_padding(results):
    assert results.same.dims[-3:] == ("step", "agent", "other")
    assert results.extremes.sizes["end"] == 2
    votes = (results.lexicon == results.word).sum("agent")
    exists = (results.word < results.words) & (results.meaning <= results.predators)
    np.testing.assert_array_equal(results.votes, votes.where(exists).transpose(*results.votes.dims))
    assert results.votes.max() == 5
    assert results.same.sel(agents=2).count(["agent", "other"]).max() == 4


def test_simulation_replay_and_commands(cli):
    stored = run_sweep(out="a.h5", vary={"words": [3, 8]}).sel(seed=1, words=3)
    run = fastlex.replay("a.h5", seed=1, at={"words": 3}, rules=RULES, step=700)
    np.testing.assert_array_equal(run.copy().advance().history("votes"), stored.votes[..., :3])
    assert "known" in run.measures() and "votes" not in run.measures()
    output = cli(f"run lexicon-1998 --rules {RULES} --step 400")
    assert "known" in output and "votes" not in output
    assert set(fastlex.summary("a.h5")["measure"]) == {"known", "word_drift"}
    assert "Use `export` with --table votes." in cli("plot a.h5 -m votes", 1)
    cli("export a.h5 --table votes --at words=3 -o a.csv")
    table = pd.read_csv("a.csv").query("seed == 1")
    assert list(table)[-4:] == ["step", "meaning", "word", "votes"]
    assert table["votes"].tolist() == stored.votes[..., :3].values.ravel().tolist()


def test_growing_and_merging_pad_every_axis(results, monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_BYTES", 1000)
    smallest = {name: values[:1] for name, values in VARY.items()}
    for name in ("grown.h5", "small.h5"):
        run_sweep(out=name, vary=smallest).close()
    with run_sweep(out="grown.h5") as grown:
        assert_same_runs(grown, results)
    assert fastlex.merge(["small.h5", "grown.h5"], "merged.h5") == 0
    with fastlex.load("merged.h5") as merged:
        assert_same_runs(merged, results)


def test_damage_to_an_array_is_detected_and_repaired(monkeypatch):
    expected = run_sweep(out="a.h5", vary={}).load()
    expected.close()
    with h5py.File("a.h5", "r+") as file:
        file["lexicon"][1, 0, -1, -1, -1] += 1
    monkeypatch.setattr(checksums, "BLOCK_LENGTH", 7)  # this must not change a checksum
    with fastlex.load("a.h5") as damaged, pytest.raises(FastlexError, match="seed 1 fails"):
        damaged.lexicon.load()
    with pytest.warns(UserWarning, match="seed 1 fails its checksum. Damaged"):
        assert_same_runs(run_sweep(out="a.h5", vary={}), expected)


def make_plan(measures=MEASURES, memory_bytes=np.inf, **changes):
    options = {"set": RUN | changes, "vary": {"words": [3, 8]}, "seeds": 40, "rules": RULES}
    study = load_study("lexicon-1998", measures=measures, **options)
    return Plan(study, np.ones(study.shape, bool), "cpu", 1, memory_bytes)


def test_part_of_a_snapshot_continues_with_fewer_words():
    plan = make_plan()
    runner = plan.build_batch(np.arange(4)).create_runner()
    runner.advance(700)
    part = plan.build_batch(np.array([2])).create_runner()
    part.restore_snapshot(select_runs(runner.take_snapshot(), np.array([2])))
    for each in (runner, part):
        each.advance(500)
    expected = {name: values[[2]] for name, values in runner.get_series().items()}
    np.testing.assert_equal(part.get_series(), expected | {"votes": expected["votes"][..., :3]})


def test_batches_are_planned_with_the_arrays_in_memory():
    plan = make_plan("same,lexicon", 10**8, agents=40, bin=10)
    runner = next(plan.iterate_batches()).create_runner()
    array_bytes = sum(values.nbytes for values in runner.get_series().values())
    assert 10**7 < 2 * array_bytes < plan.batch_bytes <= 10**8 / 2


def test_dask_gives_the_same_arrays(results):
    from distributed import Client

    addresses = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, **addresses) as client:
        assert_same_runs(run_sweep(scheduler=client), results)


def test_probe_is_small_and_sees_a_permutation():
    def compute_probe(order):
        rules = load_text(
            'def measure_a(strengths) -> Annotated[np.ndarray, "agent", "meaning", "word"]:\n'
            f"    return strengths[:, ::{order}]"
        )
        return compute_measure_probe(build_probe_batch(load_study("lexicon-1998", rules=rules)))[
            "a"
        ]

    assert np.shape(compute_probe(1)) == (32, 4)
    assert not np.allclose(compute_probe(1), compute_probe(-1), rtol=1e-3)


def test_axes_of_a_notebook_function():
    def measure_mass(strengths) -> Annotated[np.ndarray, "agent"]:
        return strengths.sum(axis=(2, 3))

    assert get_array_measures(load_rules(measure_mass), ["mass"])["mass"].axis_names == ("agent",)


@pytest.mark.parametrize(
    ("axes", "expected"),
    [
        ('"rank"', "'rank' is not an axis"),
        ('"rank=0"', "'rank=0' is not an axis"),
        ("3", "3 is not an axis"),
        ('"agent", "agent"', "with different names"),
        ('"noise=3"', "The name noise is in use"),
        ('"a=3"', "The name a is in use"),
        ('"end=3"', "The axis end has the length 2 here, and 3 in another"),
        ('"x=99999", "y=99999"', r"The measure a needs 4.0 TB per run"),
    ],
)
def test_invalid_axes(axes, expected):
    rules = load_text(
        f"def measure_a(strengths) -> Annotated[np.ndarray, {axes}]: ...\n"
        'def measure_b(strengths) -> Annotated[np.ndarray, "end=2"]: ...'
    )
    for create in (Simulation, fastlex.sweep):
        with pytest.raises(FastlexError, match=expected):
            create("lexicon-1998", rules=rules)


@pytest.mark.parametrize(
    ("annotation", "body", "expected"),
    [
        ("", "strengths[..., 0]", r"not \(3, 5, 4\).*declare its other axes"),
        (' -> Annotated[np.ndarray, "agent"]', "strengths[:, 0, :, 0]", r"\(run, agent\), so the"),
        (' -> Annotated[np.ndarray, "agent"]', "strengths[..., 0, 0].cumsum(0)", "another value"),
    ],
)
def test_invalid_values(annotation, body, expected):
    rules = load_text(f"def measure_a(strengths){annotation}:\n    return {body}")
    frame = Frame(np.ones((3, 5, 4, 10), np.float32), np.zeros((3, 5, 4), int), np.zeros((3, 5)))
    with pytest.raises(FastlexError, match=expected):
        UserMeasure(rules, "a").evaluate(frame, rules.get_preset_values("lexicon-1998"), 200)


def test_an_annotation_in_stored_rules_of_release_2_declares_no_axes():
    text = 'def measure_x(columns) -> Annotated[np.ndarray, "per run"]:\n    return columns[:, 0]\n'
    assert get_array_measures(Rules(text, measures=("x",), strict=False), ["x"]) == {}
    with pytest.raises(FastlexError, match="is not an axis"):
        get_array_measures(Rules(text, measures=("x",), strict=True), ["x"])
