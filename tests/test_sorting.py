"""Sorting runs and agents by size moves their state, and changes none of it."""

import numpy as np
import pytest
from cases import DEFAULT_MEASURES, get_preset_values

from fastlex.kernels.runtime import code_paths
from fastlex.model.rules import Rules
from fastlex.simulation.batch_runner import BatchRunner

# Turnover leaves stale rows, and a low split_score makes a few trees far larger than the rest.
UNEVEN_TREES = {
    "agents": 23,
    "turnover": 0.002,
    "split_score": 1.2,
    "silent_steps": 0,
    "steps": 900,
}


@pytest.mark.parametrize("agents_across_lanes", [False, True])
@pytest.mark.parametrize("name", ["lexicon-1998", "concepts-1999"])
def test_sorting_lanes_does_not_change_results(name, agents_across_lanes, monkeypatch):
    monkeypatch.setattr(code_paths, "should_vectorize_agents", lambda *_: agents_across_lanes)
    unsorted_runner, sorted_runner = (
        BatchRunner(
            get_preset_values(name, **UNEVEN_TREES), np.arange(37), DEFAULT_MEASURES, Rules(), None
        )
        for _ in "ab"
    )
    unsorted_runner.advance(900)
    for _ in range(3):
        sorted_runner.advance(300)
        sorted_runner.engine.sort_lanes()
    before, after = unsorted_runner.engine.get_state(), sorted_runner.engine.get_state()
    assert (before.storage_indices != after.storage_indices).any()
    np.testing.assert_equal(sorted_runner.get_series(), unsorted_runner.get_series())
    for table, field in [("leaf", "value"), ("situation", "low"), ("situation", "base")]:
        np.testing.assert_array_equal(
            after.read_field(table, field), before.read_field(table, field)
        )
