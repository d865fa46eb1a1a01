"""A world file works in sweeps, result files, simulations and every reader of results."""

import importlib
import json
import pickle
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    SHORT_RUN,
    SHORT_RUN_FLAGS,
    assert_matches_simulation,
    assert_same_runs,
    run_short_sweep,
)
from matplotlib.animation import PillowWriter
from PIL import Image
from test_checkpoints import count_computed_steps, interrupt_sweep

import fastlex
from fastlex import FastlexError, Simulation
from fastlex.model.parameters import PRESETS
from fastlex.model.words import format_word
from fastlex.model.worlds import DEFAULT_WORLD, load_world
from fastlex.simulation import cost_model

HUE = Path(__file__).parents[1] / "examples" / "worlds" / "hue.py"
SWEEP = f"sweep concepts-1999 {SHORT_RUN_FLAGS}"
# The hue world with counts and a share. Its `get_spaces` creates the file "executed".
COUNTING_WORLD = (
    re.sub(
        r"(def get_spaces.*\n)", r'\1    open("executed", "w").close()\n', HUE.read_text("utf-8")
    )
    + '''

shares = {"lucky_share": ("lucky_turns", "unsighted_turns")}  # Lucky share


def count_unsighted_turns(agent):
    return not agent.sees


def count_lucky_turns(agent, reward):
    """Lucky turns: rewarded turns without sight"""
    return not agent.sees and reward == 1
'''
)
RULES = """
def trusts(visibility):
    return visibility < 0.7

def measure_meanings_per_band(strengths, bands):
    return (strengths[:, 0, :, 0] >= 0).sum(axis=1) / bands
"""


def sweep_hue(out=None, **options):
    return run_short_sweep(out, **{"world": HUE, "seeds": 3} | options)


def simulate_hue(seed=0, **options):
    return Simulation("concepts-1999", seed, **SHORT_RUN | {"world": HUE} | options)


@pytest.fixture
def counting_world():
    Path("counting.py").write_text(COUNTING_WORLD, "utf-8")
    return "counting.py"


def test_set_varied_and_timed_parameters_match_a_simulation():
    vary = {"bands": [2, 4], "visibility@300": [0, 1]}
    results = sweep_hue(vary=vary, hues=16, measures="all")
    for bands, visibility in ((2, 0), (4, 1)):
        point = {"bands": bands, "visibility@300": visibility}
        stored, run = results.sel(point).sel(seed=1), simulate_hue(1, hues=16, **point)
        trace = run.trace(600)
        assert (trace["world.hue"].max(), trace["choice"].max()) == (15, bands - 1)
        assert (trace.query("step >= 300")["sees"] == visibility).all()
        assert (stored.preferred_word[:, bands:] == -1).all()
        assert_matches_simulation(stored.isel(meaning=slice(bands)), run)


def test_sampled_parameters_change_the_spaces_and_have_sobol_indices():
    design = {"kind": "saltelli", "samples": 8, "bounds": {"bands": [2, 5], "visibility": [0, 1]}}
    results = sweep_hue("a.h5", design=design, seeds=2)
    assert set(results.bands.values) == {2, 3, 4, 5}
    stored = results.isel(point=5, seed=0)
    run = simulate_hue(bands=stored.bands.item(), visibility=stored.visibility.item()).advance()
    np.testing.assert_array_equal(stored.success, run.measures()["success"])
    indices = fastlex.sensitivity("a.h5", measure="success")
    assert list(indices["parameter"]) == ["bands", "visibility"] and (indices["total"] > 0).all()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--set bands@100=2", "bands"),
        ("--set predators=4", "predators"),
        ("--vary bands=2,1", "bands"),
        ("--measures right_share", "right_share"),
        ("--set hearing=0.5", "get_position"),
        ("--vary hearing=0.5,1", "get_position"),
        ("--set hearing@300=0.5", "get_position"),
        (f"--world {HUE}", "--world is given twice"),
    ],
    ids=lambda value: value.split("/")[0],
)
def test_invalid_settings_are_rejected_before_a_file_is_written(cli, flags, message):
    assert message in cli(f"{SWEEP} --world {HUE} {flags} -o a.h5", status=1)
    assert not Path("a.h5").exists()


def test_simulation_rejects_hearing_without_get_position():
    with pytest.raises(FastlexError, match="get_position"):
        simulate_hue().advance(10).set(hearing=0.5)


def test_measure_of_columns_is_rejected_without_get_position():
    Path("rules.py").write_text("def measure_spread(columns):\n    return columns.std(axis=1)\n")
    with pytest.raises(FastlexError, match=r"get_position, which hue\.py"):
        simulate_hue(rules="rules.py")


