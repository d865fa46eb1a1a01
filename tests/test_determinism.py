"""A run's bits depend on its parameters and seed, and on nothing else."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cases import MEASURES, PARAMETERS, draw_parameters, get_preset_values
from comparison import assert_same_measures
from helpers import assert_matches_simulation, assert_same_runs, run_short_sweep
from reference.run import ReferenceRun

import fastlex
from fastlex.kernels.compiler.registry import KernelRegistry
from fastlex.model.parameters import LEGACY_DEFAULTS
from fastlex.simulation import cost_model, devices
from fastlex.sweeps import batches
from fastlex.versions import MODEL_VERSION

ALL_MEASURES = "all,situation_intervals"
PINNED_PARAMETERS = Path(__file__).parent / "data" / "pinned.jsonl"
PINNED = ["success", "signal_use", "coherence", "specificity", "blind_onsets_right", "situations"]
PINNED += ["mutual_information", "accuracy", "preferred_word"]
# Add a line, and raise MODEL_VERSION, whenever bits change. Never edit one.
FINGERPRINTS = {1: "9fc0121430792e50"}


def compute_results_digest():
    digest = hashlib.sha256()
    for line in PINNED_PARAMETERS.read_text().splitlines():
        parameters = LEGACY_DEFAULTS | json.loads(line)
        results = fastlex.sweep("lexicon-1998", seeds=21, measures="all", **parameters)
        for name in PINNED:
            digest.update(np.nan_to_num(results[name].values, nan=-1).astype("<f8").tobytes())
    return digest.hexdigest()[:16]


def test_the_model_version_pins_the_bits():
    assert compute_results_digest() == FINGERPRINTS[MODEL_VERSION]


@pytest.mark.parametrize("lanes", ["4", "8", "16"])
def test_any_vector_width(lanes, monkeypatch):
    """test_compiling.py has a single lane."""
    monkeypatch.setenv("FASTLEX_LANES", lanes)
    assert devices.get_kernel_registry().target.lane_count == int(lanes)
    assert compute_results_digest() == FINGERPRINTS[MODEL_VERSION]


@pytest.mark.parametrize("name", ["lexicon-1998", "concepts-1999"])
def test_any_thread_count_and_batch_size(name, monkeypatch):
    options = {"seeds": 150, "steps": 5500, "measures": ALL_MEASURES}
    baseline = fastlex.sweep(name, threads=1, **options)
    assert_same_runs(baseline, fastlex.sweep(name, threads=5, **options))
    monkeypatch.setattr(cost_model, "MAX_VECTOR_LANES", 1)  # a batch need not fill its blocks
    small_limits = replace(cost_model.DEVICE_LIMITS["cpu"], batch_run_count=7, slice_work=3000)
    monkeypatch.setitem(cost_model.DEVICE_LIMITS, "cpu", small_limits)
    assert_same_runs(baseline, fastlex.sweep(name, **options))


@pytest.mark.parametrize("case_index", range(12))
def test_run_is_independent_of_batch_composition(case_index):
    """Every per-run parameter varies, and the runs are long enough for their lanes to be sorted."""
    rows = [draw_parameters(100 * case_index + i) for i in range(20)]
    shared = {n: v for n, v in rows[0].items() if PARAMETERS[n].is_shared} | {
        "steps": 3300,
        "bin": 700,
    }
    points = [{n: v for n, v in row.items() if n not in shared} for row in rows]
    for point in points:
        point["split_score"] += 1  # keeps the trees, and so the test, small
    batched = fastlex.sweep(
        "lexicon-1998", points=points, seeds=[3, 8], measures="all", threads=1, **shared
    )
    for index, point in enumerate(points):
        single = fastlex.Simulation("lexicon-1998", 8, **shared, **point).advance()
        assert_matches_simulation(batched.sel(seed=8, point=index), single)


@pytest.mark.usefixtures("lane_mode")
@pytest.mark.parametrize("feedback_all", [False, True])
def test_runs_that_allocate_and_free_slots_equal_the_reference(feedback_all):
    """Lanes gain and lose different numbers of slots at once, and one run has over 64 words."""
    changes = {"words": 100, "silent_steps": 0, "steps": 400, "bin": 50, "use_rate": 0.4}
    changes |= {"forget_below": 0.1, "count_words": True, "feedback_all": feedback_all}
    inventions = [0.0, 1e-5, 1e-4, 0.001, 0.01, 1.0]
    batched = fastlex.sweep(
        "concepts-1999", vary={"invention": inventions}, seeds=[5], measures="all", **changes
    )
    for invention in inventions:
        parameters = get_preset_values("concepts-1999", invention=invention, **changes)
        run = ReferenceRun(parameters, 5, None, {})
        while run.step_index < parameters["steps"]:
            run.run_step()
        stored = batched.sel(seed=5, invention=invention)
        assert_same_measures(stored, run)
    assert stored.words_in_use.max() > 64


def test_run_is_independent_of_the_other_grid_points():
    vary = {
        "agents": [2, 7],
        "single_strength": [False, True],
        "predators": [2, 3],
        "words": [4, 30],
    }
    grid = run_short_sweep(vary=vary, seeds=5, measures=ALL_MEASURES)
    point = {"agents": 2, "single_strength": True, "predators": 2, "words": 4}
    single = run_short_sweep(seeds=5, measures=ALL_MEASURES, **point)
    selected = grid.sel(point, drop=True)
    assert_same_runs(single, selected.isel(agent=slice(2), meaning=slice(3)))
    assert (selected.preferred_word.isel(agent=slice(2, None)) == -1).all()


def test_bins_and_length_only_change_what_is_recorded():
    fine, coarse = (fastlex.sweep("concepts-1999", seeds=20, steps=4000, bin=b) for b in (1, 1000))
    shorter = fastlex.sweep("concepts-1999", seeds=20, steps=3000, bin=1000, measures="success")
    np.testing.assert_array_equal(fine.preferred_word, coarse.preferred_word)
    np.testing.assert_array_equal(fine.coherence.sel(step=coarse.step), coarse.coherence)
    np.testing.assert_array_equal(fine.blind_onsets.coarsen(step=1000).sum(), coarse.blind_onsets)
    np.testing.assert_array_equal(shorter.success, coarse.success[:, :3])


def test_a_bin_longer_than_the_counters_period_adds_up():
    one_bin, four_bins = (
        fastlex.sweep("concepts-1999", seeds=2, steps=200_000, bin=b) for b in (200_000, 50_000)
    )
    np.testing.assert_array_equal(
        one_bin.blind_arrivals[:, 0], four_bins.blind_arrivals.sum("step")
    )
    np.testing.assert_allclose(one_bin.success[:, 0], four_bins.success.mean("step"), rtol=1e-6)


def test_distinct_seeds_give_distinct_runs():
    seeds = [*range(500), 2**32, 2**32 + 1, 2**53, 2**53 + 1, 2**63 - 1]
    results = run_short_sweep(seeds=seeds, bin=20)
    assert results.seed.values.tolist() == seeds
    assert len(np.unique(results.success.values, axis=0)) == len(seeds)


@pytest.mark.parametrize(
    "change", [{"communication": False}, {"noise": 0.3}, {"turnover": 0.01}, {"agents": 2}]
)
def test_predator_sequence_is_independent_of_agent_parameters(change):
    baseline, changed = (
        fastlex.Simulation("concepts-1999", 4, silent_steps=0, **c).trace(300).query("agent == 0")
        for c in ({}, change)
    )
    assert baseline["predator"].tolist() == changed["predator"].tolist()
    assert baseline["predator"].nunique() == 4


def test_a_batch_whose_trees_outgrow_its_memory_is_split(monkeypatch):
    options = {"seeds": 64, "threads": 1, "split_score": 0, "split_distance": 0, "steps": 2500}
    baseline = run_short_sweep(measures=ALL_MEASURES, **options)
    assert baseline.sizes["situation"] > 16
    sizes = []

    def get_max_bytes(parameters, run_count, device):
        sizes.append(run_count)
        return 1 if run_count > 16 else 2**33

    monkeypatch.setattr(batches, "get_max_state_bytes", get_max_bytes)
    assert_same_runs(baseline, run_short_sweep(measures=ALL_MEASURES, **options))
    assert sizes == [64, 32, 16, 16, 32, 16, 16]


def test_no_parameter_makes_a_small_sweep_wait_for_the_compiler(monkeypatch):
    run_short_sweep(seeds=1)
    monkeypatch.setattr(
        KernelRegistry, "get_kernel_code", lambda *_: pytest.fail("asked for another kernel")
    )
    results = fastlex.sweep("lexicon-1998", seeds=1, measures="all", **draw_parameters(0))
    assert set(MEASURES) < set(results.data_vars)
