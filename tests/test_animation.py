"""An animation shows what the trace says, in files that stand alone."""

import re
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import matplotlib.style
import numpy as np
import pytest
from helpers import SHORT_RUN, SHORT_RUN_FLAGS, run_short_sweep
from matplotlib.animation import PillowWriter
from PIL import Image, ImageSequence

from fastlex import FastlexError, Simulation
from fastlex.model.words import format_word
from fastlex.plotting.animation import DPI
from fastlex.plotting.paper_field import find_blind_agents


def get_blind_mask(frame):
    return find_blind_agents(frame.world_fields["predator"], frame.sensors)


@pytest.mark.parametrize("preset", ["lexicon-1998", "concepts-1999"])
def test_frames_agree_with_the_trace(preset):
    run = Simulation(preset, 1, visibility=0.7, steps=6000)
    frames = run.animate(start=5000, stop=5100).frames
    assert run.step == 0
    trace = run.copy().advance(4999).trace(102).astype({"word": str, "deciding_word": str})
    turns = dict(list(trace.groupby("step")))
    for step, frame in enumerate(frames, 5000):
        now, later, speech_turn = (
            turns[step],
            turns[step + 1],
            turns[step - run.parameters["delay"]],
        )
        assert frame.step == step
        for name in ("predator", "predator_place"):
            np.testing.assert_array_equal(frame.world_fields[name], now[name].iloc[0])
        np.testing.assert_array_equal(frame.agent_fields["_x"], later["S1"])
        np.testing.assert_array_equal(frame.agent_fields["_y"], later["S2"])
        np.testing.assert_array_equal(get_blind_mask(frame), now["S3"] != now["predator"])
        np.testing.assert_array_equal(frame.rewards, now["reward"])
        assert list(map(format_word, frame.spoken_words)) == now["word"].tolist()
        trusted_words = now["deciding_word"].where(now["trusts"], "-").to_numpy()
        assert list(map(format_word, frame.trusted_words)) == trusted_words.tolist()
        overrode_sensors = (now["guess"] != now["situation"]).to_numpy(bool, na_value=False)
        sources = (trusted_words[:, None] == speech_turn["word"].to_numpy()) & ~np.eye(
            5, dtype=bool
        )
        np.testing.assert_array_equal(frame.influence_matrix, sources & overrode_sensors[:, None])
    np.testing.assert_array_equal(frames[-1].lexicon, run.advance(5100).preferred_words())
    assert any(frame.influence_matrix.any() for frame in frames) and any(
        get_blind_mask(f).any() for f in frames
    )


@pytest.mark.parametrize("stop", [101, 137, 9000])
def test_long_step_range_is_split_into_scenes(stop):
    frames = Simulation("concepts-1999").advance(stop).animate().frames
    steps = np.array([frame.step for frame in frames]).reshape(10, 10)
    assert (np.diff(steps) == 1).all() and (np.diff(steps.ravel()) > 0).all()
    assert 0.9 * stop < steps.max() < stop
    assert stop < 9000 or all(get_blind_mask(frame).any() for frame in frames[2::10])


def test_influence_matrix_is_empty_with_noise():
    run = Simulation("concepts-1999", 1, visibility=0.7, **{"noise@5050": 0.01})
    arrows = [frame.influence_matrix.sum() for frame in run.animate(start=5000, stop=5100).frames]
    assert any(arrows[:50]) and not any(arrows[50:])


def test_run_and_replay_write_the_same_gif(cli):
    run_short_sweep("a.h5", seeds=1, agents=14).close()
    cli(f"run concepts-1999 {SHORT_RUN_FLAGS} --set agents=14 --animate a.gif --during 300:303")
    cli("replay a.h5 --animate b.gif --trace 300:303")
    assert Path("a.gif").read_bytes() == Path("b.gif").read_bytes()
    with Image.open("a.gif") as image:
        assert image.n_frames == 3
    assert "exists" in cli("replay a.h5 --animate a.gif", status=1)


def test_html_output_is_self_contained_and_idempotent():
    run = Simulation("concepts-1999", **SHORT_RUN)
    run.animate("a.html", stop=2)
    animation, page = run.animate("a.html", stop=2), Path("a.html").read_text("utf-8")
    assert page.count("data:image/png") == 2 and "://" not in page
    assert animation._repr_html_() != animation._repr_html_(), "two players need two names"
    with pytest.raises(FastlexError, match="overwrite=True"):
        run.animate("a.html", stop=1)


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        ("--animate a.mp4", "Choose from: .gif, .html"),
        ("--during 1:5", "add --animate"),
        ("--animate a.gif --during 5", "--during takes A:B"),
        ("--animate a.gif --during 5:5", "end of --during"),
        ("--animate nowhere/a.gif", "does not exist"),
    ],
)
def test_invalid_options_are_rejected_before_the_run(flags, hint, cli):
    assert hint in cli(f"run concepts-1999 --set steps=1e8 {flags}", status=1)


@pytest.mark.parametrize("world", [None, Path(__file__).parents[1] / "examples/worlds/storm.py"])
def test_blitted_frames_on_a_dark_style_equal_full_drawings_on_the_default_style(world):
    run = Simulation("concepts-1999", 1, world=world, visibility=0.7, steps=6000)
    step = next(
        f.step for f in run.animate(start=5000, stop=5100).frames if f.overrode_sensors.any()
    )

    def save_frames(animation):
        animation.save("a.apng", PillowWriter(), dpi=DPI)
        with Image.open("a.apng") as image:
            return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]

    expected = save_frames(run.animate(start=step, stop=step + 2))
    with matplotlib.style.context("dark_background"):
        animation = run.animate("a.html", start=step, stop=step + 2)
        np.testing.assert_array_equal(save_frames(animation), expected)
    urls = re.findall(r'base64,([^"]+)', Path("a.html").read_text("utf-8"))
    np.testing.assert_array_equal([Image.open(BytesIO(b64decode(url))) for url in urls], expected)
