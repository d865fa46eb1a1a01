"""Spaces that differ between points or between sweeps, and spaces at their limits."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import run_short_sweep

import fastlex
from fastlex import FastlexError, Simulation

WORLD = """
import os

parameters = {"has_first": True, "meanings": 4, "choices": 2}

class World:
    meaning: int = 0

def get_spaces(has_first, meanings, choices):
    return {
        "sensors": {"first": 7 * has_first, "second": meanings},
        "actions": {"choice": choices},
        "rewards": [0, float(os.environ.get("TOP_REWARD", 1))],
        "meanings": {f"m{index}": {"second": index} for index in range(meanings)},
    }

def update_world(world, random, meanings):
    world.meaning = random.randrange(meanings)

def read_sensors(world):
    return 0, world.meaning

def apply_action(world, choice):
    return choice == world.meaning % 2

def get_meaning(world):
    return world.meaning
"""


@pytest.fixture(autouse=True)
def world_file(temp_working_directory):
    Path("mine.py").write_text(WORLD)


def run_sweep(out=None, **options):
    return run_short_sweep(out, **{"world": "mine.py", "seeds": 2} | options)


def test_runs_with_other_spaces_are_not_mixed(monkeypatch):
    run_sweep("a.h5").close()
    assert run_sweep("a.h5", seeds=3).sizes["seed"] == 3
    monkeypatch.setenv("TOP_REWARD", "100")
    with pytest.raises(FastlexError, match="different spaces"):
        run_sweep("a.h5", seeds=4)
    run_sweep("b.h5", seeds=[7]).close()
    with pytest.raises(FastlexError, match="different spaces"):
        fastlex.merge(["a.h5", "b.h5"], "c.h5")


def test_a_sensor_keeps_its_coordinate_if_an_earlier_one_is_disabled():
    results = run_sweep(vary={"has_first": [False, True]}, measures="success,situation_intervals")
    upper_bounds = results.situation_intervals.sel(bound=1).max(("seed", "agent", "situation"))
    assert upper_bounds.transpose("has_first", "sensor").values.tolist() == [[-1, 4], [7, 4]]


def test_words_are_exported_from_a_merged_grid_with_points_that_never_ran(cli):
    run_sweep("a.h5", vary={"meanings": [2], "choices": [2]}).close()
    run_sweep("b.h5", vary={"meanings": [5], "choices": [3]}).close()
    fastlex.merge(["a.h5", "b.h5"], "c.h5")
    cli("export c.h5 --table words -o words.csv")
    words = pd.read_csv("words.csv")
    assert len(words) == 2 * 5 * (2 + 5)  # seeds * agents * meanings
    assert list(words["meaning_name"]) == [f"m{index}" for index in words["meaning"]]


@pytest.mark.parametrize("agents", [256, 2100])
def test_many_actions_do_not_exceed_the_limit_of_leaves_before_they_split(agents):
    run = Simulation("concepts-1999", world="mine.py", choices=256, agents=agents, steps=300)
    assert run.advance(5).copy().advance(5).step == 10


def test_guess_tolerance_can_match_large_rewards():
    run = Simulation("concepts-1999", world="mine.py", guess_tolerance=25)
    assert run.parameters["guess_tolerance"] == 25
