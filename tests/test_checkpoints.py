"""Interrupted runs resume from their checkpoints, with bit-identical results."""

import errno
import random
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Event
from unittest import mock

import numpy as np
import pytest
from cases import PARAMETERS, draw_parameters, draw_scheduled_changes
from helpers import (
    SCALED_MEASURE,
    SHORT_RUN,
    SHORT_RUN_FLAGS,
    assert_same_runs,
    count_done_runs,
    list_working_directory,
    run_short_sweep,
)

import fastlex
from fastlex.config.spec_files import load_study
from fastlex.simulation import cost_model, devices
from fastlex.simulation.snapshots import select_runs
from fastlex.sweeps import checkpoints, execution
from fastlex.sweeps.checkpoints import CheckpointStore
from fastlex.sweeps.planning import Plan
from fastlex.sweeps.resources import Resources
from fastlex.sweeps.sweep import run_study

CHECKPOINT_DIRECTORY = Path(".a.h5.checkpoints")
STUDY = {"seeds": 20, "vary": {"noise@250": [0.1, 0.3]}, "measures": "all,situation_intervals"}


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setitem(
        cost_model.DEVICE_LIMITS, "cpu", replace(cost_model.DEVICE_LIMITS["cpu"], slice_work=2e4)
    )


def interrupt_sweep(monkeypatch, **options):
    """Raise KeyboardInterrupt once a sweep's only batch is past step 300, and return that step."""
    run_batch, steps, stop_events = execution.run_batch, [], []

    def run_until_stopped(*arguments, load_snapshot, on_slice_end):
        def wait_for_stop(part, step, take_snapshot):
            if step > 300:
                steps.append(step)
                stop_events[0].wait(10)
            on_slice_end(part, step, take_snapshot)

        return run_batch(*arguments, load_snapshot=load_snapshot, on_slice_end=wait_for_stop)

    def count_threads(workers):
        stop_events.append(workers._stop_event)
        if steps:
            raise KeyboardInterrupt
        return 1

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(execution.ThreadWorkers, "count_threads", count_threads)
        patch.setattr(execution, "run_batch", run_until_stopped)
        patch.setattr(checkpoints, "MIN_CHECKPOINT_WORK_SECONDS", 0)
        run_short_sweep("a.h5", threads=1, **STUDY | options)
    assert (count_done_runs("a.h5"), len(list(CHECKPOINT_DIRECTORY.iterdir()))) == (0, 1)
    return steps[0]


def count_computed_steps(monkeypatch, **options):
    """Sweep into a.h5, compare with a fresh sweep, and return the steps computed over all runs."""
    expected, agent_steps = run_short_sweep(**STUDY | options), []
    with monkeypatch.context() as patch:
        patch.setattr(execution.ThreadWorkers, "_add_work", lambda _, w: agent_steps.append(w[0]))
        assert_same_runs(run_short_sweep("a.h5", **STUDY | options), expected)
    # A batch that restarts at step 0 reports negative work, which must not offset its steps.
    return sum(n for n in agent_steps if n > 0) / options.get("agents", 5)


@pytest.mark.parametrize("threads", [1, 3])
def test_interrupted_sweep_resumes_and_deletes_its_checkpoints(monkeypatch, threads):
    step = interrupt_sweep(monkeypatch)
    assert count_computed_steps(monkeypatch, threads=threads) == 40 * (600 - step)
    assert list_working_directory() == ["a.h5"]


@pytest.mark.usefixtures("lane_mode")
def test_resume_with_roles(monkeypatch):
    options = {"vary": {"a.count@250": [1, 3]}, "measures": "all,a.all,others.all"}
    options |= {"a.visibility": 0.3, "a.noise@280": 0.1, "a.count@450": 2}
    step = interrupt_sweep(monkeypatch, **options)
    assert count_computed_steps(monkeypatch, **options) == 40 * (600 - step)


