"""Roles in specs, tables, files, analyses and commands, and the errors about them."""

import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SHORT_RUN, SHORT_RUN_FLAGS, assert_same_runs, run_short_sweep

import fastlex
from fastlex import FastlexError, Simulation
from fastlex.config.spec_files import load_study
from fastlex.model.schedules import Schedule
from fastlex.model.settings import check_changes, resolve_parameters, validate_combination
from fastlex.model.worlds import DEFAULT_WORLD
from fastlex.simulation.animation_frames import _Recording

STUDY = {"myopic.visibility": 0.3, "measures": "default,myopic.default,others.success"}
NETWORK = {"hears": {"ann": ["bob"], "bob": ["cy, jr"], "cy, jr": ["[dan]"], "[dan]": ["ann"]}}


@pytest.fixture(scope="module")
def role_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("roles") / "roles.h5"
    run_short_sweep(path, seeds=12, vary={"myopic.count": [0, 1, 4]}, **STUDY).close()
    return path


def test_growing_and_merging_equal_one_sweep(role_file):
    run_short_sweep("a.h5", seeds=5, vary={"myopic.count": [1]}, **STUDY).close()
    run_short_sweep("a.h5", seeds=12, vary={"myopic": {"count": [4, 1]}}, **STUDY).close()
    run_short_sweep("b.h5", seeds=12, vary={"myopic.count": [0]}, **STUDY).close()
    fastlex.merge(["a.h5", "b.h5"], "c.h5")
    assert_same_runs(fastlex.load("c.h5"), fastlex.load(role_file))
    with pytest.raises(FastlexError, match=r"myopic.visibility is 0.3 against 0.4"):
        run_short_sweep("a.h5", vary={"myopic.count": [1]}, **STUDY | {"myopic.visibility": 0.4})


def test_a_spec_with_named_agents_survives_export_and_replay(cli):
    roles = {"hub.agents": ["[dan]", "cy, jr"], "hub.agents@300": ["[dan]"], "hub.noise@100": 0.1}
    options = {"network": NETWORK, "vary": {"hub.use_rate": [0, 0.2]}, "measures": "hub.all"}
    expected = run_short_sweep("a.h5", seeds=2, **options, **roles)
    Path("a.toml").write_text(cli("info a.h5 --spec"))
    assert_same_runs(fastlex.sweep("a.toml"), expected)
    run = fastlex.replay("a.h5", seed=1, at={"hub.use_rate": 0}, step=300)
    assert run.roles() == ["others", "others", "hub", "hub"]
    assert run.advance().roles() == ["others", "others", "others", "hub"]


def test_dotted_keys_and_tables_in_toml():
    Path("a.toml").write_text(
        'preset = "lexicon-1998"\n[set]\nzealot.use_rate = 0\n"zealot.noise@9" = 0.5\n'
        "[set.hub]\nagents = [4, 2]\n[vary]\nzealot.count = [1, 2]\n"
    )
    study = load_study("a.toml", set={"Zealot.Use_Rate": "0.5"})
    expected = {"zealot.use_rate": 0.5, "zealot.noise@9": 0.5, "hub.agents": "2,4"}
    assert study.preset_overrides == expected
    assert study.points.columns["zealot.count"].tolist() == [1, 2]


@pytest.mark.parametrize("source", ["list", "data frame", "CSV"])
def test_points_that_omit_role_values_use_everyones(source):
    rows = [
        {"noise": 0.1},
        {"noise": 0.2, "a.count": 2, "a.noise@50": 0.5},
        {"noise": 0.3, "a.count": 1, "a.noise": 0.4, "a.count@9": 3},
    ]
    pd.DataFrame(rows).to_csv("points.csv")
    points = {"list": rows, "data frame": pd.DataFrame(rows), "CSV": "points.csv"}[source]
    columns = load_study("concepts-1999", points=points).points.columns
    assert {name: values.tolist() for name, values in columns.items()} == {
        "noise": [0.1, 0.2, 0.3],
        "a.count": [0, 2, 1],
        "a.count@9": [0, 2, 3],
        "a.noise": [0.1, 0.2, 0.4],
        "a.noise@50": [0.1, 0.5, 0.4],
    }


