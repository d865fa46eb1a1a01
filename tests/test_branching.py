"""Changing a simulation's parameters mid-run, and copying or pickling it."""

import copy
import pickle
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from cases import draw_parameters, draw_scheduled_changes
from helpers import SHORT_RUN, SHORT_RUN_FLAGS, assert_same_runs, run_short_sweep

import fastlex
from fastlex import FastlexError, Simulation
from fastlex.kernels.runtime.capacity import MemoryLimitError
from fastlex.model.names import parse_scheduled_name
from fastlex.simulation import simulation

EVERY_FEATURE = Path(__file__).parent / "data" / "every_feature.py"


def assert_same_simulation(first, second):
    assert (first.step, first.parameters) == (second.step, second.parameters)
    assert first.measures().equals(second.measures())
    for agent in range(first.parameters["agents"]):
        assert first.situations(agent) == second.situations(agent)


@pytest.mark.parametrize("case_index", range(20))
def test_set_equals_the_timed_sweep_through_any_copy(case_index):
    values = draw_parameters(300 + case_index)
    changes = draw_scheduled_changes(case_index, values["steps"])
    stored = fastlex.sweep("lexicon-1998", seeds=17, measures="all", **values, **changes)
    duplicate = [Simulation.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))][
        case_index % 3
    ]
    run = Simulation("lexicon-1998", 16, **values)
    for name in sorted(changes, key=lambda name: parse_scheduled_name(name)[1]):
        base, step = parse_scheduled_name(name)
        run = duplicate(run.advance(step - run.step))
        run = duplicate(run.set(**{base: changes[name]}))
    for name, series in run.advance().measures().items():
        np.testing.assert_array_equal(stored[name].sel(seed=16), series, err_msg=name)
    assert_same_simulation(run, run.restarted().advance())


@pytest.mark.parametrize("name", ["noise", "turnover", "hearing", "visibility", "use_rate"])
def test_steps_before_a_change_are_unaffected(name):
    baseline, changed = (
        run_short_sweep(seeds=9, measures="all", **c) for c in ({}, {f"{name}@400": 0.3})
    )
    before = [
        results.drop_vars("preferred_word").sel(step=[200, 400]) for results in (baseline, changed)
    ]
    assert_same_runs(*before)
    assert (baseline.signal_use.sel(step=600) != changed.signal_use.sel(step=600)).any()


@pytest.mark.parametrize("changes", [{}, {"noise": 0.1, "hearing": 0.5, "turnover": 0.002}])
def test_full_contact_equals_one_group(changes):
    single_group, isolated, connected = (
        run_short_sweep(seeds=9, agents=12, **changes, **society)
        for society in ({}, {"groups": 3}, {"groups": 3, "contact": 1})
    )
    assert_same_runs(single_group, connected)
    assert (single_group.preferred_word != isolated.preferred_word).any()


@pytest.mark.parametrize("step", [0, 200])
@pytest.mark.parametrize("order", [1, -1], ids=["on", "off"])
@pytest.mark.parametrize(
    ("name", "values"),
    [("communication", (False, True)), ("noise", (0, 0.1)), ("turnover", (0, 0.01))],
)
def test_a_copy_after_a_change_that_needs_other_tables(name, values, order, step):
    before, after = ({name: value} for value in values[::order])
    run = Simulation("concepts-1999", **SHORT_RUN, **before).advance(step).set(**after)
    assert_same_simulation(run.advance(50).copy().advance(), run.restarted().advance())


def test_a_copy_does_not_affect_the_original():
    run = Simulation("concepts-1999", **SHORT_RUN).advance(300)
    branch = run.copy().set(noise=0.9).advance()
    assert_same_simulation(run.advance(), Simulation("concepts-1999", **SHORT_RUN).advance())
    assert not branch.measures().equals(run.measures())


def test_a_pickle_continues_in_another_process(spawn):
    options = {"rules": EVERY_FEATURE, "network": nx.path_graph("abcdef"), **SHORT_RUN}
    run = Simulation("concepts-1999", 2, **options).advance(333).set(**{"floor@450": 0.3})
    Path("run").write_bytes(pickle.dumps(run))
    script = (
        "r = pickle.load(open('run', 'rb')).advance(); open('end', 'wb').write(pickle.dumps(r))"
    )
    process = spawn("-c", f"import pickle; {script}")
    assert process.wait() == 0, process.stdout.read()
    assert_same_simulation(pickle.loads(Path("end").read_bytes()), run.advance())


def test_a_pickle_of_another_release_is_computed_again(monkeypatch):
    run = Simulation("concepts-1999", **SHORT_RUN).advance(250).set(noise=0.2).advance(100)
    pickled = pickle.dumps(run)
    monkeypatch.setattr(simulation, "compute_toolchain_digest", lambda: "another")
    monkeypatch.setattr(simulation.BatchRunner, "restore_snapshot", None)
    assert_same_simulation(pickle.loads(pickled), run)


@pytest.mark.parametrize(
    ("changes", "hint"),
    [
        ({"agents": 3}, "agents cannot change"),
        ({"noise": 2}, "must be from 0 to 1"),
        ({"nois": 0.1}, "Did you mean 'noise'"),
        ({"noise@10": 0.1}, "in the past"),
        ({"noise@600": 0.1}, "would change nothing"),
        ({"noise": 0.1, "inhibition": 500}, "at most 1"),
    ],
)
def test_a_refused_change_changes_nothing(changes, hint):
    run = Simulation("concepts-1999", **SHORT_RUN).advance(300)
    with pytest.raises(FastlexError, match=hint):
        run.set(**changes)
    assert_same_simulation(run.advance(), Simulation("concepts-1999", **SHORT_RUN).advance())


def test_parameters_cannot_be_edited_in_place():
    run = Simulation("concepts-1999")
    with pytest.raises(FastlexError, match="read-only"):
        run.parameters["noise"] = 0.9
    assert run.parameters["noise"] == 0


def test_the_step_is_right_after_the_trees_outgrow_the_memory():
    run = Simulation("concepts-1999", split_distance=0, split_score=0, width=60, bin=10)
    run._runner.engine.max_bytes = 1
    with pytest.raises(MemoryLimitError):
        run.advance()
    assert 0 < run.step < 50_000
    assert_same_simulation(run, run.restarted().advance(run.step))


def test_a_plot_shows_the_history_and_names_the_changes():
    run = Simulation("concepts-1999", 1, duration=5, **SHORT_RUN).advance(300)
    figure = run.set(communication=False, use_rate=0.5).advance(200).plot(agent=0)
    caption = " ".join(figure.get_supxlabel().split())
    assert "with communication@300=false, use_rate@300=0.5, duration=5, " in caption
    *words, change = figure.axes[1].lines
    assert change.get_xdata() == [300, 300]
    ends = sorted(line.get_ydata()[-1] for line in words)
    assert ends[-1] == run.strengths().mean(axis=0)[0].max()


def test_a_large_group_is_shown_in_a_few_lines(cli):
    output = cli(f"run lexicon-1998 {SHORT_RUN_FLAGS} --set agents=300 --set neighbours=2")
    words = Simulation("lexicon-1998", agents=300, neighbours=2, **SHORT_RUN).advance().lexicon()
    counts = words["predator 2"].value_counts()
    assert f"predator 2   {counts.index[0]} {counts.iloc[0]}, " in output
    assert len(output.splitlines()) < 60