def test_resume_with_user_rules_measures_and_network(monkeypatch):
    Path("edges.csv").write_text("0,1\n1,2\n2,3\n3,4\n")
    options = {"rules": Path(__file__).parent / "data" / "every_feature.py", "network": "edges.csv"}
    step = interrupt_sweep(monkeypatch, **options)
    assert count_computed_steps(monkeypatch, **options) == 40 * (600 - step)


def test_resume_after_adding_seeds_and_points(monkeypatch):
    step = interrupt_sweep(monkeypatch, seeds="5:25")
    grown = {"seeds": 30, "vary": {"noise@250": [0.05, 0.1, 0.2, 0.3]}}
    assert count_computed_steps(monkeypatch, **grown) == 120 * 600 - 40 * step


def test_checkpoints_survive_sweep_of_other_seeds(monkeypatch):
    step = interrupt_sweep(monkeypatch)
    assert count_computed_steps(monkeypatch, seeds="20:22") == 4 * 600
    assert count_computed_steps(monkeypatch) == 40 * (600 - step)


@pytest.mark.parametrize("keeps_result_file", [True, False])
def test_fewer_seeds_resume_and_the_other_runs_keep_their_checkpoint(
    monkeypatch, keeps_result_file
):
    step = interrupt_sweep(monkeypatch)
    if not keeps_result_file:
        Path("a.h5").unlink()
    assert count_computed_steps(monkeypatch, seeds="3:10") == 14 * (600 - step)
    assert count_computed_steps(monkeypatch) == 26 * (600 - step)
    assert list_working_directory() == ["a.h5"]


@pytest.mark.parametrize(
    ("vary", "subset", "fixed"),
    [
        ({"words": [4, 16]}, {"words": [4]}, {}),
        ({"noise@250": [0, 0.3]}, {"noise@250": [0]}, {"noise@550": 0.1}),
        ({"communication": [False, True]}, {"communication": [False]}, {}),
    ],
)
def test_fewer_points_resume_with_smaller_tables(monkeypatch, vary, subset, fixed):
    step = interrupt_sweep(monkeypatch, vary=vary, **fixed)
    assert count_computed_steps(monkeypatch, vary=subset, **fixed) == 20 * (600 - step)
    assert count_computed_steps(monkeypatch, vary=vary, **fixed) == 20 * (600 - step)
    assert list_working_directory() == ["a.h5"]


def test_a_resumed_batch_that_has_to_be_split_keeps_its_progress(monkeypatch):
    options = {"seeds": 1, "vary": {"words": "2:41:1"}}  # each part has another maximum
    step = interrupt_sweep(monkeypatch, **options)
    monkeypatch.setattr(devices.get_kernel_registry().device, "batch_bytes", 1)
    assert count_computed_steps(monkeypatch, **options) == 40 * (600 - step)


@pytest.mark.parametrize("case_index", range(12))
def test_any_run_resumes_alone_from_the_snapshot_of_a_mixed_batch(case_index):
    rows = [draw_parameters(100 * case_index + i) for i in range(8)]
    fixed = {n: v for n, v in rows[0].items() if PARAMETERS[n].is_shared} | {"steps": 400}
    fixed |= draw_scheduled_changes(case_index, 400)
    points = [{n: v for n, v in row.items() if n not in fixed} for row in rows]
    study = load_study("lexicon-1998", points=points, set=fixed, seeds=1, measures="all")
    batch = Plan(study, np.ones(study.shape, bool), "cpu", 1).build_batch(np.arange(8))
    runner = batch.create_runner()
    runner.advance(200)
    snapshot = runner.take_snapshot()
    runner.advance(200)
    for index in range(8):
        single = batch[index : index + 1].create_runner()
        single.restore_snapshot(select_runs(snapshot, np.array([index])))
        single.advance(200)
        expected = {name: values[[index]] for name, values in runner.get_series().items()}
        np.testing.assert_equal(single.get_series(), expected)


