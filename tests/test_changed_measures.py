"""A measure whose data file or module was edited never adds to results from before the edit."""

import json
from pathlib import Path

import pytest
from helpers import SCALED_MEASURE, mark_unfinished, run_short_sweep

import fastlex
from fastlex import FastlexError
from fastlex.storage.measure_probes import find_changed_measure
from fastlex.sweeps import jobs

NAN = float("nan")
CHANGED = r"The measure scaled( at .*)? no longer gives the values that a\.h5 was made with"


@pytest.fixture(autouse=True)
def rules_file():
    Path("scale.txt").write_text("1 1")
    Path("rules.py").write_text(SCALED_MEASURE)


def write_measure(expression):
    Path("rules.py").write_text(
        "import numpy as np\n"
        "def measure_scaled(strengths, preferred_words, step, noise):\n"
        "    scale = float(np.loadtxt('scale.txt'))\n"
        f"    return np.zeros(len(strengths)) + ({expression})\n"
    )


def sweep_durations(path, durations=(3,), **options):
    options = {"seeds": 2, "vary": {"duration": list(durations)}} | options
    return run_short_sweep(path, rules="rules.py", **options).load()


@pytest.mark.parametrize(
    ("scales", "has_probe"),
    [("2 1", True), ("1 2", True), ("2 2", False)],
    ids=["other points differ", "stored point differs", "file without a probe"],
)
def test_growing_and_resuming_are_refused_until_the_edit_is_undone(monkeypatch, scales, has_probe):
    with monkeypatch.context() as patch:
        if not has_probe:
            patch.setattr(jobs, "compute_measure_probe", lambda _: {})
        sweep_durations("a.h5")
    mark_unfinished("a.h5", 0)
    original_bytes = Path("a.h5").read_bytes()
    Path("scale.txt").write_text(scales)
    for options in ({}, {"seeds": 4}, {"durations": [5]}):
        with pytest.raises(FastlexError, match=CHANGED):
            sweep_durations("a.h5", **options)
    assert Path("a.h5").read_bytes() == original_bytes
    Path("scale.txt").write_text("1 1")
    assert sweep_durations("a.h5", [3, 5], seeds=4).done.all()


def test_merge_refuses_parts_from_before_and_after_an_edit():
    sweep_durations("a.h5")
    sweep_durations("b.h5", [5], seeds="2:4")
    Path("scale.txt").write_text("2 2")
    sweep_durations("c.h5", seeds="4:6")
    Path("scale.txt").unlink()  # merge does not execute the rules
    fastlex.merge(["a.h5", "b.h5"], "ab.h5")
    with pytest.raises(FastlexError, match=r"ab\.h5 conflicts with c\.h5: the measure scaled"):
        fastlex.merge(["ab.h5", "c.h5"], "all.h5")
    assert not Path("all.h5").exists()


def test_a_dask_worker_with_another_data_file_is_refused(monkeypatch):
    distributed = pytest.importorskip("distributed")
    compute_probe = jobs.compute_measure_probe

    def compute_probe_then_edit(batch):
        probe = compute_probe(batch)
        Path("scale.txt").write_text("2 2")
        return probe

    monkeypatch.setattr(jobs, "compute_measure_probe", compute_probe_then_edit)
    addresses = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, processes=False, **addresses) as cluster,
        pytest.raises(FastlexError, match="computes other values of the measure scaled"),
    ):
        sweep_durations("a.h5", scheduler=cluster.scheduler_address)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([1.0, NAN], [1.0000002, NAN], None),
        ([1.0, NAN], [1.001, NAN], "m"),
        ([1.0, NAN], [1.0, 0.0], "m"),
        ([1e-12], [2e-12], "m"),
        ([NAN], [NAN], None),
    ],
)
def test_only_rounding_differences_are_tolerated(first, second, expected):
    assert find_changed_measure({"m": first}, {"m": second}) == expected


@pytest.mark.parametrize(
    ("expression", "options"),
    [
        ("strengths.sum(axis=(1, 2, 3)) * (step > 1500 * scale)", {"steps": 4000}),
        ("(preferred_words == preferred_words[:, :1]).all(axis=(1, 2)) * scale", {}),
        ("scale", {"vary": {"agents": [12, 14]}, "groups": 6}),
        ("scale if noise == 0.2 else 0", {"vary": {"noise": [0, 0.2, 0.5]}}),
        ("scale if noise == 0.2 else 0", {"vary": {"noise@300": [0, 0.2]}}),
    ],
    ids=["late threshold", "formed lexicon", "invalid defaults", "one point", "one timed value"],
)
def test_merge_detects_an_edit_with_a_narrow_effect(expression, options):
    write_measure(expression)
    for path, seeds, scale in (("a.h5", "0:1", 1), ("b.h5", "1:2", 1), ("c.h5", "2:3", 2)):
        Path("scale.txt").write_text(str(scale))
        run_short_sweep(path, rules="rules.py", seeds=seeds, **options).close()
    assert fastlex.merge(["a.h5", "b.h5"], "ab.h5") == 0
    with pytest.raises(FastlexError, match="the measure scaled"):
        fastlex.merge(["a.h5", "c.h5"], "ac.h5")


def test_merge_compares_a_point_that_the_first_file_lacks():
    sweep_durations("a.h5", [5])
    sweep_durations("b.h5", [3])
    Path("scale.txt").write_text("1 2")
    sweep_durations("c.h5", [3], seeds="2:4")
    with pytest.raises(FastlexError, match=r"b\.h5 conflicts with c\.h5: .* at duration=3"):
        fastlex.merge(["a.h5", "b.h5", "c.h5"], "all.h5")


@pytest.mark.parametrize("edited_noise", [0, 0.2, 0.5])
def test_stored_runs_are_recomputed_at_each_point(monkeypatch, edited_noise):
    monkeypatch.setattr(jobs, "compute_measure_probe", lambda _: {})
    write_measure(f"scale if noise == {edited_noise} else 0")
    options = {"rules": "rules.py", "vary": {"noise": [0, 0.2, 0.5]}}
    Path("scale.txt").write_text("1")
    run_short_sweep("a.h5", seeds=2, **options).close()
    Path("scale.txt").write_text("2")
    with pytest.raises(FastlexError, match=CHANGED):
        run_short_sweep("a.h5", seeds=4, **options)


def test_merge_warns_if_a_measure_has_no_probe_in_common():
    write_measure("scale / int(strengths.shape[1] != 5)")
    Path("scale.txt").write_text("1")
    for agents in (3, 4):
        run_short_sweep(f"{agents}.h5", rules="rules.py", seeds=1, vary={"agents": [agents]})
    with pytest.warns(UserWarning, match="Cannot verify that the measure scaled"):
        fastlex.merge(["3.h5", "4.h5"], "all.h5")


def test_probe_inputs_match_those_of_stored_files():
    write_measure("strengths.sum(axis=(1, 2, 3)) + preferred_words.sum(axis=(1, 2)) + noise")
    Path("scale.txt").write_text("1")
    results = run_short_sweep(rules="rules.py", seeds=1, vary={"noise": [0.5]})
    probe = json.loads(json.loads(results.attrs["provenance"])[0]["measure_probe"])
    expected = [182.4507, 196.0277, 179.0106, 167.1676]
    assert probe["scaled at noise=0.5"] == [pytest.approx(expected, abs=1e-3)]
