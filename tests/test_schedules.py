"""Timed values: the index agrees with a full scan, and its cost is linear in their number."""

import cProfile
import pstats
import random

import pytest
from helpers import run_short_sweep

from fastlex import FastlexError, Simulation
from fastlex.model.schedules import Schedule
from fastlex.model.settings import (
    check_changes,
    get_values_at_step,
    resolve_parameters,
    validate_combination,
)
from fastlex.model.worlds import DEFAULT_WORLD


def is_valid(check, *arguments):
    try:
        check(*arguments)
    except FastlexError:
        return False
    return True


def test_incremental_validation_agrees_with_full_validation():
    rng, accepted_count = random.Random(0), 0
    schedule = Schedule(resolve_parameters("concepts-1999", {"steps": 40}))
    choices = {"feedback_rate": [0.01, 0.3, 0.9], "inhibition": [0.5, 2, 5], "noise": [0, 1]}
    for _ in range(400):
        names = rng.choices(list(choices), k=rng.randint(1, 3))
        changes = {f"{name}@{rng.randrange(42)}": rng.choice(choices[name]) for name in names}
        expected = is_valid(validate_combination, schedule.values | changes, DEFAULT_WORLD)
        assert is_valid(check_changes, schedule, changes, DEFAULT_WORLD, None) == expected
        if expected:
            schedule.update(changes)
            accepted_count += 1
    assert 100 < accepted_count < 350
    for step, values in schedule.iterate_stages():
        assert values == get_values_at_step(schedule.values, step)


def sweep_timed_values(count):
    run_short_sweep(seeds=1, **{f"feedback_rate@{step + 1}": 0.01 for step in range(count)})


def set_while_advancing(count):
    simulation = Simulation("concepts-1999")
    for _ in range(count):
        simulation.advance(1).set(feedback_rate=0.01)


def set_before_advancing(count):
    simulation = Simulation("concepts-1999")
    for step in range(count):
        simulation.set(**{f"feedback_rate@{step + 1}": 0.01})


@pytest.mark.parametrize("action", [sweep_timed_values, set_while_advancing, set_before_advancing])
def test_function_call_count_is_linear_in_the_number_of_changes(action):
    def count_calls(change_count):
        with cProfile.Profile() as profile:
            action(change_count)
        return pstats.Stats(profile).total_calls

    action(160)  # fills the caches, including the model's fingerprint
    small, medium, large = map(count_calls, (40, 80, 160))
    assert large - medium < 2.1 * (medium - small)  # 2 if linear, and 4 if quadratic