@pytest.mark.parametrize("error_number", [errno.EIO, errno.EACCES])
def test_a_checkpoint_survives_a_transient_read_error(monkeypatch, error_number):
    step = interrupt_sweep(monkeypatch)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="Cannot read"):
        patch.setattr(np, "load", mock.Mock(side_effect=OSError(error_number, "failed")))
        run_short_sweep("a.h5", **STUDY | {"seeds": "20:22"})
    assert count_computed_steps(monkeypatch) == 40 * (600 - step)


def test_cleanup_keeps_a_checkpoint_that_another_job_has_saved_since_the_start(monkeypatch):
    store = CheckpointStore(Path("a.h5"), load_study("concepts-1999", seeds=1))
    step = interrupt_sweep(monkeypatch)
    store.remove_obsolete_files(np.ones((1, 1), bool), overwrite=False)
    assert count_computed_steps(monkeypatch) == 40 * (600 - step)


def test_the_command_reports_saved_and_resumed_checkpoints(monkeypatch, cli):
    interrupt_sweep(monkeypatch, vary=None, measures=None)
    command = f"sweep concepts-1999 {SHORT_RUN_FLAGS} --seeds 20 -o"
    with monkeypatch.context() as patch:
        patch.setattr("fastlex.sweeps.sweep.run_study", mock.Mock(side_effect=KeyboardInterrupt))
        assert "Unfinished runs have checkpoints in" in cli(f"{command} a.h5", status=130)
        assert "Unfinished runs have no checkpoint" in cli(f"{command} b.h5", status=130)
    assert "Resuming 20 of 20 runs from checkpoints" in cli(f"{command} a.h5")
    assert "Resuming" not in cli(f"{command} b.h5")


def test_another_compiler_version_resumes(monkeypatch):
    interrupt_sweep(monkeypatch)
    code = (
        "from fastlex.kernels.compiler import cache; from fastlex.simulation import snapshots; "
        "cache.llvmlite.__version__ += '.1'; print(snapshots.compute_layout_digest())"
    )
    output = subprocess.check_output([sys.executable, "-P", "-c", code], text=True)
    with np.load(next(CHECKPOINT_DIRECTORY.iterdir())) as stored:
        assert stored["layout"] == output.strip()


@pytest.mark.parametrize(
    ("options", "patch", "message"),
    [
        ({"use_rate": 0.2}, None, "have other parameters"),
        ({"vary": {"noise@250": [0.2, 0.4]}}, None, "seeds or points outside this study"),
        ({"seeds": "30:50"}, None, "seeds or points outside this study"),
        ({}, ("fastlex.simulation.snapshots.SNAPSHOT_VERSION", 0), "another state layout"),
        ({}, ("fastlex.sweeps.checkpoints.MODEL_VERSION", 0), "another model"),
    ],
)
def test_an_incompatible_checkpoint_is_reported_and_kept(monkeypatch, options, patch, message):
    step = interrupt_sweep(monkeypatch)
    Path("a.h5").unlink()
    with monkeypatch.context() as patched, pytest.warns(UserWarning, match=message):
        if patch:
            patched.setattr(*patch)
        assert count_computed_steps(monkeypatch, **options) == 40 * 600
    Path("a.h5").unlink()
    assert count_computed_steps(monkeypatch) == 40 * (600 - step)


def test_overwrite_deletes_the_checkpoints_of_another_study(monkeypatch):
    interrupt_sweep(monkeypatch)
    with pytest.warns(UserWarning, match="have other parameters"):
        run_short_sweep("a.h5", seeds=1, overwrite=True)
    assert list_working_directory() == ["a.h5"]


def test_a_checkpoint_of_a_changed_measure_is_not_used(monkeypatch):
    Path("scale.txt").write_text("1")
    Path("rules.py").write_text(SCALED_MEASURE)
    interrupt_sweep(monkeypatch, rules="rules.py")
    Path("a.h5").unlink()
    Path("scale.txt").write_text("2")
    with pytest.warns(UserWarning, match="the measure scaled has changed"):
        assert count_computed_steps(monkeypatch, rules="rules.py") == 40 * 600