def test_growing_and_merging_across_spaces_equal_one_sweep():
    options = {"measures": "default,situation_intervals"}
    expected = sweep_hue(vary={"bands": [2, 5]}, **options)
    sweep_hue("two.h5", vary={"bands": [2]}, **options).close()
    sweep_hue("five.h5", vary={"bands": [5]}, **options).close()
    assert fastlex.merge(["five.h5", "two.h5"], "merged.h5") == 0
    assert_same_runs(fastlex.load("merged.h5"), expected)
    sweep_hue("grown.h5", vary={"bands": [2]}, seeds=1, **options).close()
    sweep_hue("grown.h5", vary={"bands": [5]}, **options).close()
    assert_same_runs(sweep_hue("grown.h5", vary={"bands": [2, 5]}, **options), expected)
    for path in ("merged.h5", "grown.h5"):
        spaces = json.loads(fastlex.load(path).attrs["spec"])["world"]["spaces"]
        assert sorted(len(entry["meanings"]) for entry in spaces) == [2, 5]


def test_interrupted_sweep_resumes_from_its_checkpoint(monkeypatch):
    limits = cost_model.DEVICE_LIMITS
    monkeypatch.setitem(limits, "cpu", replace(limits["cpu"], slice_work=2e4))
    options = {"world": HUE, "duration": 47, "visibility": 0.5}  # the fields outlast a slice
    step = interrupt_sweep(monkeypatch, **options)
    assert count_computed_steps(monkeypatch, **options) == 40 * (600 - step)


def test_two_worlds_are_never_mixed(cli):
    Path("edited.py").write_text(HUE.read_text("utf-8") + "# edited\n", "utf-8")
    cli(f"{SWEEP} --world {HUE} --seeds 2 -o a.h5")
    cli(f"{SWEEP} --seeds 2:4 -o b.h5")
    before = Path("a.h5").read_bytes()
    for command in (
        f"{SWEEP} --world edited.py -o a.h5",
        f"{SWEEP} -o a.h5",
        "merge a.h5 b.h5 -o c.h5",
    ):
        assert "their worlds differ" in cli(command, status=1)
    assert Path("a.h5").read_bytes() == before
    assert "its own world" in cli("replay a.h5", status=1)
    assert "another world" in cli("replay a.h5 --world edited.py", status=1)
    assert "leave out --world" in cli(f"replay b.h5 --world {HUE}", status=1)
    assert "fastlex world" in cli("info b.h5 --world", status=1)


def test_printed_spec_and_world_reproduce_the_file(cli):
    cli(f"{SWEEP} --world {HUE} --vary bands=2,3 --set visibility@100=0.5 --seeds 2 -o a.h5")
    assert "World:    hue.py" in cli("info a.h5")
    assert "Disk:" in cli(f"{SWEEP} --world {HUE} --dry-run")
    Path("a.toml").write_text(cli("info a.h5 --spec"), "utf-8")
    assert "is missing" in cli("sweep a.toml -o b.h5", status=1)
    Path("world.py").write_text(cli("info a.h5 --world"), "utf-8")
    assert Path("world.py").read_text("utf-8") == HUE.read_text("utf-8")
    cli("sweep a.toml -o b.h5")
    assert_same_runs(fastlex.load("b.h5"), fastlex.load("a.h5"))


def test_pickled_simulation_continues_without_the_world_file():
    shutil.copyfile(HUE, "mine.py")
    run = simulate_hue(world="mine.py", bands=3).advance(305).set(visibility=0.2)
    content = pickle.dumps(run)
    Path("mine.py").unlink()
    pd.testing.assert_frame_equal(pickle.loads(content).trace(200), run.trace(200))


def test_dask_sweep_equals_a_local_sweep(spawn):
    from test_cluster import DaskCluster

    cluster = DaskCluster(spawn)
    cluster.start_worker()
    options = {"vary": {"bands": [2, 3]}}
    assert_same_runs(sweep_hue(scheduler=cluster.address, **options), sweep_hue(**options))


def test_network_and_turnover_apply():
    Path("edges.csv").write_text("0,1\n1,2\n3,4\n")
    options = {"network": "edges.csv", "turnover": 0.004}
    results = sweep_hue(measures="all", **options)
    assert_matches_simulation(results.sel(seed=2), simulate_hue(2, **options).advance())
    for name in options:
        control = sweep_hue(**{key: value for key, value in options.items() if key != name})
        assert not control.coherence.equals(results.coherence), name


def test_rules_and_measures_use_the_worlds_parameters(cli):
    Path("rules.py").write_text(RULES)
    files = f"--world {HUE} --rules rules.py"
    cli(f"{SWEEP} {files} --vary visibility=0.5,0.9 --vary bands=2,5 --seeds 2 -o a.h5")
    results = fastlex.load("a.h5").isel(step=-1)
    assert (results.signal_use.sel(visibility=0.5) > 0.9).all()
    assert (results.signal_use.sel(visibility=0.9) == 0).all()
    assert (results.meanings_per_band == 1).all()
    assert "meanings_per_band" in cli(f"replay a.h5 {files} --at point=1")


