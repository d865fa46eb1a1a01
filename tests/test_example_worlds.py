"""The example worlds run in CPython, and their compiled agents learn what the docs say."""

import inspect
import random
import runpy
from collections import Counter

import pytest

import fastlex
from benchmarks.tables import EXAMPLE_WORLDS

STEP_COUNT = 20_000
# The share of steps with each true meaning. A storm has 11 wet steps, after 10 calm on average.
MEANING_SHARES = {
    "alarm": [0.5] + [0.5 / 3] * 3,
    "hue": [0.25] * 4,
    "storm": [10 / 21, 11 / 21],
    "forage": [0.3] + [0.7 / 3] * 3,
}


@pytest.mark.parametrize("name", EXAMPLE_WORLDS)
def test_world_runs_in_cpython_and_rewards_the_action_of_the_true_meaning(name):
    namespace = runpy.run_path(EXAMPLE_WORLDS[name])
    inputs = namespace["parameters"] | {"visibility": 1, "spoke": False, "random": random.Random(0)}
    inputs |= {"world": namespace["World"](), "agent": namespace["Agent"]()}

    def call_function(function_name, **arguments):
        function, arguments = namespace[function_name], inputs | arguments
        return function(*(arguments[key] for key in inspect.signature(function).parameters))

    spaces, meaning_counts = call_function("get_spaces"), Counter()
    [(action, action_count)] = spaces["actions"].items()
    for step in range(STEP_COUNT):
        call_function("update_world", step=step)
        sensors = zip(call_function("read_sensors"), spaces["sensors"].values(), strict=True)
        assert all(0 <= value < size for value, size in sensors)
        rewards = [call_function("apply_action", **{action: i}) for i in range(action_count)]
        meaning = call_function("get_meaning")
        assert set(rewards) <= set(spaces["rewards"])
        assert [i for i, reward in enumerate(rewards) if reward == 1] == [meaning]
        meaning_counts[meaning] += 1
    shares = [count / STEP_COUNT for _, count in sorted(meaning_counts.items())]
    assert shares == pytest.approx(MEANING_SHARES[name], abs=0.04)


@pytest.mark.parametrize("name", EXAMPLE_WORLDS)
def test_words_carry_information_and_beat_babble(name):
    results = fastlex.sweep(
        "concepts-1999",
        world=EXAMPLE_WORLDS[name],
        vary={"invention": [0, 1e6]},
        seeds=16,
        steps=20_000,
        split_distance=0.2,
        measures="success,mutual_information",
    )
    last_bin = results.isel(step=-1).mean("seed")
    words, babble = last_bin.sel(invention=0), last_bin.sel(invention=1e6)
    assert words.mutual_information > 0.6 and babble.mutual_information < 0.02
    assert words.success > babble.success + 0.05
