"""Timed and user-defined parameter names, and their round trip through exported specs."""

from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from cases import CONSTANT_PER_RUN

from fastlex import FastlexError
from fastlex.config.points import Points, merge_points
from fastlex.config.spec_files import load_study
from fastlex.config.spec_output import format_toml_spec
from fastlex.model.parameters import LEGACY_DEFAULTS, PRESETS
from fastlex.model.settings import get_values_at_step, resolve_parameters

RULES = """parameters = {"floor": 0.02, "eager": False}


def measure_synonyms(strengths):
    return (strengths > 0.1).sum(axis=-1).mean(axis=(1, 2))
"""


@pytest.fixture
def make_study():
    Path("mine.py").write_text(RULES)
    return lambda **flags: load_study("concepts-1999", rules="mine.py", **flags)


def get_columns(study):
    return {name: values.tolist() for name, values in study.points.columns.items()}


def test_any_name_can_be_set_varied_and_selected(make_study):
    study = make_study(set={"Noise @ 4e4": "0", "eager@7": "yes"}, vary={"floor@3e4": "-1e30,2"})
    assert [study.fixed_values[name] for name in ("noise@40000", "eager@7", "floor")] == [
        0,
        True,
        0.02,
    ]
    assert get_columns(study) == {"floor@30000": [-1e30, 2]}
    assert study.points.select_indices({"floor@30_000": "2"}).tolist() == [1]


def test_any_name_can_be_sampled(make_study):
    bounds = {"floor": [-4, 0], "duration@1e3": [1, 4]}
    sampled = get_columns(make_study(design={"kind": "lhs", "samples": 4, "bounds": bounds}))
    assert sorted(np.floor(sampled["floor"])) == [-4, -3, -2, -1]
    assert sorted(sampled["duration@1000"]) == [1, 2, 3, 4]


def test_the_rules_measures_are_kept_by_default(make_study):
    assert "synonyms" in set(make_study().measures) & set(make_study(measures="all").measures)
    assert make_study(measures="synonyms,success").measures == ("success", "synonyms")


def test_values_at_step():
    values = {"noise@9": 3, "noise@0": 1, "noise": 0, "noise@10": 4, "noise@2": 2}
    assert [get_values_at_step(values, step)["noise"] for step in (0, 1, 2, 9, 10)] == [
        1,
        1,
        2,
        3,
        4,
    ]


def test_omitted_timed_value_keeps_the_current_value(make_study):
    rows = [{"noise@20": 0.9}, {"noise@10": 0.2}, {"noise": 0.1}]
    expected = {"noise@20": [0.9, 0.2, 0.1], "noise@10": [0, 0.2, 0.1], "noise": [0, 0, 0.1]}
    Path("points.csv").write_text("noise@20,noise@10,noise\n0.9,,0\n,0.2,0\n,,0.1\n")
    for points in (rows, pd.DataFrame(rows).fillna({"noise": 0}), "points.csv"):
        assert get_columns(make_study(points=points)) == expected
    assert get_columns(make_study(points=rows, set={"noise@15": 0.5}))["noise@20"] == [
        0.9,
        0.5,
        0.5,
    ]
    crossed = make_study(points=[{"noise@5": 1}, {}], vary={"noise": [0.5, 1]})
    assert get_columns(crossed) == {"noise@5": [1, 1, 0.5], "noise": [0.5, 1, 0.5]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *(({f"{name}@5": 2}, f"{name} cannot change during a run") for name in CONSTANT_PER_RUN),
        ({"noise@50000": 1}, "steps are 0 to 49,999"),
        ({"noise@-1": 1}, "step in noise@-1 must be an integer"),
        ({"noise@": 1}, "step in noise@ must be a number"),
        ({"noise@1e3": 1, "noise@1000": 0}, "noise@1000 is given twice"),
        ({"noise@5": 2}, "noise@5 must be from 0 to 1"),
        ({"flor@5": 2}, "Did you mean 'floor'"),
        ({"floor": 1e39}, "floor must be from"),
        ({"feedback_rate@10": 0.5, "inhibition@20": 3}, "not 1.5 from step 20"),
    ],
)
def test_bad_names_and_values(make_study, changes, message):
    with pytest.raises(FastlexError, match=message):
        make_study(set=changes)


def test_values_in_disjoint_intervals_do_not_conflict(make_study):
    changes = {"feedback_rate": 0.5, "feedback_rate@10": 0.1, "inhibition@10": 3}
    assert make_study(set=changes).fixed_values.items() >= changes.items()


def round_trip_spec(study):
    Path("printed.toml").write_text(format_toml_spec(study), encoding="ascii")
    return load_study("printed.toml")


@pytest.mark.parametrize(
    "flags",
    [
        {"vary": {"noise@100": [0, 1 / 3], "eager": [False, True]}},
        {"points": [{"floor@5": -1}, {"noise": 1}]},
        {"design": {"kind": "sobol", "samples": 4, "bounds": {"floor@9": "log:1e-3:1e20"}}},
    ],
)
def test_a_printed_spec_has_everything_but_code(make_study, flags, monkeypatch):
    graph = nx.DiGraph([('a "b"', "\U0001f600"), ("c.d\n\x1b\x7f", "é\\"), (10, 9)])
    graph.add_node("")
    first = make_study(network=graph, set={"turnover@7": 0.5}, **flags)
    assert "def " not in format_toml_spec(first)
    with pytest.raises(FastlexError, match=r"rules\.py, which is missing"):
        round_trip_spec(first)
    Path("rules.py").write_text(RULES.replace("0.1", "0.2"))
    with pytest.raises(FastlexError, match="which differs"):
        round_trip_spec(first)
    Path("rules.py").write_text(RULES)
    monkeypatch.delitem(PRESETS, "concepts-1999")
    reloaded = round_trip_spec(first)
    assert get_columns(reloaded) == get_columns(first)
    for part in ("preset", "fixed_values", "measures", "rules", "network"):
        assert getattr(reloaded, part) == getattr(first, part)


@pytest.mark.parametrize("label", ["lexicon-1998", "lexicon-1998-feedback"])
def test_complete_release_1_values_ignore_current_presets(label):
    current = load_study("lexicon-1998", vary={"noise": [0, 1]})
    assert current.fixed_values["proportional_feedback"]
    old = {
        name: value for name, value in current.fixed_values.items() if name not in LEGACY_DEFAULTS
    }
    reloaded = round_trip_spec(replace(current, preset=label, fixed_values=old))
    assert (reloaded.preset, reloaded.fixed_values) == (label, old | LEGACY_DEFAULTS)
    assert resolve_parameters(label, old | {"noise": 1}) == old | LEGACY_DEFAULTS | {"noise": 1}


@pytest.mark.parametrize("stored", [[0.1, 0.1 * 3], [0.1, 0.3, 0.1 * 3]])
def test_stored_rounding_error_creates_no_duplicate_point(stored):
    old = Points.from_axes({"noise": np.array(stored)})
    printed = round_trip_spec(
        replace(load_study("lexicon-1998", vary={"noise": [0]}), points=old)
    ).points
    grown = merge_points([old, printed])
    assert grown.columns["noise"].tolist() == stored
    assert printed.find_indices_in(grown).tolist() == [0, 1]
    assert old.select_indices({"noise": "0.3"}).tolist() == [1]