def test_summary_export_and_plots(role_file, cli):
    results = fastlex.load(role_file)
    late = results.sel({"myopic.count": 4, "step": [400, 600]})
    table = fastlex.summary(role_file, at={"myopic.count": 4}, after=200).set_index("measure").value
    assert table["myopic.success"] == pytest.approx(late["myopic.success"].mean())
    right, onsets = (late[f"myopic.blind_onsets{end}"].sum() for end in ("_right", ""))
    assert table["myopic.right_share"] == pytest.approx(right / onsets)

    table = fastlex.summary(role_file, measure="others.success", versus={"myopic.count": 0})
    means = results["others.success"].sel(step=[400, 600]).mean(["seed", "step"]).values
    np.testing.assert_allclose(table.value, means[1:] - means[0], atol=1e-6)
    assert fastlex.summary(role_file, measure="myopic.success").runs.tolist() == [0, 12, 12]
    assert "myopic.success>=0.5" in cli(f"summary {role_file} --time-to myopic.success>=0.5")

    cli(f"export {role_file} --measure myopic.right_share --at myopic.count=4 -o a.csv")
    exported = pd.read_csv("a.csv").query("step > 200")
    assert exported["myopic.blind_onsets"].sum() == onsets
    [axes] = fastlex.plot(role_file, measure="myopic.success", kind="curve").axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("myopic.count", "Success, myopic")


def test_intervals_use_the_size_of_the_role(role_file):
    """One agent's mean varies as much as that of a run with one agent, whatever `agents` is."""
    results = fastlex.load(role_file).load()
    for name in ("success", "myopic.success", "others.success"):
        results[name][...] = 0.5
    table = fastlex.summary(results, measure="success,myopic.success,others.success")
    widths = table.assign(width=table.high - table.low).set_index(["measure", "myopic.count"]).width
    assert widths["myopic.success", 1] == widths["others.success", 4] > 2 * widths["success", 1]
    assert widths["others.success", 0] == widths["success", 0]


def test_sensitivity_finds_the_only_role_value_with_an_effect():
    bounds = {"myopic.visibility": [0, 1], "empty.visibility": [0, 1]}
    design = {"kind": "saltelli", "samples": 16, "bounds": bounds}
    sizes = {"myopic.count": 2, "empty.count": 0}
    results = run_short_sweep(seeds=2, design=design, measures="myopic.success", **sizes)
    totals = fastlex.sensitivity(results, measure="myopic.success").set_index("parameter").total
    assert totals["empty.visibility"] == 0 and totals["myopic.visibility"] > 0.5


def test_commands_show_roles(cli):
    flags = f"concepts-1999 {SHORT_RUN_FLAGS} --set mute.count=2 --set mute.communication=false"
    run = Simulation("concepts-1999", **SHORT_RUN, mute={"count": 2, "communication": False})
    values = run.advance().measures()["mute.success"]
    output = cli(f"run {flags}")
    assert re.search(rf"\nmute +2 +{values[600]:.3f} ", output)
    assert re.search(r"\n1 +mute .*\n2 +others ", output)
    assert re.search(r"\nmute +predator 1 +[A-Z-]+ [12]", cli(f"run {flags} --set agents=31"))
    output = cli(f"sweep {flags} --seeds 1 --measures mute.success,mute.words_in_use")
    assert re.search(rf"\nmute +{values[[400, 600]].mean():.3f} +0.000", output)
    assert "role" not in cli(f"run concepts-1999 {SHORT_RUN_FLAGS}")
    assert re.search(r"differ by\srole:\sagents,.*\sduration,.*\swords,", cli("params"), re.S)


def test_an_animation_attributes_a_word_by_its_speakers_delay():
    def get_influence_count(**values):
        run = Simulation("concepts-1999", **SHORT_RUN, **values).advance(400)
        recording = _Recording(run._runner, 100)
        return sum(recording.build_frame(index).influence_matrix.sum() for index in range(100))

    assert get_influence_count(a={"count": 5, "delay": 1}) == get_influence_count(delay=1) > 0
    assert get_influence_count(a={"count": 1, "noise": 0.01}) == 0


