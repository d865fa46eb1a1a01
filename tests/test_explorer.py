"""The explorer's logic, without a browser."""

import shlex
import socket
import threading
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np
import pytest
from helpers import SCALED_MEASURE, SHORT_RUN, mark_unfinished, run_short_sweep

import fastlex
from fastlex import FastlexError
from fastlex.config.spec_files import load_study
from fastlex.explorer import commands, launch, sampling, settings, sliders
from fastlex.explorer.estimates import compute_curves, compute_differences
from fastlex.explorer.result_session import ResultSession
from fastlex.explorer.run_player import RunPlayer
from fastlex.explorer.session import StudySession
from fastlex.explorer.tasks import Task
from fastlex.model.parameters import PRESETS
from fastlex.model.worlds import World
from fastlex.simulation import rules_namespace
from fastlex.simulation.run_inspector import RunInspector

STORM = Path(__file__).parents[1] / "examples" / "worlds" / "storm.py"
MEASURES = ["success", "coherence"]


def create_session(source="concepts-1999", changes=SHORT_RUN, **files):
    files = {"rules": None, "world": None, "network": None} | files
    study = load_study(source, set=changes, **files)
    return StudySession(study, commands.find_study_files(source, **files), thread_count=2)


def apply_changes(session, changes, seeds=20, measures=MEASURES):
    session.apply_setting(session.initial_values | changes, seeds, measures)
    assert not session.task.wait().error


def run_commands(cli, text):
    """Run the lines of `text` except plots, and return each one's last argument."""
    lines = [line for line in text.splitlines() if not line.startswith(("#", "fastlex plot"))]
    for line in lines:
        cli(line.removeprefix("fastlex "))
    return [line.split()[-1] for line in lines]


def assert_same_series(sample, dataset, name="success"):
    curve = compute_curves(sample, [name])[name]
    expected = dataset[name].astype(float).mean("seed")
    np.testing.assert_allclose(curve.series.value, expected, rtol=1e-12)


def test_the_command_reproduces_the_curves_and_the_table(cli):
    session, measures = create_session(), ["success", "right_share"]
    apply_changes(session, {"duration": "3", "noise@300": "0.2"}, measures=measures)
    (path,) = run_commands(cli, text := session.format_sweep_commands())
    assert text.splitlines()[1].startswith(f"fastlex plot {path} --kind series --measure success,")
    current, control = (series.sample for series in session.series)
    with fastlex.load(path) as dataset:
        assert_same_series(current, dataset.sel(communication=True))
        assert_same_series(control, dataset.sel(communication=False))
    table = fastlex.summary(path, measure=measures, at={"communication": True})
    means = [curve.mean[:3] for curve in compute_curves(current, measures).values()]
    np.testing.assert_allclose(means, table[["value", "low", "high"]])
    table = fastlex.summary(path, measure="success", versus={"communication": False})
    difference = compute_differences(current, control, measures)["success"]
    assert difference.value != 0
    np.testing.assert_allclose([difference[:3]], table[["value", "low", "high"]])


def test_the_control_is_silent_despite_timed_communication(cli):
    session = create_session()
    apply_changes(session, {"communication": False, "communication@300": True})
    words = [compute_curves(s.sample, ["signal_use"])["signal_use"] for s in session.series]
    assert words[0].series.value[-1] > 0 and not words[1].series.value.any()
    paths = run_commands(cli, session.format_sweep_commands())
    for series, path in zip(session.series, paths, strict=True):
        with fastlex.load(path) as dataset:
            assert_same_series(series.sample, dataset)


def test_a_spec_starts_at_its_first_point_and_its_files_are_in_the_commands(cli):
    Path("my study").mkdir()
    Path("my study/storm.py").write_text(STORM.read_text("utf-8"), "utf-8")
    Path("my study/edges.csv").write_text("a,b\nb,c\n")
    Path("my study/spec.toml").write_text(
        'preset = "concepts-1999"\nworld = "storm.py"\n'
        'network = {file = "edges.csv", directed = true}\n[vary]\nlightning = [0.123, 0.4]\n'
    )
    session = create_session("my study/spec.toml")
    assert sliders.group_parameters(session.base)[sliders.MAIN_GROUP][0].name == "lightning"
    apply_changes(session, {}, seeds="5:9")
    assert session.setting.fixed_values["lightning"] == 0.123
    (path,) = run_commands(cli, session.format_sweep_commands())
    with fastlex.load(path) as dataset:
        assert dataset.seed.values.tolist() == [5, 6, 7, 8]
        assert_same_series(session.series[0].sample, dataset.sel(communication=True))
    outputs = RunPlayer().show_step(session.select_run(6), 450, 2).wait().outputs
    assert outputs["frame"].startswith(b"\x89PNG") and outputs["tree"].startswith(b"\x89PNG")
    assert "after 451 steps" in cli(outputs["command"].removeprefix("fastlex "))
    assert {path.suffix for path in Path().glob("explore-*")} >= {".png", ".gif"}


