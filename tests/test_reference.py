"""The kernels equal the plain statement of the model, step by step."""

import networkx as nx
import numpy as np
import pytest
from cases import draw_parameters, draw_scheduled_changes, get_preset_values
from comparison import assert_matches_reference

from fastlex.kernels.runtime import capacity, code_paths
from fastlex.model.networks import load_network
from fastlex.model.rules import Rules
from fastlex.simulation.batch_runner import BatchRunner


@pytest.mark.parametrize("name", ["lexicon-1998", "concepts-1999"])
def test_presets(name):
    run = assert_matches_reference(get_preset_values(name, steps=3500), seed=1)
    assert run.bins[-1]["signal_use"] > 0, "the comparison has to reach the speaking phase"


@pytest.mark.parametrize("case_index", range(60))
def test_random_parameters(case_index, monkeypatch):
    monkeypatch.setattr(code_paths, "should_vectorize_agents", lambda *_: case_index % 2)
    parameters = draw_parameters(case_index)
    parameters |= (
        draw_scheduled_changes(case_index, parameters["steps"]) if case_index % 3 == 0 else {}
    )
    assert (
        assert_matches_reference(parameters, seed=2**63 - 1 - case_index).step_index
        == parameters["steps"]
    )


@pytest.mark.parametrize("name", ["lexicon-1998", "concepts-1999"])
def test_trees_that_outgrow_their_tables_several_times(name):
    thresholds = {"split_distance": 0.0, "split_score": 0.0, "width": 60, "silent_steps": 4000}
    run = assert_matches_reference(
        get_preset_values(name, **thresholds, agents=2, steps=5000, memory=True), seed=5
    )
    assert max(len(agent.situations) for agent in run.agents) > 60


@pytest.mark.parametrize("agents", [1, 3])
@pytest.mark.parametrize("predators", [3, 7])
def test_no_step_overflows_a_table_at_its_safe_count(agents, predators):
    """The kernel checks no bounds, so each step's growth is checked against the tightest size."""
    changes = {"agents": agents, "predators": predators, "split_distance": 0.0, "split_score": 0.0}
    parameters = get_preset_values("concepts-1999", **changes, steps=600)
    for seed in range(3):
        engine = BatchRunner(parameters, np.array([seed]), [], Rules(), None).engine
        engine.advance(0)
        for _ in range(parameters["steps"]):
            before = engine.get_used_counts()
            engine.advance(1)
            too_small = {axis: count - 1 for axis, count in engine.get_used_counts().items()}
            safe = capacity.get_safe_counts(parameters, engine.world, too_small)
            assert all(safe[axis] < before[axis] for axis in before)
        assert before["leaves"] > 10


@pytest.mark.parametrize(
    "changes",
    [{"arrival@300": 0.5}, {"split_distance@300": 0.0, "split_score@300": 0.0}],
    ids=["a second reward", "no minimum distance"],
)
def test_leaves_that_become_splittable_mid_run(changes):
    no_predators = {"arrival": 0.0, "communication": False, "steps": 700}
    run = assert_matches_reference(
        get_preset_values("concepts-1999", **no_predators | changes), seed=4
    )
    assert run.bins[-1]["situations"] > 1


@pytest.mark.usefixtures("lane_mode")
@pytest.mark.parametrize(
    "changes",
    [
        {"communication": False, "communication@150": True, "silent_steps": 0},
        {"silent_steps": 300, "silent_steps@150": 0},
    ],
    ids=["communication", "silent_steps"],
)
def test_slots_allocated_when_communication_enabled_mid_run(changes):
    run = assert_matches_reference(get_preset_values("concepts-1999", steps=300, **changes), seed=4)
    assert run.bins[-1]["signal_use"] > 0


@pytest.mark.usefixtures("lane_mode")
@pytest.mark.parametrize(
    "changes",
    [
        {"agents": 130, "count_words": True, "turnover": 0.002},
        {"agents": 101, "noise": 0.05, "hearing": 0.3, "feedback_all": True, "steps": 30},
        {"agents": 45, "hearing": 0.3, "delay": 1, "hearing@50": 0.6, "noise@60": 0.1},
        {"agents": 37, "width": 7, "hearing@20": 0.0, "count_words": True, "words": 21},
        {"agents": 70, "words": 60, "invention": 0.5},
        {"agents": 260, "count_words": True, "words": 40, "steps": 20, "groups": 2, "contact": 0.5},
        {
            "agents": 1030,
            "neighbours": 3,
            "rewiring": 0.2,
            "noise": 0.1,
            "steps": 8,
            "predators": 2,
        },
    ],
    ids=lambda changes: changes["agents"],
)
def test_large_groups(changes):
    fast_learning = {"steps": 70, "bin": 70, "silent_steps": 0, "split_score": 1.0, "use_rate": 0.3}
    run = assert_matches_reference(
        get_preset_values("concepts-1999", **fast_learning | changes), seed=2
    )
    assert run.bins[-1]["signal_use"] > 0


@pytest.mark.usefixtures("lane_mode")
@pytest.mark.parametrize("graph_type", [nx.Graph, nx.DiGraph])
def test_a_given_network(graph_type):
    graph = graph_type(nx.gnm_random_graph(18, 30, seed=1, directed=True))
    graph.add_edges_from((0, hearer) for hearer in range(1, 18))
    graph.add_node(18)
    changes = {"agents": 19, "steps": 200, "silent_steps": 50, "groups": 2, "contact@120": 0.5}
    run = assert_matches_reference(
        get_preset_values("lexicon-1998", **changes), 3, load_network(graph)
    )
    assert run.bins[-1]["agreement_near"] != run.bins[-1]["agreement_far"]
