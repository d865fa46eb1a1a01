"""Compiled rules and measures compute what CPython would, or stop with an error."""

import inspect
import math
import pickle
from dataclasses import replace
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest
import xarray as xr
from helpers import assert_matches_simulation, run_short_sweep

import fastlex
from fastlex import FastlexError
from fastlex.kernels import abi
from fastlex.kernels.compiler.codegen import generate_module
from fastlex.kernels.runtime.arrays import Frame
from fastlex.model.reserved_names import XARRAY_KEYWORDS
from fastlex.model.rules import Rules, get_default_rules_text, load_rules
from fastlex.simulation.devices import get_kernel_registry
from fastlex.simulation.user_measures import UserMeasure
from fastlex.storage.migration import get_renames

SOFTMAX = Path(__file__).parents[1] / "examples" / "rules" / "softmax.py"
# `nan` is NaN at run time, and `yes` is true at run time.
FAILING_STATEMENTS = [
    "return nan > use",
    "return use if nan else 0",
    "return not nan",
    "return bool(nan)",
    "return nan and 1",
    "return max(0, nan)",
    "return min(use, 1, nan)",
    "return yes and 0 < 1 < nan",
    "return is_positive(nan)",
    "return math.nan < 1",
    "unused = nan == 0",
    "return -math.inf",
    "return math.log(0 * use)",
    "return 1 % (0 * use)",
    "return (1e9 + use) // 1",
    "return int(nan)",
]
PASSING_STATEMENTS = [
    "return use if yes else nan > 0",
    "return nan > 0 if not yes else use",
    "return yes or nan > 0",
    "return not yes and is_positive(nan)",
    "return use < -1 < nan",
    "return use if (-7 * yes) % 3 + (-7 * yes) // 2 + int(-2.5 * yes) == -4 else nan",
    "return 0 if nan != nan else nan",
    "return 1 / (1 + math.exp(200 + use)) < math.inf",
    "if yes: return use\n        return max(0, nan)",
    "if yes: pass\n        else: return nan > 0",
]
STATEMENTS = FAILING_STATEMENTS + PASSING_STATEMENTS
# One text for all cases, because each text has to be linked.
SHARED_TEXT = (
    "import math\n"
    "def is_positive(x):\n    return x > 0\n"
    "def new_use(use, heard, case=0):\n"
    "    nan, yes = 0 * use / 0, use >= 0\n"
    + "".join(f"    if case == {i}:\n        {line}\n" for i, line in enumerate(STATEMENTS))
    + "    return heard\n"
    'TWO = 2\nparameters = {"top": TWO, "ratio": 1.0}\n'
    "def measure_types(top, ratio, sharpness, duration):\n"
    "    values = top, ratio, sharpness, duration\n"
    "    return sum(10**i * (type(value) is int) for i, value in enumerate(values))\n"
)


def load_rules_text(text):
    Path("mine.py").write_text(text)
    return load_rules("mine.py")


@pytest.mark.parametrize("statement", FAILING_STATEMENTS)
def test_a_compared_nan_or_minus_infinity_stops_the_sweep(statement):
    with pytest.raises(FastlexError, match=r"new_use compared a NaN or returned .* seed 0"):
        run_short_sweep(
            rules=load_rules_text(SHARED_TEXT), case=STATEMENTS.index(statement), seeds=1
        )


@pytest.mark.parametrize("statement", PASSING_STATEMENTS)
def test_a_nan_that_cpython_would_not_compare_is_no_error(statement):
    results = run_short_sweep(
        rules=load_rules_text(SHARED_TEXT), case=STATEMENTS.index(statement), seeds=1
    )
    assert results.done.all()


def test_stored_rules_that_would_now_be_refused_replay_and_unpickle():
    text = "from math import sqrt\ndef sqrt(x):\n    return 0\n"
    text += "def new_use(use, heard):\n    return max(0.5 * heard, sqrt(0) / 0 * use)\n"
    with pytest.raises(FastlexError, match="sqrt is defined twice"):
        load_rules_text(text)
    stored = run_short_sweep("a.h5", rules=Rules(text), seeds=1, measures="all").sel(seed=0)
    simulation = fastlex.replay("a.h5", rules="mine.py", step=400)
    assert simulation.strengths().any()
    assert_matches_simulation(stored, pickle.loads(pickle.dumps(simulation)).advance())