def test_only_one_snapshot_is_in_memory_at_a_time():
    study = load_study("concepts-1999", seeds=4)
    (batch,) = Plan(study, np.ones(study.shape, bool), "cpu", 1).iterate_batches()
    store, references, live_counts = CheckpointStore(Path("a.h5"), study), [], []

    def take_snapshot():
        references.append(weakref.ref(values := np.zeros(1)))
        time.sleep(0.02)  # lets the other threads run
        live_counts.append(sum(reference() is not None for reference in references))
        return {"values": values}

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: store.save_snapshot(batch[i : i + 1], 1, take_snapshot), range(4)))
    assert live_counts == [1] * 4


def test_runs_of_a_corrupt_checkpoint_restart(monkeypatch):
    interrupt_sweep(monkeypatch)
    (path,) = CHECKPOINT_DIRECTORY.iterdir()
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.warns(UserWarning, match="is damaged, so its runs start again"):
        assert count_computed_steps(monkeypatch) == 40 * 600
    assert list_working_directory() == ["a.h5"]


@pytest.mark.filterwarnings("ignore:.*is damaged")
def test_no_flipped_bit_changes_a_checkpoints_state(monkeypatch):
    monkeypatch.setattr(checkpoints, "CHECKPOINT_INTERVAL_SECONDS", -1)
    study, state = load_study("concepts-1999", seeds=2), {"a": np.arange(2), "b": np.ones(2)}
    (batch,) = Plan(study, np.ones((2, 1), bool), "cpu", 1).iterate_batches()
    CheckpointStore(Path("a.h5"), study).create_callback(batch, Event())(batch, 7, lambda: state)
    (path,) = CHECKPOINT_DIRECTORY.iterdir()
    content, rng, loaded_count = path.read_bytes(), random.Random(0), 0
    for offset in rng.sample(range(len(content)), 500):
        damaged = bytearray(content)
        damaged[offset] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        with CheckpointStore(Path("a.h5"), study).load_snapshot(batch) as snapshot:
            if snapshot:
                np.testing.assert_equal(snapshot, state)
                loaded_count += 1
    assert 0 < loaded_count < 250


def test_each_finished_part_of_a_split_batch_is_saved(monkeypatch):
    monkeypatch.setattr(checkpoints, "MIN_CHECKPOINT_WORK_SECONDS", -1)
    study = load_study("concepts-1999", set=SHORT_RUN, seeds=64)
    pending_mask = np.ones(study.shape, bool)
    (batch,) = Plan(study, pending_mask, "cpu", 1).iterate_batches()
    on_slice_end = CheckpointStore(Path("a.h5"), study).create_callback(batch, Event())
    execution.run_batch(batch[:32], "cpu", on_slice_end=on_slice_end)
    statistics = run_study(study, "a.h5", Resources(1), overwrite=False, progress=False)
    assert (statistics.run_count, statistics.agent_steps) == (64, 32 * 600 * 5)
    assert_same_runs(fastlex.load("a.h5"), run_short_sweep(seeds=64))


def test_a_checkpoint_that_cannot_be_written_does_not_stop_the_sweep(monkeypatch):
    monkeypatch.setattr(checkpoints, "CHECKPOINT_INTERVAL_SECONDS", 0)
    CHECKPOINT_DIRECTORY.touch()
    with pytest.warns(UserWarning, match="goes on without this checkpoint"):
        assert run_short_sweep("a.h5", seeds=40).done.all()


def test_a_short_sweep_takes_no_snapshot(monkeypatch):
    monkeypatch.setattr(CheckpointStore, "_save", lambda *_: pytest.fail("saved a checkpoint"))
    assert run_short_sweep("a.h5", **STUDY).done.all()
