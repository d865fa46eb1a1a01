"""A compiled world computes what CPython would, or stops with the line, value, seed and step."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from comparison import assert_matches_reference

import fastlex
from fastlex import FastlexError
from fastlex.kernels.runtime import code_paths

FAILING_STEP = 7
# `one` is 1 at run time, and `nan` is NaN. Each expression is paired with its error message.
FAILING_EXPRESSIONS = {
    "1 / (one - 1)": "Division by zero",
    "1 // (one - 1)": "Division by zero",
    "1.5 % (one - 1.0)": "Division by zero",
    "(4, 5)[one + 1]": "The index 2 is outside 2 items",
    "(4, 5)[-3 * one]": "The index -3 is outside",
    "one + 2147483647": "An integer exceeded",
    "-2147483647 - 2 * one": "An integer exceeded",
    "(65536 * one) ** 2": "An integer exceeded",
    "abs(-2147483647 - one)": "An integer exceeded",
    "(-2147483647 - one) // -one": "An integer exceeded",
    "nan < 1": "A NaN was compared",
    "nan < 16777217 * one": "A NaN was compared",
    "nan in (nan,)": "A NaN was compared",
    "max(0, nan)": "A NaN was compared",
    "1 if nan else 0": "A NaN was compared",
    "int(nan)": "nan cannot be converted",
    "round(3e9 * one)": "3e+09 cannot be converted",
    "1e9 // one": "// of floats got the quotient 1e+09",
    "one % math.inf": "% of floats got the divisor inf",
    "math.log(one - 1)": "math.log(0.0) is undefined",
    "math.sqrt(-one)": "math.sqrt(-1.0) is undefined",
    "math.exp(710 * one)": "math.exp(710.0) overflows",
    "(-8.0 * one) ** 0.5": "A power of -8.0 is not a real number",
    "0.0 ** -one": "A power of 0.0 is not a real number",
    "10.0 ** (400 * one)": "A power of 10.0 exceeded",
    "random.randrange(one - 1)": "values, not 0",
    "random.randint(0, 65536 * one)": "values, not 65537",
    "random.binomialvariate(1, 1.5 * one)": "The probability 1.5 is outside",
}
# The values of these are exact in float32, so plain `eval` gives the expected one.
PASSING_EXPRESSIONS = [
    *("-7 * one // 2", "7 * one % -3", "-7.5 * one // 2", "-7.5 * one % 2", "7.5 * one % -2"),
    *(
        "2147483647 * one // 3 % 1000",
        "(-2147483647 - one) % -one",
        "(-2147483647 - one) // 7 % 99",
    ),
    *("round(2.5 * one)", "round(-3.5 * one)", "int(-2.5 * one)", "math.ceil(-0.5 * one)"),
    *("math.floor(-0.5 * one)", "round(8388609.0 * one)", "-one ** 2", "(-2.0 * one) ** -3"),
    *("19999999 * one < 2e7", "16777217 * one == 16777216.0", "16777217 > 16777216.0 * one"),
    *("one or 1 // 0", "one < 0 < 1 // 0", "2 if one else 1 // 0", "one in (1, nan)"),
    *("nan != nan", "(one > 0) + True", "0 * one or 2.5", "min((3, one, 2))", "max([one])"),
    *("((1, 2), (3, 4))[one][-one]", "1 / (1 + math.exp(700 * one)) < 1e-30", "0.0 ** (one - 1)"),
]
EXPRESSIONS = [*FAILING_EXPRESSIONS, *PASSING_EXPRESSIONS]
# By function: a line that fails if `fault` is the index of the entry, and its error message
FAULTS = [
    ("init_agent", "agent.divisor = 1 // (world.step_count < 7)", "Division by zero"),
    ("read_sensors", "return 4", "The sensor s is 4, which is outside"),
    ("read_sensors", "return -1000000", "The sensor s is -1000000"),
    ("read_sensors", "return (0, 1)[agent.divisor + 1]", "The index 2 is outside"),
    ("apply_action", "return math.nan", "The reward is nan"),
    ("apply_action", "return -math.inf", "The reward is -inf"),
    ("apply_action", "return 2e30", "The reward is 2e+30"),
    ("get_meaning", "return 2", "The meaning is 2"),
    ("get_meaning", "return -1000000", "The meaning is -1000000"),
    ("count_events", "return 1 // (guessed_meaning - guessed_meaning) > 0", "Division by zero"),
]


def format_faults(function_name):
    return "".join(
        f"    if fault == {index} and world.step_count > {FAILING_STEP - (name == 'init_agent')}:\n"
        f"        {line}\n"
        for index, (name, line, _) in enumerate(FAULTS)
        if name == function_name
    )


CASES = "".join(
    f"    if case == {index}:\n        world.result = {expression}\n"
    for index, expression in enumerate(EXPRESSIONS)
)
# One text for all cases, because each text has to be linked. An agent that only pads a vector has
# no initial values, so its `divisor` is 0, and all of its functions fail.
SHARED_TEXT = f"""\
import math

parameters = {{"case": -1, "fault": -1, "position": 0, "position_divisor": 1}}
SHADOWED = 5

class World:
    result: float = 0
    step_count: int = 0
    SHADOWED: int = 1
    copied: int = SHADOWED

class Agent:
    divisor: int = 1
    acted_step: int = -1