def test_incremental_validation_agrees_with_full_validation():
    def get_error(check, *arguments):
        try:
            check(*arguments)
        except FastlexError as error:
            return error

    rng, accepted_count = random.Random(0), 0
    schedule = Schedule(resolve_parameters("concepts-1999", {"steps": 40}))
    choices = {"a.feedback_rate": [0.01, 0.9], "inhibition": [0.5, 2], "b.inhibition": [1, 200]}
    choices |= {"a.count": [0, 2, 4], "b.share": [0, 0.6], "b.count": [1]}
    for _ in range(200):
        names = rng.choices(list(choices), k=rng.randint(1, 2))
        changes = {f"{name}@{rng.randrange(42)}": rng.choice(choices[name]) for name in names}
        expected = get_error(validate_combination, schedule.values | changes, DEFAULT_WORLD)
        assert bool(get_error(check_changes, schedule, changes, DEFAULT_WORLD, None)) == bool(
            expected
        )
        if not expected:
            schedule.update(changes)
            accepted_count += 1
    assert 40 < accepted_count < 160


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--set zealot.count=1 --set zelot.noise=1", "zelot has no size. Did you mean 'zealot'?"),
        ("--set zealot.noise=1", "Set zealot.count, zealot.share or zealot.agents."),
        (
            "--set zealot.count=1 --set zealot.noise=1 --vary zealt.count@9=1,2",
            "zealt has a size, but no parameter values. Did you mean 'zealot'?",
        ),
        ("--set a.count=1 --set a.nois=1", "Unknown parameter 'nois'. Did you mean 'noise'?"),
        ("--set a.count=1 --set a.words=4", "words belongs to the whole run"),
        ("--set a.count=1 --set a.duration=4", "duration belongs to the whole run"),
        ("--set a.count=1 --set a.width=4", "width belongs to the whole run"),
        ("--set a.count=1 --set a.single_strength@9=true", "cannot change during a run"),
        ("--set a.count=1 --set a.noise=2", "a.noise must be from 0 to 1, not 2."),
        ("--set a.count=1 --set a.inhibition@9=200", "feedback_rate times a.inhibition is a"),
        ("--set a.count=1 --set a.noise@50000=1", "a.noise@50000 would change nothing"),
        ("--set others.noise=1", "others are the agents without a role"),
        ("--set 2a.count=1", "the role '2a' must start with a letter"),
        ("--set a.b.count=1", "the role 'a.b' must start with a letter"),
        ("--set a.count=0.5", "a.count must be an integer, not 0.5."),
        ("--set a.share=40", "a.share must be from 0 to 1, not 40."),
        ("--set a.count=1 --set a.share@9=0.5", "a.count and a.share both give the role's size"),
        ("--vary a.count=1,6", "The roles have 6 agents (a 6), which is more than agents=5."),
        ("--set a.share=0.5 --set b.share@9=0.6", "6 agents from step 9 (a 3, b 3)"),
        ("--set a.agents=1,5", "a.agents has 5, but with agents=5 the agents are numbered 0 to 4."),
        ("--set a.agents=ann", "Each agent in a.agents must be a number"),
        ("--set a.agents=-1", "Each agent in a.agents must be"),
        ("--set a.agents=1 --set b.agents@9=1", "both list the agent 1 from step 9."),
        ("--vary a.agents=1,2", "a.agents is a list of agents, which cannot be varied."),
        ("--network edges.csv --set a.agents=anne", "no name in the network. Did you mean 'ann'?"),
        ("--network edges.csv --set a.agents=2", "Each agent in a.agents must be"),
        ("--measures zealot.success", "needs roles, but no role has a size."),
        ("--set zealot.count=1 --measures zelot.success", "Did you mean 'zealot'?"),
        ("--set a.count=1 --measures a.sucess", "Did you mean 'a.success'?"),
        ("--set a.count=1 --measures a.share", "a.share is the size of the role a"),
        (
            " ".join(f"--set r{i}.count=0" for i in range(65)),
            "There are 65 roles. The limit is 64.",
        ),
        (
            "--points omitted.csv --set noise@9=0.5",
            "because of noise@9. Give a.noise in every point.",
        ),
    ],
    ids=lambda text: text[:40],
)
def test_error_messages(cli, flags, message):
    Path("edges.csv").write_text("source,target\nann,bob\n")
    Path("omitted.csv").write_text("a.count,a.noise\n1,0.1\n2,\n")
    assert message in cli(f"sweep concepts-1999 {flags}", status=1)