def test_new_rules_stay_checked_after_replay_and_pickling():
    run_short_sweep("a.h5", rules=load_rules_text(SHARED_TEXT), case=-1, seeds=1).close()
    simulation = pickle.loads(pickle.dumps(fastlex.replay("a.h5", rules="mine.py", step=400)))
    with pytest.raises(FastlexError, match="compared a NaN"):
        simulation.set(case=0).advance()


def test_500_early_returns_compile_without_recursion():
    lines = (f"    if index == {i}:\n        return {i}\n" for i in range(500))
    rules = load_rules_text(f"def new_use(index=0):\n{''.join(lines)}    return -1\n")
    module = generate_module(get_kernel_registry("cpu").target, rules.program, {})
    llvm.parse_assembly(str(module)).verify()
    assert str(module.get_global(abi.RULE_PREFIX + "new_use")).count(" = select ") >= 500


def test_softmax_does_not_underflow_at_a_low_temperature():
    results = fastlex.sweep(
        "concepts-1999", rules=SOFTMAX, temperature=0.003, seeds=16, steps=8000, measures="accuracy"
    )
    assert results.accuracy.isel(step=-1).mean() > 0.6  # random words give 0.25


def test_harmless_repetitions_are_accepted():
    helper = get_default_rules_text()[get_default_rules_text().index("def moved") :]
    rules = load_rules_text(
        f"import os.path\nimport os\nimport math\nimport math\n{helper}\n"
        "def count(strengths):\n    return strengths.sum(axis=(1, 2, 3))\n"
        "def measure_mass(strengths):\n    return count(strengths)\n"
        "def new_score(count):\n    return count\n"
    )
    assert rules.measures == ("mass",)


def test_every_keyword_of_sel_and_isel_is_reserved():
    keywords = {
        name
        for method in (xr.Dataset.sel, xr.Dataset.isel, xr.DataArray.sel, xr.DataArray.isel)
        for name, parameter in inspect.signature(method).parameters.items()
        if parameter.default is not parameter.empty
    }
    assert keywords == XARRAY_KEYWORDS


def test_xarray_keywords_are_reserved_only_in_lower_case():
    rules = load_rules_text("def measure_Drop(step, Method=1):\n    return step\n")
    assert (rules.measures, rules.parameters) == (("Drop",), {"Method": 1})
    assert not get_renames(rules.parameters, rules)


def test_integer_parameters_reach_measures_as_integers():
    rules = load_rules_text(SHARED_TEXT)
    vary = {"top": [2, 2.5], "sharpness": [1, 3]}
    results = run_short_sweep(rules=rules, vary=vary, seeds=1, case=-1, **{"duration@300": 3})
    assert (results.types.sel(top=2) == 1101).all()
    assert (results.types.sel(top=2.5) == 1100).all()
    measure = UserMeasure(replace(rules, strict=False), "types")  # as stored by release 2
    parameters = {
        "top": 2.0,
        "ratio": 1.0,
        "sharpness": 1,
        "duration": 3,
        "steps": 600,
        "words": 16,
    }
    assert measure.evaluate(Frame(None, None, np.zeros((1, 1))), parameters, 600) == 1100


def measure_100_runs(expression, step):
    rules = load_rules_text(
        "import numpy as np\ndef measure_x(columns):\n"
        f"    x = columns.sum(axis=1)\n    return {expression}\n"
    )
    columns = np.arange(100.0)[:, np.newaxis]
    frame = Frame(strengths=None, preferred_words=None, columns=columns)
    return UserMeasure(rules, "x").evaluate(frame, {"steps": 600, "words": 4}, step)


@pytest.mark.parametrize(
    ("expression", "step"),
    [
        ("x / (1 + x.max())", 600),  # the last run has the maximum
        ("x - x[-1]", 600),
        ("1e-12 * (x - x.mean())", 600),
        ("x + (x == 41) * len(x)", 600),
        ("x - x.mean()", 200),
    ],
)
def test_a_measure_that_depends_on_its_batch_is_refused(expression, step):
    with pytest.raises(FastlexError, match="another value alone"):
        measure_100_runs(expression, step)


def test_a_measure_may_round_differently_in_another_batch():
    values = measure_100_runs("np.where(x == 3, np.nan, x + 1e-9 * len(x))", 600)
    assert math.isnan(values[3]) and values[99] == 99
