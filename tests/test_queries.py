"""Differences from a control, and the time until a condition is met."""

import numpy as np
import pandas as pd
import pytest
from helpers import run_short_sweep

import fastlex

pytestmark = pytest.mark.filterwarnings("ignore:The bins are too coarse")


@pytest.fixture(scope="module")
def runs():
    vary = {"communication": [False, True], "feedback_rate": [0.06, 0.12]}
    return fastlex.sweep("lexicon-1998", vary=vary, seeds=41, measures="default,accuracy")


def test_control_matches_point_in_all_other_parameters(grid_file, cli):
    names = "success,right_share,blind_arrivals,lexicon_reached"
    unpaired = fastlex.summary(grid_file, measure=names).set_index(
        ["duration", "visibility", "measure"]
    )
    cli(f"summary {grid_file} -m {names} --versus duration=5 -o a.csv")
    table = pd.read_csv("a.csv")
    assert table["point"].unique().tolist() == [0, 1, 4, 5]
    expected = [unpaired.loc[d, "value"] - unpaired.loc[5, "value"] for d in (1, 20)]
    np.testing.assert_allclose(table["value"], np.concatenate(expected), atol=1e-12)
    assert "difference from duration=5" in cli(f"summary {grid_file} --versus duration=5")
    for versus in ({"point": 2}, {"duration": 5, "visibility": 0.9}):
        table = fastlex.summary(grid_file, measure="success", versus=versus, at={"visibility": 1})
        success = unpaired.xs("success", level="measure")["value"]
        np.testing.assert_allclose(table["value"], success[:, 1] - success[5, 0.9])


def test_pairing_removes_the_seed_effect(runs):
    seed_effect = np.random.default_rng(0).uniform(0.1, 0.8, (41, 1, 1, 1))
    runs = runs.assign(success=(0 * runs.success + seed_effect + 0.1 * runs.communication).copy())
    runs.success[0, 0] = np.nan
    (unpaired_row, *_), (paired, _) = (
        fastlex.summary(runs, measure="success", versus=versus).itertuples()
        for versus in (None, {"communication": False})
    )
    assert (paired.runs, paired.value) == (40, pytest.approx(0.1))
    assert paired.low < 0.1 < paired.high
    assert paired.high - paired.low < (unpaired_row.high - unpaired_row.low) / 3


def find_first_time(met, steps, after, hold):
    for step in steps[(steps > after) & (steps + hold <= steps[-1])]:
        if met[(step <= steps) & (steps <= step + hold)].all():
            return step - after
    return np.inf


@pytest.mark.parametrize(
    ("after", "hold"), [(0, 0), (0, 1000), (5000, 0), (4100, 600), (0, 17_000)]
)
def test_event_times_match_reference_loop(runs, after, hold):
    met = (runs.accuracy >= np.float32(0.95)).sel(communication=True)
    times = np.apply_along_axis(find_first_time, -1, met.values, runs.step.values, after, hold)
    options = {"time_to": "accuracy >= 0.95", "after": after, "hold": hold}
    table = fastlex.summary(runs, at={"communication": True}, **options)
    assert table["value"][::2].tolist() == np.median(times, axis=0).tolist()
    assert table["value"][1::2].tolist() == np.isfinite(times).mean(axis=0).tolist()
    assert table.loc[0, ["low", "high"]].tolist() == np.sort(times[:, 0])[[13, 27]].tolist()

    delay, gain = fastlex.summary(
        runs.sel(communication=True), versus={"feedback_rate": 0.06}, **options
    )["value"]
    known = times[np.isfinite(times).any(axis=1)]
    delays = np.sort(known[:, 1] - known[:, 0])
    is_defined = 2 * len(delays) >= len(times)
    np.testing.assert_equal(delay, delays[(len(delays) - 1) // 2] if is_defined else np.nan)
    assert gain == pytest.approx(np.diff(np.isfinite(times).mean(axis=0))[0])


def test_lexicon_time_equals_the_equivalent_condition(runs):
    custom = fastlex.summary(runs, time_to="coherence==1 and specificity>=1")
    builtin = fastlex.summary(runs, measure="lexicon_time,lexicon_reached")
    pd.testing.assert_frame_equal(custom.drop(columns="measure"), builtin.drop(columns="measure"))


def test_threshold_is_compared_in_float32(runs):
    constant = runs.assign(accuracy=0 * runs.accuracy + np.float32(0.95))
    for condition, share in (("accuracy>=0.95", 1), ("accuracy<0.95", 0)):
        assert fastlex.summary(constant, time_to=condition)["value"].iloc[-1] == share


def test_coarse_bins_give_a_warning(cli):
    for name, size in (("coarse", 5000), ("fine", 200)):
        fastlex.sweep("concepts-1999", seeds=9, steps=10_000, bin=size, out=f"{name}.h5").close()
    coarse, fine = (cli(f"summary {n}.h5 --time-to 'coherence>=0.9'") for n in ("coarse", "fine"))
    assert "too coarse" in coarse and "every 5,000 steps" in coarse
    assert "too coarse" not in fine and "to within 200 steps" in fine
    assert "over 8,000" in cli("summary fine.h5 --time-to 'success>1' --after 1000 --hold 1000")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--versus duration=2", "No point has duration=2"),
        ("--versus duration=1,5", "takes one value of duration"),
        ("--versus noise=0", "Unknown varied parameter 'noise'"),
        ("--versus duration=1 --at duration=1", "nothing to compare"),
        ("--time-to success", "takes a condition in quotes"),
        ("--time-to 'success=>0.9'", "takes a condition in quotes"),
        ("--time-to 'success>high'", "must be a number"),
        ("--time-to 'accuracy>0.9'", "did not record accuracy"),
        ("--time-to 'success>0.9' --hold 8000", "can be at most 7,000"),
        ("--hold 100", "needs a condition"),
    ],
)
@pytest.mark.parametrize("command", ["summary", "plot"])
def test_invalid_queries_are_rejected(grid_file, cli, command, options, message):
    assert message in cli(f"{command} {grid_file} {options}", status=1)


def test_a_point_without_a_control_is_named():
    points = [{"noise": 0, "words": 4}, {"noise": 0.1, "words": 4}, {"noise": 0.1, "words": 8}]
    with pytest.raises(fastlex.FastlexError, match=r"noise=0\.1, words=8 has no control"):
        fastlex.summary(run_short_sweep(points=points, seeds=2), versus={"noise": 0})