def test_errors_in_specs_and_analyses(role_file):
    Path("a.toml").write_text('preset = "lexicon-1998"\nzealot.count = 1\n')
    with pytest.raises(FastlexError, match=r"zealot.count is a role's size, so it goes under"):
        load_study("a.toml")
    with pytest.raises(FastlexError, match=r"a.count is given twice"):
        Simulation("lexicon-1998", a={"count": 1}, **{"a.count": 2})
    with pytest.raises(FastlexError, match=r"a.agents is a list of agents"):
        run_short_sweep(design={"kind": "lhs", "samples": 2, "bounds": {"a.agents": [0, 3]}})
    with pytest.raises(FastlexError, match=r"did not record others.right_share"):
        fastlex.summary(role_file, measure="others.right_share")
    with pytest.raises(FastlexError, match=r"a.hearing=0.5 needs the agents' positions"):
        world = Path(__file__).parents[1] / "examples" / "worlds" / "storm.py"
        Simulation("concepts-1999", world=world, a={"count": 1, "hearing": 0.5})


@pytest.mark.parametrize("names", [("group_a", "group_b"), ("village1", "village2")])
def test_numbered_roles_are_no_misspellings(names):
    roles = {names[0]: {"count": 1}, names[1]: {"count": 1, "noise": 0.1}}
    assert Simulation("concepts-1999", **roles).roles()[:2] == list(names)


@pytest.mark.parametrize("name", ["count", "Share"])
def test_a_measure_with_the_name_of_a_size_has_no_role_variant(name):
    """Otherwise ROLE.NAME would be both a parameter and a measure."""
    Path("rules.py").write_text(f"def measure_{name}(step): return step")
    study = load_study("concepts-1999", rules="rules.py", set={"a.count": 1}, measures="all,a.all")
    assert {name, "a.success"} <= set(study.measures)
    assert f"a.{name}" not in study.measures


def test_an_interrupted_new_role_leaves_the_run_unchanged(monkeypatch):
    def interrupt_run(*_):
        raise KeyboardInterrupt

    run = Simulation("concepts-1999", **SHORT_RUN).advance(300)
    monkeypatch.setattr(Simulation, "advance", interrupt_run)
    with pytest.raises(KeyboardInterrupt):
        run.set(myopic={"count": 1})
    assert run.step == 300 and "myopic.count@300" not in run.parameters


@pytest.mark.parametrize(
    ("agents", "shares", "expected"), [(5, (0.5, 0.5), "aaabb"), (4, (0.375, 0.625), "aabb")]
)
def test_shares_that_sum_to_one_fill_the_agents(agents, shares, expected):
    roles = {"a.share": shares[0], "b.share": shares[1]}
    assert "".join(Simulation("lexicon-1998", agents=agents, **roles).roles()) == expected


def test_a_share_that_selects_no_agent_warns():
    with pytest.warns(UserWarning, match="z.share=0.05 of agents=5 is rounded to no agent"):
        load_study("lexicon-1998", vary={"z.share": [0, 0.05, 0.2]})


def test_exported_words_have_each_agents_role_and_label():
    roles = {"hub.agents": ["bob"], "vary": {"late.count@100": [0, 2]}}
    options = {"steps": 200, "bin": 100, "seeds": 1, "measures": "lexicon", "network": NETWORK}
    fastlex.sweep("lexicon-1998", out="a.h5", **options, **roles).close()
    fastlex.export("a.h5", "lexicon.csv", table="lexicon")
    fastlex.export("a.h5", "words.csv", table="words")
    table = pd.read_csv("lexicon.csv").query("meaning == 0")
    assert table.agent_label[:4].tolist() == ["ann", "bob", "cy, jr", "[dan]"]
    initial, final = ["others", "hub", "others", "others"], ["late", "hub", "late", "others"]
    assert table.role.tolist() == 3 * initial + final
    assert pd.read_csv("words.csv").query("meaning == 0").role.tolist() == initial + final
