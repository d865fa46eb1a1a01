"""Array-valued measures and users' measures, taken over the agents of a role."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SHORT_RUN_FLAGS, assert_same_runs

import fastlex
from fastlex import FastlexError, Simulation
from fastlex.kernels.runtime.arrays import Frame
from fastlex.model.rules import load_rules
from fastlex.simulation.user_measures import UserMeasure

RULES = Path(__file__).parent / "data" / "array_measures.py"
RUN = {"steps": 1200, "bin": 300, "silent_steps": 200, "mute.communication": False}
OPTIONS = RUN | {
    "seeds": 2,
    "rules": RULES,
    "vary": {"mute.count": [0, 1, 3], "words": [3, 8]},
    "mute.count@600": 2,
    "measures": "lexicon,others.understanding,mute.understanding,others.all,mute.votes,mute.known",
}


@pytest.fixture(scope="module")
def results():
    return fastlex.sweep("lexicon-1998", **OPTIONS)


def test_user_measures_get_the_agents_of_the_role(results):
    sizes = results["mute.count"].where(results.step <= 600, 2)
    for role, is_member in {
        "mute": results.agent < sizes,
        "others": results.agent >= sizes,
    }.items():
        known = (results.lexicon >= 0).where(is_member).mean(["agent", "meaning"])
        np.testing.assert_allclose(results[f"{role}.known"], known, 1e-6)
        votes = ((results.lexicon == results.word) & is_member).sum("agent")
        votes = votes.where(is_member.any("agent") & (results.word < results.words))
        actual = results[f"{role}.votes"]
        np.testing.assert_array_equal(actual, votes.transpose(*actual.dims))
    assert results["mute.known"].sel({"mute.count": 0, "step": 600}).isnull().all()
    assert "others.same" not in results


def test_each_role_has_its_own_understanding_matrix(results):
    last_bin = results.sel(step=1200)
    assert (last_bin["mute.understanding"] == 0).all()
    matrices = last_bin["others.understanding"].values
    assert matrices.any()
    diagonal_means = matrices.diagonal(axis1=-2, axis2=-1).mean(axis=-1)
    np.testing.assert_allclose(last_bin["others.fidelity"], diagonal_means, 1e-6)


def test_file_grows_replays_and_exports(results):
    fastlex.sweep("lexicon-1998", out="a.h5", **OPTIONS | {"seeds": 1})
    assert_same_runs(fastlex.sweep("lexicon-1998", out="a.h5", **OPTIONS), results)
    at = {"mute.count": 3, "words": 8}
    run = fastlex.replay("a.h5", seed=1, at=at, rules=RULES)
    for name in ("mute.votes", "others.understanding"):
        expected = results[name].sel(at)
        np.testing.assert_array_equal(run.history(name), expected.sel(seed=1))
        fastlex.export("a.h5", f"{name}.csv", table=name, at=at)
        np.testing.assert_allclose(pd.read_csv(f"{name}.csv")[name], expected.values.ravel(), 1e-6)
    with pytest.raises(FastlexError, match=r"mute\.votes is an array per bin"):
        fastlex.summary("a.h5", measure="mute.votes")


@pytest.mark.parametrize("name", ["lexicon", "same"])
def test_measure_with_an_agent_axis_has_no_role_variant(results, name):
    message = f"Record {name}, and select the role's agents"
    with pytest.raises(FastlexError, match=message):
        fastlex.sweep("lexicon-1998", **OPTIONS | {"measures": f"mute.{name}"})
    with pytest.raises(FastlexError, match=message):
        Simulation("lexicon-1998", rules=RULES, mute={"count": 1}).history(f"mute.{name}")
    with pytest.raises(FastlexError, match=message):
        fastlex.export(results, "a.csv", table=f"mute.{name}")


def evaluate_for_role(text, **options):
    """Return `a.x` for three runs of four agents, in which the role has 0, 1 and 2 agents."""
    Path("rules.py").write_text(text)
    measure = UserMeasure(load_rules("rules.py"), "a.x", **options)
    frame = Frame(np.zeros((3, 4, 4, 2)), np.zeros((3, 4, 4)), np.arange(12).reshape(3, 4))
    parameters = {"steps": 9, "words": 2, "agents": 4, "delay": 0}
    return measure.evaluate(frame, parameters | {"a.count": np.arange(3), "a.delay": 1}, 9)


def test_user_measure_gets_the_size_and_values_of_the_role():
    values = evaluate_for_role("def measure_x(agents, delay):\n    return 10 * agents + delay\n")
    np.testing.assert_array_equal(values, [np.nan, 11, 21])


def test_failure_for_a_small_role_is_an_error_unless_the_measure_is_optional():
    text = "def measure_x(columns):\n    return columns[:, 1]\n"
    with pytest.raises(FastlexError, match=r"a\.x failed for a role of size 1"):
        evaluate_for_role(text)
    with pytest.warns(UserWarning, match="so it is NaN"):
        values = evaluate_for_role(text, is_optional=True)
    np.testing.assert_array_equal(values, [np.nan, np.nan, 9])


def test_sweep_command_prints_roles_beside_a_role_array_and_plot_draws_it(cli):
    flags = f"{SHORT_RUN_FLAGS} --set mute.count=2 --set mute.communication=false --seeds 2"
    measures = "mute.known,mute.understanding,others.understanding"
    output = cli(f"sweep lexicon-1998 {flags} --rules {RULES} --measures {measures} -o a.h5")
    assert output.partition("By role:")[2].split()[:2] == ["role", "known"]
    with fastlex.load("a.h5") as dataset:
        expected = dataset["others.understanding"].sel(step=[400, 600]).mean(["seed", "step"])
    figure = fastlex.plot("a.h5", kind="others.understanding")
    assert expected.any() and "role others" in " ".join(figure.get_supxlabel().split())
    np.testing.assert_allclose(figure.axes[0].images[0].get_array(), expected, 1e-6)
    figure = fastlex.plot("a.h5", kind="understanding", measure="mute.understanding")
    assert not figure.axes[0].images[0].get_array().any()
    assert "--kind mute.understanding" in cli("summary a.h5 -m mute.understanding", status=1)
