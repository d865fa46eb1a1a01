"""The rules choose_word, score_leaf and score_split, and the inputs `agent` and `word`."""

import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from cases import draw_parameters, draw_scheduled_changes, get_preset_values
from comparison import assert_matches_reference
from helpers import assert_matches_simulation, assert_same_runs, run_short_sweep

import fastlex
from fastlex import FastlexError
from fastlex.kernels.frontend.analysis import analyze_rules, build_uniform_split_test
from fastlex.kernels.frontend.expressions import COMPARISONS, CONSTANT_EVALUATORS, Node
from fastlex.kernels.runtime import code_paths
from fastlex.model.rules import Rules, get_default_rules_text, load_rules
from fastlex.model.words import SYLLABLES

ROOT = Path(__file__).parents[1]
CHOICE_RULES, EXAMPLES = ROOT / "tests" / "data" / "choice_rules.py", ROOT / "examples" / "rules"
ALARM_WORLD = ROOT / "examples" / "worlds" / "alarm.py"
# Valid in release 2. The names of its helpers and parameters are also those of rules and inputs.
SHARED_NAMES = """parameters = {"age": 0.5, "distance": False}


def choose_word(weight, exponent=2):
    return weight**exponent


def score_leaf(x):
    return 2 * x


def word_weight(strength, age, distance):
    return 0 if distance else choose_word(score_leaf(age) * strength)
"""


def load_rules_text(text):
    Path("mine.py").write_text(text)
    return load_rules("mine.py")


@pytest.mark.parametrize("case_index", range(8))
def test_choice_rules_equal_the_reference(case_index, monkeypatch):
    monkeypatch.setattr(code_paths, "should_vectorize_agents", lambda *_: case_index % 2)
    rng, values = random.Random(case_index), draw_parameters(900 + case_index)
    values |= {"agents": min(values["agents"], 9), "steps": 150, "communication": True}
    values |= {"silent_steps": min(values["silent_steps"], 10), "epsilon@90": 0.5}
    values |= {"turnover": min(values["turnover"], 0.003), "min_gap": rng.choice([0.1, 0.3])}
    values |= draw_scheduled_changes(case_index, 150) if case_index % 3 == 0 else {}
    values |= {"arrival": max(values["arrival"], 0.5), "visibility": max(values["visibility"], 0.5)}
    run = assert_matches_reference(values, seed=case_index, rules=CHOICE_RULES)
    assert any(sum(len(s.leaves) for s in agent.situations) > 1 for agent in run.agents)


def test_leaf_with_one_reward_level_splits_if_the_rule_allows_it(lane_mode):
    values = get_preset_values("concepts-1999", steps=200, arrival=0.0, min_gap=0.1)
    run = assert_matches_reference(values | {"min_gap@100": -1.0}, seed=0, rules=CHOICE_RULES)
    assert run.bins[-1]["success"] == 1 and run.bins[-1]["situations"] > 1


def test_run_is_independent_of_its_batch_and_survives_pickling():
    options = {"rules": CHOICE_RULES, "steps": 4000, "bin": 1000, "turnover": 0.0005}
    vary = {"epsilon": [0, 0.3], "min_gap": [0.6, 0.9]}
    batched = fastlex.sweep("concepts-1999", vary=vary, seeds=9, measures="all", **options)
    point = {"epsilon": 0.3, "min_gap": 0.9}
    alone = fastlex.Simulation("concepts-1999", 7, **options, **point).advance(2100)
    resumed = pickle.loads(pickle.dumps(alone)).advance()
    assert_matches_simulation(batched.sel(seed=7, **point), resumed)


@pytest.mark.parametrize(
    ("invalid", "divisor"), [(16, 1), (-2, 1), (1, 2), (3e9, 1), (-3e9, 1), (1, 0), (0, 0)]
)
def test_invalid_word_stops_the_sweep(invalid, divisor):
    with pytest.raises(FastlexError, match=r"invalid word .* seed 0, fault=1\. .* to words - 1"):
        run_short_sweep(
            rules=CHOICE_RULES, vary={"fault": [0, 1]}, invalid=invalid, divisor=divisor, seeds=1
        )


def test_word_is_checked_against_the_words_of_its_own_run():
    with pytest.raises(FastlexError, match=r"invalid word .* words=15\."):
        run_short_sweep(rules=CHOICE_RULES, vary={"words": [16, 15]}, fault=1, invalid=15, seeds=1)


@pytest.mark.parametrize(("fault", "rule"), [(2, "score_leaf"), (3, "score_split")])
@pytest.mark.parametrize("invalid", [-1, 0, 1])
def test_infinite_or_nan_score_stops_the_sweep(fault, rule, invalid, lane_mode):
    with pytest.raises(FastlexError, match=f"{rule} compared a NaN or .* seed 0, fault={fault}"):
        run_short_sweep(
            rules=CHOICE_RULES, vary={"fault": [0, fault]}, invalid=invalid, divisor=0, seeds=1
        )


def test_printed_rules_keep_every_optimisation():
    printed = load_rules_text(get_default_rules_text())
    assert analyze_rules(printed.program, ()) == analyze_rules(Rules().program, ())