def test_typed_changes_are_parsed():
    study = load_study("concepts-1999")
    changes = settings.parse_changes(" Noise@3e2 = 0.5  memory=yes", study)
    assert {p.name: value for p, value in changes.items()} == {"noise@300": 0.5, "memory": True}
    with pytest.raises(FastlexError, match="Did you mean 'noise'"):
        settings.parse_changes("agents=3 nois=1", study)


def test_rules_without_a_file_get_a_comment():
    files = commands.find_input_files(rules=[create_session], world=None)
    assert files.add_comments("command") == "# First save the rules as rules.py.\ncommand"


def test_commands_quote_their_arguments():
    command = commands.format_command("plot", "-a b.h5", {"at": {"$(x)": 1.0}, "kind": None})
    assert shlex.split(command) == ["fastlex", "plot", "./-a b.h5", "--at", "$(x)=1"]
    words = map(commands.quote_for_powershell, ["noise@3=0,1", "a&b", "it's"])
    assert list(words) == ["noise@3=0,1", "'a&b'", "'it''s'"]


def test_a_new_setting_cancels_the_old_runs():
    session = create_session(changes={"steps": 10**8, "bin": 10**7})
    session.apply_setting(session.initial_values, 1000, MEASURES)
    old_task, old_sample = session.task, session.series[0].sample
    apply_changes(session, SHORT_RUN)
    assert not old_task.wait().error and old_sample.run_count == 0
    assert session.describe_progress() == "All 40 runs are done."


def test_intervals_narrow_and_a_cancelled_sample_resumes():
    study = settings.build_setting(base := load_study("concepts-1999"), SHORT_RUN, 200)
    sample, widths = sampling.RunSample(study, 1), []
    ranges = list(sample.iterate_pending_ranges())
    assert len(ranges[0]) <= 16 and [seed for seeds in ranges for seed in seeds] == [*range(200)]
    assert compute_curves(sample, MEASURES) == {}
    sample.compute_runs(ranges[2], Task())
    assert sample.run_count == 0  # only consecutive seeds count
    for compute in (
        lambda: sample.compute_runs(ranges[0], Task()),
        lambda: sampling.start_sampling([sample], 2, threading.Semaphore(2)).wait(),
    ):
        compute()
        mean = compute_curves(sample, ["coherence"])["coherence"].mean
        widths.append(mean.high - mean.low)
    assert sample.run_count == 200 and widths[1] < widths[0] / 2
    assert_same_series(sample, run_short_sweep(preset=base.preset, seeds=200), "coherence")


def test_a_pin_keeps_its_runs_and_follows_the_seeds():
    session = create_session()
    apply_changes(session, {"duration": 2})
    pinned_sample = session.series[0].sample
    session.pin_setting()
    with pytest.raises(FastlexError, match="already pinned"):
        session.pin_setting()
    apply_changes(session, {"steps": 400})
    current, _, pin = session.series
    assert pin.sample is pinned_sample and pin.description == "duration=2"
    assert compute_differences(current.sample, pin.sample, MEASURES) == {}  # their bins differ
    apply_changes(session, {}, seeds=7)
    assert session.series[2].sample.run_count == 7
    assert "duration=2" in session.format_sweep_commands().partition("# Pin 1")[2]
    session.clear_pins()
    assert [series.name for series in session.series] == ["Current", "Silent control"]


def test_a_measure_that_a_setting_lacks_is_omitted():
    session = create_session()
    apply_changes(session, {}, seeds=2, measures=["accuracy", "zealot.success"])
    assert list(compute_curves(session.series[0].sample, session.measures)) == ["accuracy"]
    assert "--measures accuracy --out" in session.format_sweep_commands()


@pytest.mark.parametrize(
    ("changes", "seeds", "message"),
    [
        ({"visibility": "2"}, 20, "visibility must be from 0 to 1, not 2"),
        ({"feedback_rate": 0.9, "inhibition": 5}, 20, "feedback_rate times inhibition"),
        ({"steps": 10**6, "bin": 1}, 100, "above the explorer's limit"),
        ({}, "many", "seeds must be a number"),
    ],
)
def test_an_invalid_setting_changes_nothing(changes, seeds, message):
    session = create_session()
    apply_changes(session, {}, seeds=2)
    series = session.series
    with pytest.raises(FastlexError, match=message):
        apply_changes(session, changes, seeds)
    assert session.series is series


@pytest.mark.parametrize("preset", PRESETS)
def test_sliders_have_valid_values_on_both_sides(preset):
    study = load_study(preset)
    parameters = [p for group in sliders.group_parameters(study).values() for p in group]
    assert sorted(p.name for p in parameters) == sorted(study.fixed_values)
    for parameter in (p for p in parameters if p.value_type is not bool):
        initial = study.fixed_values[parameter.name]
        values = sliders.list_slider_values(parameter, initial)
        assert initial in values and values == list(map(parameter.parse_value, values))
        assert values[0] < initial or initial == parameter.min_value
        assert values[-1] > initial or initial == parameter.max_value


