"""An error in user rules produces a short message with its source location."""

import functools
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import run_short_sweep

import fastlex
from fastlex import FastlexError
from fastlex.model.rules import load_rules

USE = "def new_use(use, heard):\n    "
FLOOR = 'parameters = {"floor": 0.1}\n'
# Rules text -> expected message. The invalid line ends in `#`.
MISTAKES = {
    "def new_us(use): #\n    return use": "Did you mean 'new_use'?",
    'def new_us(use): #\n    return use\nif __name__ == "__main__":\n    new_us(1)': "not a rule",
    "new_use = lambda use: use #": "Write new_use with def",
    "def new_use(use, herd): #\n    return use": "Did you mean 'heard'?",
    "def new_use(belief): #\n    return 0": "an input only of trusts",
    "def new_use(*inputs): #\n    return 0": "*args",
    "def new_use(use) #\n    return use": "expected ':'",
    "def new_use(use): #\n    if use:\n        return 1": "can end without returning",
    USE + "return use\ndef new_use(use): #\n    return 0": "defined twice",
    USE + "if heard:\n        goal = 1\n    return goal #": "goal may not have a value",
    USE + "for i in range(3): #\n        use += 1\n    return use": "Rules may use",
    USE + "print(use) #\n    return use": "Rules may use",
    USE + "return use << 2 #": "`use << 2` cannot be compiled",
    USE + "return use ^ 2 #": "written **",
    USE + "return heard & (use > 0) #": "Use `and`",
    USE + "return use * share #": "among the function's arguments",
    USE + "return usee #": "Did you mean 'use'?",
    USE + "return math.exp(use) #": "Add `import math`",
    USE + "return moved(use, 1, 0.1) #": "no `def moved`",
    USE + "min = 3\n    return min(use, 1) #": "cannot be compiled",
    "def new_use(use): #\n    return new_use(use)": "calls itself",
    "import numpy as np\n" + USE + "return np.exp(use) #": "Use math.exp",
    "import numpy as np\n" + USE + "return np.where(heard, 1, use) #": "a if test else b",
    "import random\n" + USE + "return random.random() #": "input chance",
    "import math\n" + USE + "return math.log(use, 2) #": "another base",
    "import math\n" + USE + "return math.tanh(use) #": "Rules may use",
    "from math import * #\n" + USE + "return use": "Name what you import",
    "print(1) #\n" + USE + "return use": "Outside functions",
    "use_rate = 0.1 #\n" + USE + "return use": "does not change the parameter",
    'parameters = {"noise": 0.1} #\n' + USE + "return use": "in use already",
    'parameters = {"floor": "low"} #\n' + USE + "return use": "a plain number",
    FLOOR + USE + "return parameters['floor'] #": "among the function's arguments",
    FLOOR + "floor = 0.2 #\n" + USE + "return floor": "hides the parameter",
    FLOOR + "def new_use(floor=0.2): #\n    return floor": "another default",
    "def measure_x(strength): #\n    return 1": "Did you mean 'strengths'?",
    "def measure_x(**inputs): #\n    return 1": "Name the inputs",
    "def measure_Success(step): #\n    return 1": "in use already",
    "from other import trusts #\n" + USE + "return use": "trusts cannot be imported",
    "from other import f as measure_x #\n" + USE + "return use": "cannot be imported",
    "from other import parameters #\n" + USE + "return use": "cannot be imported",
    "from .math import exp #\n" + USE + "return exp(use)": "no package",
    "from math import sqrt\ndef sqrt(x): #\n    return 0\n" + USE + "return sqrt(use)": "twice",
    "pi = 3\nfrom math import pi #\n" + USE + "return pi": "pi is defined twice",
    "A = 1\nB = (A := 0) #\n" + USE + "return A": "A is defined twice",
    'A = 1\nif __name__ == "__main__":\n    pass\nelse:\n    A = 0 #': "takes no else",
    "A = 1\n" + USE + "return A\ndef measure_x():\n    global A #\n    A = 0": "reassigned",
    "abs = lambda x: 0\n" + USE + "return abs(use) #": "abs is a variable",
    USE + "return use\ndef moved(score, goal, rate): #\n    return 0": "moved is edited",
    "from other import moved #\n" + USE + "return use": "moved is edited",
    "moved = lambda score, goal, rate: 0 #\n" + USE + "return use": "moved is edited",
    "def moved(x): #\n    return x\ndef measure_x(step):\n    return moved(1)": "moved is edited",
    "from other import f as word_wieght #\n" + USE + "return use": "Did you mean 'word_weight'?",
    "word_wieght = lambda use: use #\n" + USE + "return use": "Did you mean 'word_weight'?",
    "def was_right(error, tolerance): #\n    return 1": "now named guess_tolerance",
    "def was_right(error, tolerance=0.1): #\n    return 1": "now named guess_tolerance",
    "def measure_x(tolerance): #\n    return 1": "now named guess_tolerance",
    "def new_use(use, method=1): #\n    return use": "keyword of xarray",
    "def score_leaf(age=1): #\n    return age": "both an input of score_leaf and a parameter",
    "def choose_word(word): #\n    return word\n" + USE + "return choose_word(use)": "calls it",
    "def chose_word(word): #\n    return word": "Did you mean 'choose_word'?",
    "score_leaf = lambda value: value #\n" + USE + "return use": "Write score_leaf with def",
    "from other import score_split #\n" + USE + "return use": "cannot be imported",
    "def trusts(word): #\n    return word": "word is an input only of word_weight",
    "def measure_drop(step): #\n    return 1": "keyword of xarray",
}
# One text for all cases, because each text has to be linked. `fault` selects the case.
RUNTIME_MISTAKES = """import numpy as np
parameters = {"fault": 0}

def new_use(use, heard, fault):
    if fault == 1:
        return use / use
    return 1 / (1 - use) if fault == 2 else 0.9 * use + 0.1 * heard

def measure_own(strengths, fault):
    if fault == 3:
        return strengths.mean(axis=7)
    if fault == 4:
        return strengths.mean(axis=(1, 2))
    if fault == 5:
        strengths[0] = 1
    if fault == 6:
        return np.arange(len(strengths))
    return 1 / strengths[:, 0, 0, 0] if fault == 7 else np.full(len(strengths), np.nan)
"""