def evaluate_expression(expression, values):
    if not isinstance(expression, Node):
        return expression
    operands = [evaluate_expression(operand, values) for operand in expression.operands]
    evaluators = {"variable": values.get, "select": lambda c, a, b: a if c else b}
    return (evaluators | COMPARISONS | CONSTANT_EVALUATORS)[expression.operation](*operands)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("distance - threshold", [True, False, False]),
        ("distance >= threshold", [True, True, False]),
        ("min(lower_count, upper_count) > 5 and statistic > threshold", [True, False, False]),
        ("(upper_mean - lower_mean) ** 2 * lower_count - threshold", [True, False, False]),
        ("distance * upper_count if lower_count > 5 else threshold", [False, False, True]),
        ("lower_count - 100 * threshold", [True, True, True]),
        ("upper_mean + lower_mean > threshold", [True, True, True]),
    ],
)
def test_uniform_leaves_are_skipped_only_if_they_cannot_split(body, expected):
    arguments = "distance, statistic, lower_count, upper_count, lower_mean, upper_mean, threshold=0"
    rules = load_rules_text(f"def score_split({arguments}):\n    return {body}\n")
    condition = build_uniform_split_test(rules.program)
    assert [evaluate_expression(condition, {"threshold": x}) for x in (-1, 0, 1)] == expected


def test_helpers_and_parameters_may_have_the_names_of_the_choice_rules_and_their_inputs():
    rules = load_rules_text(SHARED_NAMES)
    assert rules.parameters == {"age": 0.5, "distance": False}
    results = run_short_sweep("a.h5", rules=rules, vary={"age": [0.5]}, seeds=3)
    assert_same_runs(results.sel(age=0.5, drop=True), run_short_sweep(seeds=3))
    assert fastlex.replay("a.h5", rules="mine.py").parameters["age"] == 0.5


def test_rules_stored_by_release_2_have_no_choice_rules():
    text = "def choose_word(word):\n    return -1\n"
    assert load_rules_text(text).program.user_rule_names == {"choose_word"}
    assert not analyze_rules(Rules(text, strict=False).program, ())["user_rule_mask"]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("zealot", {"committed": False}),
        ("liar", {"lies": False}),
        ("liar", {"lies": True, "lie_rate": 0}),
    ],
)
def test_honest_agents_change_no_bit(name, changes):
    results = run_short_sweep(rules=EXAMPLES / f"{name}.py", seeds=3, **changes)
    assert_same_runs(results, run_short_sweep(seeds=3))


def test_zealots_say_their_word_for_their_meaning_from_the_given_step():
    values = {"committed@2500": True, "committed_meaning": 2, "committed_word": 5, "visibility": 1}
    run = fastlex.Simulation("concepts-1999", 1, rules=EXAMPLES / "zealot.py", **values)
    before, after = run.advance(2200).trace(300), run.trace(300)
    assert SYLLABLES[5] not in set(before.word) and 2 in set(before.predator)
    assert set(after.word[after.predator == 2]) == {SYLLABLES[5]}
    assert SYLLABLES[5] not in set(after.word[after.predator != 2])


def test_liars_say_the_word_of_another_meaning():
    run = fastlex.Simulation("concepts-1999", 0, rules=EXAMPLES / "liar.py", visibility=1)
    calm_word, *alarm_words = (SYLLABLES[word] for word in run.advance(6000).preferred_words()[0])
    assert len({calm_word, *alarm_words}) == 4
    trace = run.set(lies=True).trace(40)
    assert trace.word[trace.predator > 0].iloc[0] == calm_word
    assert trace.word[trace.predator == 0].iloc[0] in alarm_words


def test_only_spoken_words_cost_reward_and_agents_learn_to_avoid_the_cost():
    options = {"rules": EXAMPLES / "costly_signals.py", "world": ALARM_WORLD, "seeds": 8}
    costs = {"speech_cost": [0, 0.2, 0.45]}
    results = fastlex.sweep("concepts-1999", vary=costs, steps=6000, bin=3000, **options)
    last_bin, turn_count = results.isel(step=-1), 5 * 3000
    expected = (last_bin.right_choices - last_bin.speech_cost * last_bin.calls) / turn_count
    np.testing.assert_allclose(last_bin.success, expected, rtol=1e-5)
    free, moderate, expensive = last_bin.calls.mean("seed").values / turn_count
    assert free > 0.9 and 0.2 < moderate < 0.7 and expensive < 0.05


def test_epsilon_is_the_probability_of_a_random_leaf():
    """With a predator, one of two or three leaves is safe, and it covers one row of three."""
    options = {"rules": EXAMPLES / "epsilon_greedy.py", "communication": False, "visibility": 1}
    vary = {"epsilon": [0, 0.5, 1]}
    results = fastlex.sweep("concepts-1999", vary=vary, seeds=8, steps=8000, bin=4000, **options)
    greedy, mixed, uniform = results.success.isel(step=-1).mean("seed").values
    assert greedy > 0.99 and 0.65 < uniform < 0.75
    assert mixed == pytest.approx((greedy + uniform) / 2, abs=0.01)