def test_readers_use_stored_names_and_never_execute_the_text(cli, counting_world):
    cli(f"{SWEEP} --world {counting_world} --vary bands=2,3 --seeds 4 -o a.h5")
    output = cli(f"{SWEEP} --world {counting_world} --vary bands=4 --seeds 4 -o b.h5")
    assert "lucky_share" in output
    Path("executed").unlink()
    Path(counting_world).unlink()

    cli("merge a.h5 b.h5 -o c.h5")
    results = pickle.loads(pickle.dumps(fastlex.load("c.h5")))
    totals = results[["lucky_turns", "unsighted_turns"]].sum(["seed", "step"])
    for source in ("c.h5", results):
        table = fastlex.summary(source, measure="lucky_share", after=0)
        np.testing.assert_allclose(table["value"], totals.lucky_turns / totals.unsighted_turns)
        figure = fastlex.plot(source, "a.png", measure="lucky_share,lucky_turns", overwrite=True)
        assert [axes.get_ylabel() for axes in figure.axes] == ["Lucky share", "Lucky turns per bin"]
        assert "the world counting.py" in figure.get_supxlabel()
        fastlex.export(source, "words.csv", table="words", overwrite=True)
        meanings = pd.read_csv("words.csv").groupby("bands")["meaning"].nunique()
        assert meanings.to_dict() == {2: 2, 3: 3, 4: 4}
    assert fastlex.export(results.sel(bands=3), "three.csv", table="words") == 4 * 5 * 3
    assert fastlex.export(results.sel(bands=4, drop=True), "four.csv", table="words") == 4 * 5 * 4
    cli("export c.h5 -m lucky_share -o series.csv")
    assert list(pd.read_csv("series.csv"))[-2:] == ["unsighted_turns", "lucky_turns"]
    assert "time to lucky_share>0" in cli("summary c.h5 --time-to lucky_share>0 --versus bands=2")
    for flag in ("", "--spec", "--world"):
        cli(f"info c.h5 {flag}")
    assert not Path("executed").exists()


def test_params_lists_the_worlds_parameters_and_measures(cli, counting_world):
    output = cli(f"params --world {counting_world}")
    assert re.search(r"^bands +4 +4 ", output, re.M) and "predator" not in output
    assert "rewarded turns without sight" in output and "lucky_turns / unsighted_turns" in output


def test_an_edited_copy_of_the_papers_world_keeps_each_presets_values(cli):
    assert cli("world") == DEFAULT_WORLD.text
    Path("mine.py").write_text(DEFAULT_WORLD.text + "# A comment\n", "utf-8")
    world = load_world("mine.py")
    assert {preset: world.get_preset_values(preset) for preset in PRESETS} == PRESETS
    assert (PRESETS["paper-1998"]["duration"], PRESETS["paper-1999"]["duration"]) == (20, 10)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('presets = {"lexicon-199": {}}', "Did you mean 'lexicon-1998'"),
        ('presets = {"lexicon-1998": {"noise": 0.1}}', "the world's parameters: bands"),
        ('presets = {"lexicon-1998": {"bands": 2.5}}', "Under lexicon-1998, bands"),
        ('limit = {"bands": (2, 8)}', "Did you mean 'limits'"),
    ],
)
def test_a_faulty_table_is_refused(line, message):
    Path("mine.py").write_text(f"{HUE.read_text('utf-8')}{line}\n", "utf-8")
    with pytest.raises(FastlexError, match=message):
        load_world("mine.py")


def test_a_module_is_a_world_unless_it_differs_from_its_source(monkeypatch):
    monkeypatch.syspath_prepend(HUE.parent)
    module = importlib.import_module("hue")
    assert load_world(module) == load_world(HUE)
    monkeypatch.setattr(module.Agent, "sees", False)
    with pytest.raises(FastlexError, match="differs from the loaded module in Agent"):
        load_world(module)


def test_printout_tree_and_figure_have_the_worlds_names(cli):
    output = cli(f"run concepts-1999 --world {HUE} --set steps=2500")
    assert all(text in output for text in ("hue 28", "hue < 16", "choice < 2"))
    header = cli(f"run concepts-1999 --world {HUE} --trace 0:1").split("\n")[0].split()
    assert {"world.hue", "agent.sees", "sees", "hue", "choice", "reward"} <= set(header)
    figure = simulate_hue(bands=2).advance().plot(agent=0)
    assert [axes.get_title() for axes in figure.axes] == ["Agent 0", "Hue 8", "Hue 24"]


def test_animation_shows_the_trace():
    run = simulate_hue(visibility=0.5)
    animation = run.animate("a.gif", start=500, stop=502)
    trace = run.advance(500).trace(2)
    for frame, (_, turn) in zip(animation.frames, trace.groupby("step"), strict=True):
        np.testing.assert_array_equal(frame.sensors, turn[["sees", "hue"]])
        np.testing.assert_array_equal(frame.actions, turn[["choice"]])
        assert list(map(format_word, frame.spoken_words)) == turn["word"].tolist()
    animation.save("b.gif", PillowWriter())  # this draws on `figure`
    texts = [text.get_text() for text in animation.figure.axes[0].texts]
    assert texts == list(
        map(str, turn[["sees", "hue", "choice", "reward"]].astype(int).values.flat)
    )
    with Image.open("a.gif") as image:
        assert image.n_frames == 2
    scenes = run.animate().frames
    assert all(frame.world_fields["onset"] for frame in scenes[2::10])