def get_spaces():
    meanings = {{"a": {{"s": 0}}, "b": {{"s": 3}}}}
    sensors = {{"s": 4}}
    return dict(sensors=sensors, actions={{"a": 2}}, rewards=[0, 1], meanings=meanings, ring=2)

def update_world(world, random, step, case):
    world.step_count += 1
    if step != {FAILING_STEP}:
        return
    one, nan = step - {FAILING_STEP - 1}, math.inf * 0
{CASES}
def init_agent(world, agent, fault):
{format_faults("init_agent")}
def read_sensors(world, agent, random, step, fault):
{format_faults("read_sensors")}\
    return random.randrange(4) // (agent.acted_step != step) + 1000000 * (1 - agent.divisor)

def apply_action(world, agent, step, a, fault):
{format_faults("apply_action")}\
    agent.acted_step = step
    return a / agent.divisor

def get_meaning(world, fault):
{format_faults("get_meaning")}\
    return 0

def get_position(agent, position, position_divisor):
    return position // position_divisor // agent.divisor

def count_events(world, agent, guessed_meaning, fault):
{format_faults("count_events")}\
    return 1 // agent.divisor > 0
"""


@pytest.fixture(autouse=True)
def world_file(temp_working_directory):
    Path("mine.py").write_text(SHARED_TEXT)


def get_failure_message(**options):
    options = {"seeds": [5], "steps": 100, "silent_steps": 0, "measures": "all"} | options
    with pytest.raises(FastlexError) as error:
        fastlex.sweep("concepts-1999", world="mine.py", **options)
    return str(error.value)


def assert_quotes_line(message, code):
    """The message must have the number and the text of a line that contains `code`."""
    number, quoted = re.search(r"mine\.py, line (\d+):\n +(.*)", message).groups()
    assert quoted == SHARED_TEXT.split("\n")[int(number) - 1].strip()
    assert code in quoted


@pytest.mark.parametrize("expression", FAILING_EXPRESSIONS)
def test_a_failing_expression_stops_the_sweep(expression):
    message = get_failure_message(case=EXPRESSIONS.index(expression))
    assert_quotes_line(message, expression)
    assert FAILING_EXPRESSIONS[expression] in message
    assert f"in update_world, in step {FAILING_STEP} of the run with seed 5" in message


@pytest.mark.parametrize("expression", PASSING_EXPRESSIONS)
def test_an_expression_has_its_value_in_cpython(expression):
    run = fastlex.Simulation("concepts-1999", world="mine.py", case=EXPRESSIONS.index(expression))
    expected = eval(expression, {"math": math, "one": 1, "nan": math.nan})
    assert run.advance(FAILING_STEP).trace(1)["result"][0] == expected


def test_a_field_shadows_a_constant_in_its_class():
    assert fastlex.Simulation("concepts-1999", world="mine.py").trace(1)["copied"][0] == 1


@pytest.mark.usefixtures("lane_mode")
@pytest.mark.parametrize("fault", range(len(FAULTS)), ids=[line for _, line, _ in FAULTS])
def test_a_failure_names_its_function_and_its_run_in_a_batch(fault):
    function_name, line, expected = FAULTS[fault]
    turnover = float(function_name == "init_agent")
    message = get_failure_message(vary={"fault": [-1, fault, -2]}, turnover=turnover)
    is_invalid_result = re.match("The (sensor|reward|meaning)", expected)
    assert_quotes_line(message, f"def {function_name}" if is_invalid_result else line)
    assert expected in message
    context = f"in {function_name}, in step {FAILING_STEP} of the run with seed 5, fault={fault}"
    assert context in message


@pytest.mark.usefixtures("lane_mode")
@pytest.mark.parametrize("position", [-1, 2, 10**9])
@pytest.mark.parametrize("agents", [3, 21])  # 21 agents are counted by position
def test_a_position_off_the_ring_fails_only_if_it_affects_hearing(position, agents):
    options = {"position": position, "agents": agents, "silent_steps": 0}
    message = get_failure_message(**options, **{"hearing@9": 0.5})
    assert f"The position is {np.float32(position)!s}" in message and "in step 9 " in message
    assert_quotes_line(message, "return position //")


def test_the_meaning_is_checked_even_if_no_measure_needs_it():
    fault = [line for _, line, _ in FAULTS].index("return 2")
    assert "The meaning is 2" in get_failure_message(fault=fault, measures=["success"])


def test_an_exception_in_get_position_fails_without_hearing():
    assert "in get_position, in step 0 " in get_failure_message(position_divisor=0)


def test_a_failing_initial_value_names_its_class():
    text = SHARED_TEXT.replace("acted_step: int = -1", "acted_step: int = int(3e9)")
    Path("mine.py").write_text(text.replace(CASES, ""))
    assert "in class Agent, in step 0 " in get_failure_message()


@pytest.mark.parametrize("hearing", [1.0, 0.5])
def test_failures_in_padding_lanes_and_in_the_extra_sensor_call_are_ignored(hearing, monkeypatch):
    monkeypatch.setattr(code_paths, "should_vectorize_agents", lambda *_: True)
    values = {"agents": 3, "steps": 300, "bin": 100, "silent_steps": 0, "hearing": hearing}
    values |= {"split_score": 0.5, "split_distance": 0.1, "turnover": 0.002}
    run = assert_matches_reference(values, seed=1, world="mine.py")
    assert run.bins[-1]["events"] == 300 and run.bins[-1]["signal_use"] > 0
