"""How the runs of a study are divided into batches."""

from collections import Counter
from itertools import islice

import numpy as np
import pytest

from fastlex.config.spec_files import load_study
from fastlex.model.names import resolve_parameter
from fastlex.model.rules import Rules
from fastlex.sweeps.planning import Plan

RULES = Rules("# user rules", {"floor": 0.5, "shy": False})
VARIED = {
    "agents": [2, 40], "noise": [0, 0.1], "noise@50": [0, 0.2], "count_words@100": [False, True],
    "feedback_all@7": [False, True], "floor": [0, 1], "shy@9": [False, True], "groups": [1, 2],
}  # fmt: skip


@pytest.mark.parametrize("case_index", range(10))
def test_each_pending_run_is_in_one_batch_with_its_parameters(case_index):
    rng = np.random.default_rng(case_index)
    vary = {str(name): VARIED[name] for name in rng.choice(list(VARIED), 4, replace=False)}
    study = load_study("concepts-1999", vary=vary, seeds="5:60", rules=RULES)
    pending_mask = rng.random(study.shape) < rng.random()
    batches = list(Plan(study, pending_mask, "cpu", rng.integers(1, 9)).iterate_batches())
    run_indices = np.concatenate([batch.run_indices for batch in batches])
    assert sorted(run_indices) == np.flatnonzero(pending_mask).tolist()
    for batch in batches:
        seeds, points = np.divmod(batch.run_indices, len(study.points))
        assert (batch.seeds == study.seeds[seeds]).all()
        assert batch.rules is RULES
        for name, values in study.points.columns.items():
            assert (batch.parameters[name] == values[points]).all()
            assert np.ndim(batch.parameters[name]) == (not resolve_parameter(name, RULES).is_shared)


def test_a_sweep_stopped_halfway_has_runs_at_every_point():
    study = load_study("concepts-1999", vary={"agents": "5:60:5"}, seeds=200)
    plan = Plan(study, np.ones(study.shape, bool), "cpu", 2)
    done = np.zeros(study.shape)
    for batch in islice(plan.iterate_batches(), len(list(plan.iterate_batches())) // 2):
        done.flat[batch.run_indices] = 1
    assert done.mean(axis=0).min() > 0.3
    assert done.mean(axis=0).max() < 0.7


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_low_memory_reduces_batch_size_before_thread_count(device):
    study = load_study("concepts-1999", seeds=10_000)
    pending_mask = np.ones(study.shape, bool)
    unlimited_plan = Plan(study, pending_mask, device, 8)
    for memory_bytes, is_enough_for_all in (
        (2 * unlimited_plan.batch_bytes, True),
        (4 * 10**6, False),
    ):
        plan = Plan(study, pending_mask, device, 8, memory_bytes)
        assert (plan.worker_count + plan.has_snapshot_memory) * plan.batch_bytes <= memory_bytes
        assert plan.has_snapshot_memory == (memory_bytes >= 2 * plan.batch_bytes)
        assert (plan.worker_count == 8) == is_enough_for_all


@pytest.mark.parametrize(("device", "runs"), [("cpu", 3000), ("cuda", 100_000)])
@pytest.mark.parametrize("workers", [3, 4, 7])
def test_memory_limited_batch_count_is_a_multiple_of_worker_count(device, runs, workers):
    study = load_study("lexicon-1998", seeds=runs)
    pending_mask = np.ones(study.shape, bool)
    memory_bytes = 0.4 * workers * Plan(study, pending_mask, device, workers).batch_bytes
    sizes = list(
        map(len, Plan(study, pending_mask, device, workers, memory_bytes).iterate_batches())
    )
    assert len(sizes) > workers and len(sizes) % workers == 0
    assert min(sizes) > 0.5 * max(sizes)


def test_equal_groups_share_the_workers_of_each_round():
    study = load_study("lexicon-1998", vary={"count_words": [False, True]}, seeds=3000)
    pending_mask = np.ones(study.shape, bool)
    memory_bytes = 2.5 * Plan(study, pending_mask, "cpu", 6).batch_bytes
    batches = Plan(study, pending_mask, "cpu", 6, memory_bytes).iterate_batches()
    counts = Counter(batch.parameters["count_words"] for batch in batches)
    assert len(counts) == 2 and all(count > 3 and count % 3 == 0 for count in counts.values())


def test_a_few_large_runs_go_to_as_many_threads():
    study = load_study("lexicon-1998", set={"agents": 500, "neighbours": 4}, seeds=4)
    plan = Plan(study, np.ones(study.shape, bool), "cpu", 4)
    assert [len(batch) for batch in plan.iterate_batches()] == [1] * 4


def test_the_dry_run_says_when_trees_keep_splitting(cli):
    command = "sweep concepts-1999 --seeds 16 --set steps=3000 --dry-run"
    assert "keep splitting" not in cli(command)
    assert "keep splitting" in cli(f"{command} --set split_score=0 --set split_distance=0")


def test_dry_run_for_cuda_reports_the_cpu_thread_count(cli, monkeypatch):
    monkeypatch.setattr("fastlex.sweeps.resources.count_usable_cores", lambda: 1)
    assert "on 1 thread of" in cli("sweep lexicon-1998 --seeds 5000 --dry-run --device cuda")