@pytest.mark.parametrize(("text", "hint"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_static_error_is_reported_with_its_line(text, hint, cli):
    Path("mine.py").write_text(text)
    line_number, line = next((n, x) for n, x in enumerate(text.split("\n"), 1) if x.endswith("#"))
    location, quoted, message = cli("sweep lexicon-1998 --rules mine.py", status=1).splitlines()
    assert (location, quoted.strip()) == (f"Error: mine.py, line {line_number}:", line.strip())
    assert hint in message
    assert not list(Path().glob("*.h5"))


@pytest.mark.parametrize("terms", [900, 30_000])
def test_overlong_expression_is_rejected(terms):
    Path("mine.py").write_text(USE + "return " + " + ".join(["use"] * terms))
    with pytest.raises(FastlexError, match=r"too (long|deeply)"):
        load_rules("mine.py")


@pytest.mark.parametrize(
    ("fault", "line", "hint"),
    [
        (1, 4, "new_use .* returned NaN or infinity .* seed 5, fault=1"),
        (2, 4, "new_use .* returned NaN or infinity .* seed 5, fault=2"),
        (3, 11, "AxisError"),
        (4, 9, r"one number per run, so the shape \(3,\), not \(3, 16\)"),
        (5, 15, "read-only"),
        (6, 9, "another value alone"),
        (7, 9, "returned infinity"),
    ],
)
def test_runtime_error_is_reported_with_its_line(fault, line, hint):
    Path("mine.py").write_text(RUNTIME_MISTAKES)
    with pytest.raises(FastlexError, match=f"mine.py, line {line}:\n.*\n.*{hint}"):
        run_short_sweep(rules="mine.py", vary={"fault": [0, fault]}, seeds="5:8", threads=1)


def test_nan_is_no_mistake_in_a_branch_not_taken_or_in_a_measure():
    Path("mine.py").write_text(RUNTIME_MISTAKES)
    run = fastlex.Simulation("concepts-1999", rules="mine.py", steps=2500).advance()
    assert run.strengths().any()
    assert run.measures()["own"].isna().all()


TABLE, ROUNDED = np.ones(3), functools.partial(round, ndigits=2)


def index_table(step):
    return TABLE[0] * step


def round_step(step):
    return ROUNDED(step)


def word_weight(strength):
    return strength @ 2


@pytest.mark.parametrize(
    ("rules", "hint"),
    [
        ({"new_use": lambda use: use}, "written with def"),
        ({"measure_x": index_table}, "use TABLE, a ndarray"),
        ({"measure_x": round_step}, "use ROUNDED, a partial"),
        (word_weight, "In word_weight:\n    return strength @ 2\n"),
        ([3], "a path or functions"),
        (sys, "no source text"),
        ("missing.py", "Cannot read missing.py"),
    ],
)
def test_invalid_function_is_rejected(rules, hint):
    with pytest.raises(FastlexError, match=hint):
        fastlex.Simulation("lexicon-1998", rules=rules)


def test_immediate_rule_failure_leaves_no_result_file(cli):
    Path("mine.py").write_text("def new_use(use):\n    return use / use\n")
    assert "NaN" in cli("sweep lexicon-1998 --rules mine.py --seeds 2 -o a.h5", status=1)
    assert not Path("a.h5").exists()
