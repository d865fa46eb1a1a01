"""Rewired rings: the reference's draws at any density, and the limit on their cost."""

from types import SimpleNamespace

import numpy as np
import pytest
from reference.networks import build_speaker_lists

from fastlex import FastlexError
from fastlex.config.spec_files import load_study
from fastlex.kernels.runtime import graphs
from fastlex.sweeps.planning import Plan


@pytest.mark.parametrize(("agents", "neighbours"), [(3, 1), (30, 4), (30, 15), (30, 28)])
def test_rewired_graphs_equal_the_reference_across_chunks(agents, neighbours, monkeypatch):
    monkeypatch.setattr(graphs, "OWNER_TABLE_CELLS", 7 * agents)
    sizes, rates = {"agents": agents, "neighbours": neighbours}, np.array([0, 0.5, 1])
    graph = graphs.build_graph(sizes | {"rewiring": rates}, np.arange(3), None)
    for seed, speakers in enumerate(graph.speakers.reshape(3, agents, neighbours).tolist()):
        expected = build_speaker_lists(SimpleNamespace(**sizes, rewiring=rates[seed]), seed, None)
        assert list(map(set, speakers)) == expected


def test_only_pending_links_draw_in_a_dense_ring(monkeypatch):
    draw_counts, mix = [], graphs.mix_bits
    monkeypatch.setattr(graphs, "mix_bits", lambda keys: draw_counts.append(keys.size) or mix(keys))
    graph = graphs.build_graph(
        {"agents": 300, "neighbours": 298, "rewiring": 1.0}, np.arange(1), None
    )
    assert {len(set(row)) for row in graph.speakers.reshape(300, 298).tolist()} == {298}
    assert sum(draw_counts) < 8 * 300 * 298


def test_the_limit_on_rewiring_draws():
    for agents, neighbours in [(3500, 3498), (10_000, 6300), (10_000, 9999)]:
        load_study("lexicon-1998", set={"agents": agents, "neighbours": neighbours, "rewiring": 1})
    with pytest.raises(FastlexError, match="rewiring=1 with agents=10000 and neighbours=9998"):
        load_study(
            "lexicon-1998", set={"agents": 10_000, "neighbours": 9998}, vary={"rewiring": [0, 1]}
        )


@pytest.mark.parametrize("agents", [300, 1000, 3500])
def test_a_cpu_batch_rewires_no_more_links_than_the_largest_single_run(agents, monkeypatch):
    """Building a batch's graphs cannot be interrupted, so it has to be short."""
    monkeypatch.setenv("FASTLEX_LANES", "8")
    values = {"agents": agents, "neighbours": agents - 2, "rewiring": 1, "steps": 1}
    study = load_study("lexicon-1998", set=values, seeds=1000)
    batches = Plan(study, np.ones(study.shape, bool), "cpu", 1).iterate_batches()
    assert max(map(len, batches)) * agents**2 <= 3500**2
