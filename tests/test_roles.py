"""Roles in the kernels: they equal the reference model, in any batch and after any interruption."""

import pickle
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from cases import PER_AGENT, draw_parameters, draw_roles, draw_scheduled_changes, get_preset_values
from comparison import assert_matches_reference
from helpers import SHORT_RUN, assert_matches_simulation, run_short_sweep

from fastlex import Simulation
from fastlex.kernels.runtime import code_paths
from fastlex.model.networks import load_network
from fastlex.model.rules import Rules
from fastlex.simulation.batch_runner import BatchRunner

EXAMPLES = Path(__file__).parents[1] / "examples"
FAST_LEARNING = {"steps": 200, "bin": 90, "silent_steps": 0, "split_score": 1.0, "use_rate": 0.3}
ALL_MEASURES = "all,others.all,young.all,adult.all"
CASE_COUNT = 12


def draw_case(case_index):
    """Return everyone's values and the roles'."""
    parameters = draw_parameters(500 + case_index) | {
        "steps": 170,
        "bin": [7, 64, 75][case_index % 3],
    }
    parameters["agents"] = [4, 7, 11][case_index // 4 % 3]
    if case_index % 3 == 0:
        parameters |= draw_scheduled_changes(case_index, parameters["steps"])
    return parameters | draw_roles(case_index, parameters, PER_AGENT)


@pytest.mark.parametrize("case_index", range(CASE_COUNT))
def test_random_roles_match_the_reference(case_index, monkeypatch):
    monkeypatch.setattr(code_paths, "should_vectorize_agents", lambda *_: case_index // 2 % 2)
    run = assert_matches_reference(draw_case(case_index), seed=case_index)
    assert run.bins[-1].keys() >= {"others.accuracy", "elder.blind_onsets", "young.success"}


# A value that differs from that of concepts-1999, for each parameter that can differ by role
ROLE_VALUES = {
    "value_rate": 0.4, "error_bonus": 2.0, "recency_bonus": 0.05, "split_distance": 0.9,
    "split_score": 3.0, "silent_steps": 60, "delay": 1, "sharpness": 5, "invention": 0.3,
    "use_weight": 0.9, "use_rate": 0.02, "feedback_rate": 0.5, "inhibition": 0.1,
    "forget_below": 0.25, "situation_rate": 0.3, "word_rate": 0.3, "sensor_prior": True,
    "single_strength": True, "feedback_all": True, "proportional_feedback": True,
    "count_words": True, "guess_tolerance": 0.6, "error_rate": 0.9, "communication": False,
    "noise": 0.2, "hearing": 0.3, "turnover": 0.03, "contact": 0.5, "visibility": 0.2,
}  # fmt: skip
REQUIRED_VALUES = {
    "contact": {"groups": 2},
    "inhibition": {"single_strength": True},
    "sensor_prior": {"visibility": 0.5, "duration": 6, "split_score": 1.0},
    "error_rate": {"single_strength": True},
    "proportional_feedback": {"single_strength": True},
}


def test_every_per_agent_parameter_has_a_role_value():
    assert ROLE_VALUES.keys() == set(PER_AGENT)


@pytest.mark.parametrize("index", range(len(ROLE_VALUES)), ids=list(ROLE_VALUES))
def test_one_role_value_matches_the_reference_and_has_an_effect(index, monkeypatch):
    """With one value, the kernel keeps every shortcut that this value does not rule out."""
    monkeypatch.setattr(code_paths, "should_vectorize_agents", lambda *_: index % 2)
    name, value = list(ROLE_VALUES.items())[index]
    changes = FAST_LEARNING | {"steps": 100, "agents": 4, "split_score": 0.5, "split_distance": 0.1}
    changes |= {"arrival": 0.5, "duration": 2} | REQUIRED_VALUES.get(name, {})
    parameters = get_preset_values("concepts-1999", **changes)
    role = {"odd.agents": "1,3", f"odd.{name}": value}
    assert_matches_reference(parameters | role, seed=1)
    with_role, *uniform_runs = (
        Simulation("concepts-1999", 1, **parameters | values).advance().strengths()
        for values in (role, {}, {name: value})
    )
    assert not any(np.array_equal(with_role, strengths) for strengths in uniform_runs)


@pytest.mark.usefixtures("lane_mode")
def test_a_network_with_named_agents():
    names = ["ann", "bob", "cy", "dan", "eve", "flo", "gus"]
    graph = nx.relabel_nodes(
        nx.gnm_random_graph(7, 16, seed=1, directed=True), dict(enumerate(names))
    )
    roles = {"hub.agents": "gus,bob", "hub.agents@100": "ann,bob,cy", "hub.noise": 0.2}
    roles |= {"young.count": 2, "young.turnover": 0.02, "young.delay": 1}
    parameters = get_preset_values("concepts-1999", **FAST_LEARNING, agents=7) | roles
    run = assert_matches_reference(parameters, 3, load_network(graph))
    assert run.roles == ["hub"] * 3 + ["young"] * 2 + ["others"] * 2


@pytest.mark.usefixtures("lane_mode")
def test_a_parameter_of_a_world_and_of_rules():
    roles = {"myopic.share": 0.4, "myopic.share@100": 0.8, "myopic.visibility": 0.1}
    world = EXAMPLES / "worlds" / "storm.py"
    run = assert_matches_reference(FAST_LEARNING | roles, 2, world=world)
    assert [agent.parameters.visibility < 0.5 for agent in run.agents] == [True] * 4 + [False]
    roles = {"erratic.count": 2, "erratic.temperature": 5, "erratic.temperature@120": 0.01}
    assert_matches_reference(FAST_LEARNING | roles, 2, rules=EXAMPLES / "rules" / "softmax.py")


def test_rewards_count_for_the_role_that_an_agent_had_when_it_earned_them():
    """The kernel sums rewards over 64 steps, and both changes fall inside such an interval."""
    sizes = {"late.count@63": 2, "late.count@100": 0}
    run = Simulation("concepts-1999", steps=192, bin=64, **sizes)
    trace = run.trace(192)
    expected = trace.groupby([trace.step // 64, "role"], observed=False).reward.mean().unstack()
    for role in ("late", "others"):
        np.testing.assert_allclose(run.measures()[f"{role}.success"], expected[role], 1e-6)
    assert expected["late"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("roles", "expected"),
    [
        ({"b.count": 1, "a.count": 2}, "a a b - -"),
        ({"a.count": 2, "b.agents": "0,2"}, "b a b a -"),
        ({"a": {"share": 0.5}}, "a a a - -"),
        ({"a.share": 0.09}, "- - - - -"),
        ({"a.agents": "0:4:2"}, "a - a - a"),
        ({"a.agents": range(3, 5), "b.agents": "[1]"}, "- b - a a"),
        ({"a.agents": []}, "- - - - -"),
        ({"a.share": 0.29, "agents": 50}, " ".join("a" * 15 + "-" * 35)),
        ({}, "- - - - -"),
    ],
)
def test_assignment(roles, expected):
    assert Simulation("concepts-1999", **roles).roles() == expected.replace("-", "others").split()


@pytest.mark.usefixtures("lane_mode")
@pytest.mark.parametrize("preset", ["lexicon-1998", "concepts-1999"])
def test_a_role_with_everyones_values_changes_no_bit(preset):
    role = {f"same.{name}": get_preset_values(preset, **SHORT_RUN)[name] for name in PER_AGENT}
    role |= {"same.count": 2, "same.count@301": 5}
    plain = run_short_sweep(None, preset, seeds=9, measures="all")
    with_role = run_short_sweep(None, preset, seeds=9, measures="all,same.all", **role)
    for name, values in plain.data_vars.items():
        np.testing.assert_array_equal(with_role[name], values, err_msg=name)
        if "step" in values.dims and name != "done":  # in the last bin, the role has everyone
            np.testing.assert_array_equal(with_role[f"same.{name}"][..., -1], values[..., -1])


BOUNDS = {
    "young.count": [0, 2],
    "young.count@250": [0, 2],
    "young.noise@300": [0, 0.3],
    "young.single_strength": [False, True],
    "adult.share": [0, 0.5],
    "adult.visibility": [0, 1],
    "adult.word_rate": [0, 0.1],
    "use_rate": [0.05, 0.5],
}
GRID = {"agents": [6, 11], "young.count": [0, 3], "adult.share@250": [0.2, 0.5]}
GRID |= {"young.hearing": [0.3, 1], "adult.delay@100": [1]}


@pytest.mark.usefixtures("lane_mode")
@pytest.mark.parametrize(
    "points",
    [{"design": {"kind": "lhs", "samples": 12, "bounds": BOUNDS}}, {"vary": GRID}],
    ids=["sampled", "varied"],
)
@pytest.mark.filterwarnings("ignore:.*rounded to no agent")
def test_sweeps_equal_single_simulations(points):
    results = run_short_sweep(seeds=[7], measures=ALL_MEASURES, **points).sel(seed=7).load()
    names = list(points.get("vary", BOUNDS))
    results = results.stack(point=names) if "vary" in points else results
    for index in range(results.sizes["point"]):
        stored = results.isel(point=index)
        values = {name: stored[name].item() for name in names}
        simulation = Simulation("concepts-1999", 7, **SHORT_RUN, **values).advance()
        stored = stored.isel(agent=slice(simulation.parameters["agents"]))
        assert_matches_simulation(stored, simulation)


@pytest.mark.usefixtures("lane_mode")
def test_sorting_lanes_keeps_each_agents_role():
    parameters = get_preset_values("concepts-1999", **FAST_LEARNING, agents=11)
    parameters |= {"steps": 600, "young.count": np.arange(21) % 7, "young.count@330": 4}
    parameters |= {"young.turnover": 0.004, "young.visibility": np.linspace(0, 1, 21)}
    measures = ["success", "young.success", "young.blind_onsets", "others.concept_agreement"]
    unsorted_runner, sorted_runner = (
        BatchRunner(parameters, np.arange(21), measures, Rules(), None) for _ in range(2)
    )
    unsorted_runner.advance(600)
    for _ in range(4):
        sorted_runner.advance(150)
        sorted_runner.engine.sort_lanes()
    assert (np.diff(sorted_runner.engine.state.storage_indices) < 0).any()
    np.testing.assert_equal(sorted_runner.get_series(), unsorted_runner.get_series())


@pytest.mark.parametrize("step", [0, 250, 270])
def test_copies_pickles_and_set_equal_timed_values(step):
    roles = {"young.count@250": 2, "young.turnover@250": 0.01, "young.count@270": 1}
    roles |= {"adult.agents@270": "3,4", "adult.use_weight@400": 0.9}
    expected = Simulation("concepts-1999", 4, **SHORT_RUN, **roles).advance()
    scheduled = expected.restarted().advance(step)
    changed = Simulation("concepts-1999", 4, **SHORT_RUN).advance(250)
    changed.set(young={"count": 2, "turnover": 0.01}).advance(20)
    changed.set(**{"young.count": 1, "adult.agents": [4, 3], "adult.use_weight@400": 0.9})
    assert changed.parameters == expected.parameters
    for run in (scheduled.copy(), pickle.loads(pickle.dumps(scheduled)), changed.copy(), changed):
        assert run.advance().measures().equals(expected.measures())
        assert run.situations(4) == expected.situations(4)
        assert run.roles() == ["young", "others", "others", "adult", "adult"]


def test_a_trace_has_a_role_column_only_with_roles():
    assert "role" not in Simulation("concepts-1999").trace(1)
    run = Simulation("concepts-1999", agents=2, **{"a.count@2": 1, "a.count@3": 2, "a.count@4": 0})
    assert run.advance(1).trace(3).role.tolist() == ["others"] * 2 + ["a", "others", "a", "a"]
    assert run.trace(0).role.empty