def test_the_inspector_seeks_in_any_order_and_survives_a_cancellation():
    def cancel_call(_fraction):
        raise CancelledError

    run = fastlex.Simulation("concepts-1999", 3, **SHORT_RUN, **{"noise@250": 0.3})
    inspector, trace = RunInspector(run, lambda _: None), run.restarted().trace(600)
    inspector.on_progress = cancel_call
    with pytest.raises(CancelledError):
        inspector.record_frames(40, 41)
    inspector.on_progress = lambda _: None
    for step in (599, 0, 430, 431, 429, 260):
        (frame,) = inspector.record_frames(step, step + 1)
        np.testing.assert_array_equal(frame.rewards, trace[trace.step == step].reward)
        np.testing.assert_array_equal(
            frame.lexicon, run.restarted().advance(step + 1).preferred_words()
        )
    event_step, predators = inspector.find_next_event(300), trace[trace.agent == 0].predator.values
    assert event_step > 300 and predators[event_step] and not predators[event_step - 1]
    assert inspector.find_next_event(599) == 599


def test_a_result_file_leads_from_a_point_to_a_replay(grid_file, cli):
    session = ResultSession(grid_file)
    points = session.compute_point_markers("success", {"visibility": "0.9"})
    expected = fastlex.summary(grid_file, measure="success", at={"visibility": 0.9})
    assert points.keys.tolist() == [0, 2, 4]
    np.testing.assert_allclose(points.estimate.value, expected.value)
    runs = session.compute_run_markers("success", 2)
    assert runs.estimate.value.mean() == pytest.approx(expected.value.iloc[1])
    with fastlex.load(grid_file) as dataset:
        counts = dataset.sel(duration=5, visibility=0.9, step=slice(4501, None)).sum("step")
        shares = session.compute_run_markers("right_share", 2).estimate.value
        np.testing.assert_allclose(shares, counts.blind_onsets_right / counts.blind_onsets)
    source = session.select_run(2, 17)
    simulation = source.create_simulation()
    assert (simulation.seed, simulation.parameters["duration"]) == (17, 5)
    command = source.format_command(8999, 1).removeprefix("fastlex ").partition(" --during")[0]
    assert "Seed 17 matches" in cli(command)


def test_unfinished_runs_are_omitted_and_a_grown_file_is_detected():
    run_short_sweep("a.h5", seeds=3, vary={"duration": [5]}).close()
    mark_unfinished("a.h5", 1)
    session = ResultSession("a.h5")
    assert "2 of 3 runs are done" in session.describe_file()
    assert session.compute_run_markers("success", 0).keys.tolist() == [0, 2]
    run_short_sweep("a.h5", seeds=3, vary={"duration": [2]}).close()
    assert "Reload the page" in RunPlayer().show_step(session.select_run(0, 0), 0, 0).wait().error


@pytest.mark.parametrize("keyword", ["rules", "world"])
def test_stored_text_runs_only_if_the_user_passes_it(keyword, monkeypatch):
    Path("scale.txt").write_text("2")
    Path("rules.py").write_text(SCALED_MEASURE)
    argument = {keyword: "rules.py" if keyword == "rules" else STORM}
    run_short_sweep("a.h5", seeds=2, **argument).close()
    trusted_run = ResultSession("a.h5", **argument).select_run(0, 1)
    assert trusted_run.create_simulation().step == 600
    assert f"--{keyword} " in trusted_run.format_command(0, 0)

    def fail_test(*_):
        raise AssertionError("stored text was executed")

    monkeypatch.setattr(rules_namespace, "_execute_rules", fail_test)
    monkeypatch.setattr(World, "_namespace", property(fail_test))
    session = ResultSession("a.h5")
    assert session.compute_run_markers("success", 0).total_count == 2
    assert session.compute_point_markers("success", {}).total_count == 1
    task = RunPlayer().show_step(session.select_run(0, 1), 0, 0).wait()
    assert f"was made with its own {keyword}" in task.error


def test_bad_arguments_fail_before_a_server_starts(cli, grid_file, monkeypatch):
    for arguments, message in {
        "concept-1999": "Did you mean 'concepts-1999'?",
        "concepts-1999 --set noise=2": "noise must be from 0 to 1",
        "concepts-1999 --port 70000": "port must be an integer from 0 to 65,535",
        "missing.h5": "Cannot read missing.h5",
        f"{grid_file} --seeds 3": "is a result file, so leave out --seeds",
        f"{grid_file} --rules missing.py": "missing.py",
    }.items():
        assert message in cli(f"explore {arguments} --no-browser", status=1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        output = cli(f"explore concepts-1999 --no-browser --port {port}", status=1)
    assert f"Cannot listen on port {port}" in output
    monkeypatch.setattr(launch, "find_spec", lambda _: None)
    assert 'pip install ".[explore]"' in cli("explore concepts-1999", status=1)
