"""The text that is stored for `rules=function` or `rules=module` is the code that Python loaded."""

import functools
import importlib.util
import math
import sys
from pathlib import Path

import pytest

from fastlex import FastlexError
from fastlex.model.rules import load_rules

MODULE_TEXT = """import math
FACTOR = 1 / 2

def new_use(use, rate=0.25):
    return math.sqrt(use) * FACTOR + rate

def trusts(belief, chance):
    return belief > chance
"""


@pytest.fixture
def import_text(monkeypatch):
    def import_module(text):
        Path("user_rules.py").write_text(text)
        spec = importlib.util.spec_from_file_location("user_rules", Path("user_rules.py").resolve())
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "user_rules", module)
        spec.loader.exec_module(module)
        return module

    return import_module


def negate(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return -function(*args, **kwargs)

    return wrapper


def test_a_wrapper_is_refused_instead_of_dropped():
    def new_use(use):
        return use

    with pytest.raises(FastlexError, match="new_use is wrapped by negate"):
        load_rules(negate(new_use))


def test_a_wrapper_of_a_library_function_is_refused_instead_of_dropped():
    sqrt = negate(math.sqrt)

    def measure_root(step):
        return sqrt(step)

    with pytest.raises(FastlexError, match="not what importing sqrt from math gives"):
        load_rules(measure_root)


def test_a_decorator_is_applied_once():
    def double(function):
        def wrapper(step):
            return 2 * function(step)

        return wrapper

    @double
    def measure_time(step):
        return step

    namespace = {}
    exec(load_rules({"measure_time": measure_time}).text, namespace)
    assert namespace["measure_time"](5) == 10


@pytest.mark.parametrize(
    "edited_text",
    [
        MODULE_TEXT.replace("belief > chance", "belief <= chance"),
        MODULE_TEXT.replace("def trusts", "def other(x):\n    return x\ndef was_right"),
        MODULE_TEXT.partition("def trusts")[0],
    ],
    ids=["body", "another function at that line", "deleted"],
)
def test_a_function_whose_file_was_edited_is_refused(import_text, edited_text):
    module = import_text(MODULE_TEXT)
    Path("user_rules.py").write_text(edited_text)
    for rules in (module.trusts, module):
        with pytest.raises(FastlexError, match="differs from the loaded"):
            load_rules(rules)


@pytest.mark.parametrize(
    ("old", "new", "name"), [("1 / 2", "1 / 40", "FACTOR"), ("0.25", "0.5", "new_use")]
)
def test_a_module_whose_values_were_edited_is_refused(import_text, old, new, name):
    module = import_text(MODULE_TEXT)
    assert load_rules(module).text == MODULE_TEXT
    Path("user_rules.py").write_text(MODULE_TEXT.replace(old, new))
    with pytest.raises(FastlexError, match=f"differs from the loaded module in {name}"):
        load_rules(module)


@pytest.mark.parametrize(
    "expression",
    [
        "np.array([1.0])",
        "Path('1.txt')",
        "functools.partial(new_use, rate=1)",
        "functools.cache(lambda: 1)",
        "(lambda factor: lambda: factor)(1)",
        "{'weights': [np.full(5000, 1.0)]}",
    ],
)
def test_module_objects_are_compared_by_value(import_text, expression):
    text = f"import functools\nimport numpy as np\nfrom pathlib import Path\n{MODULE_TEXT}VALUE = "
    module = import_text(text + expression)
    assert load_rules(module).text.rstrip() == text + expression
    Path("user_rules.py").write_text(text + expression.replace("1", "77"))
    with pytest.raises(FastlexError, match="differs from the loaded module in VALUE"):
        load_rules(module)


def test_unpicklable_module_object_is_accepted_only_if_identical(import_text):
    assert load_rules(import_text(f"from sys import stdin\n{MODULE_TEXT}"))
    with pytest.raises(FastlexError, match="in LOCK, or that cannot be compared"):
        load_rules(import_text(f"import threading\nLOCK = threading.Lock()\n{MODULE_TEXT}"))


def test_a_function_is_found_after_its_lines_have_moved(import_text):
    module = import_text(MODULE_TEXT)
    expected = load_rules(module.trusts)
    Path("user_rules.py").write_text("# comment\n" * 3 + MODULE_TEXT)
    assert load_rules(module.trusts) == expected


def test_an_indented_function_may_have_a_comment_at_the_left_margin(import_text):
    module = import_text("if True:\n    def trusts(belief):\n# comment\n        return belief\n")
    assert load_rules(module.trusts).text == "def trusts(belief):\n    return belief\n"


def test_functions_from_plain_and_timed_ipython_cells(spawn):
    script = f"""
from IPython import InteractiveShell
from traitlets.config import Config
from fastlex.model.rules import load_rules

shell = InteractiveShell.instance(config=Config(HistoryManager={{"enabled": False}}))
def run_cell(cell):
    shell.run_cell(cell, store_history=True).raise_error()
    return shell.user_ns["new_use"]

text = {MODULE_TEXT!r}
plain, timed = run_cell(text), run_cell("%%time\\n" + text)
redefined = run_cell("%%time\\n" + text.replace("sqrt", "exp"))
assert load_rules(plain) == load_rules(timed)
assert "sqrt" in load_rules(timed).text and "exp" in load_rules(redefined).text
"""
    process = spawn("-c", script)
    assert process.wait() == 0, process.stdout.read()
