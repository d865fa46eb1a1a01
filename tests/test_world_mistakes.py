"""A world file that cannot be compiled to what it means in CPython is refused with its line."""

import re
from pathlib import Path

import pytest

from fastlex import FastlexError
from fastlex.model.worlds import load_world

VALID_TEXT = """\
import math
parameters = {"size": 4}
TABLE = [0, 1]
class World:
    value: int = 0
    flag: bool = False
class Agent:
    energy: float = 1.0
def get_spaces(size):
    meanings = {"a": {"s": 0}, "b": {"s": 1}}
    return {"sensors": {"s": size}, "actions": {"a": 2}, "rewards": [0, 1], "meanings": meanings}
def update_world(world, random, step):
    world.value = TABLE[step % 2]
def read_sensors(world, agent):
    return world.value
def apply_action(world, agent, a):
    return 0.5
def get_meaning(world):
    return 0
"""
# The line that an error must name ends with this.
MARK = "  # here"

# Bodies of `update_world`, each with a part of its error message
STATEMENT_MISTAKES = {
    "for i in TABLE: pass": "This statement cannot be compiled",
    "world.value == 1": "This statement cannot be compiled",
    "world.valeu = 1": "class World has no field valeu. Did you mean",
    "world.value = step / 2": "world.value must be an integer",
    "world.value = 1 if step else 0.5": "world.value must be an integer",
    "world.flag = step": "world.flag is a bool",
    "world.flag = step and True": "world.flag is a bool",
    "world.value = TABLE": "A number is needed here, not a tuple",
    "world.value = world": "A number is needed here, not world",
    "world.value = 2**step": "needs a constant exponent",
    "world.value = 2**-1": "needs a constant exponent",
    "world.value = 2**31": "does not fit in 32 bits",
    "x = 1e39": "does not fit in a 32-bit float",
    "x = 1e-50": "does not fit in a 32-bit float",
    "x = step & 1": "cannot be compiled",
    "x = step is 1": "cannot be compiled",
    "x = 'text'": "cannot be compiled",
    "x = (y := 1)": "cannot be compiled",
    "x = round(0.55, 1)": "cannot be compiled",
    "x = math.sin(1)": "cannot be compiled",
    "x = TABLE + TABLE": "A number is needed",
    "x = TABLE == TABLE": "A number is needed",
    "x = TABLE[0.0]": "An index must be an integer",
    "x = TABLE[:1]": "cannot be compiled",
    "x = step[0]": "A tuple or list",
    "x = TABLE if step else 0": "All branches must give",
    "x, y = 1, 2, 3": "cannot be assigned",
    "TABLE[0] = 1": "cannot be assigned",
    "TABLE.append(1)": "cannot be compiled",
    "TABLE = TABLE": "TABLE may not have a value here",
    "x = size": "size is not defined",
    "x = parameters['size']": "among the function's arguments",
    "x = agent.energy": "agent has to be among the function's arguments",
    "World.value = 1": "World is not defined",
    "abs = abs(step)": "abs is a variable",
    "x = random.gauss(0, 1)": "random has the methods",
    "x = random.randrange(0, 9, 2)": "random has the methods",
    "x = random.binomialvariate(2, 0.5)": "random has the methods",
    "x = random.randrange(2.0)": "A bound must be an integer",
    "x = read_sensors(world)": "read_sensors takes world, agent",
}
DOUBLING_HELPERS = "def f0(x): return x + x\n" + "".join(
    f"def f{i + 1}(x): return f{i}(x) + f{i}(x)\n" for i in range(40)
)
SPACES_LINE = "def get_spaces(size):"
# (text to replace, its replacement, a part of the error message)
FILE_MISTAKES = [
    ("return 0.5", f"world.value = 1{MARK}\n    return 0", "Only update_world may assign"),
    ("return 0.5", f"if a: x = 1\n    return x{MARK}", "x may not have a value"),
    ("return 0.5", f"return 1, 2{MARK}", "A number is needed"),
    ("a):\n    return 0.5", f"a):{MARK}\n    if a: return 1", "can end without returning"),
    ("a):\n    return 0.5", f"a):{MARK}\n    pass", "must return a reward"),
    ("a):\n    return 0.5", f"a):{MARK}\n    return apply_action(world, agent, a)", "calls itself"),
    ("agent, a):", f"agent, b):{MARK}", "b is neither an input nor a parameter"),
    ("agent, a):", f"agent, a=1):{MARK}", "take no defaults"),
    ("agent, a):", f"agent, *a):{MARK}", "no decorators, *args"),
    ("return world.value", f"return agent.energy{MARK}", "The sensor s must be an integer"),
    ("agent):\n    return world.value", f"agent):{MARK}\n    return 1, 2", "must return 1 values"),
    ("step):\n    world.value =", f"step):{MARK}\n    return", "and return nothing"),
    ("step):\n", f"step):{MARK}\n" + "    random.random()\n" * 65, "The limit is 64 calls"),
    ("return 0\n", f"return random.randrange(2){MARK}\nimport random\n", "random has to be among"),
    ("return 0\n", f"return 0.0{MARK}\n", "The meaning must be an integer"),
    ("return 0\n", f"return f(1){MARK}\ndef f(*, x): return x\n", "f takes (*, x)"),
    ("return 0\n", f"return f(x=1){MARK}\ndef f(x, /): return x\n", "f takes (x, /)"),
    ("return 0\n", f"return 0\ndef count_x(a):{MARK}\n    return a\n", "must return True or False"),
    (
        "return 0\n",
        f"return 0\ndef count_x(agent):\n    agent.energy = 0{MARK}\n",
        "Only init_agent",
    ),
    ("return 0\n", f"return 0\ndef init_agents():{MARK}\n    pass\n", "Did you mean"),
    ("return 0\n", f"return 0\nTABLE = [1]{MARK}\n", "TABLE is defined twice"),
    ("return 0\n", f"return 0\nTABLE += [1]{MARK}\n", "Outside functions"),
    ("return 0\n", f"return 0\nsize = 3{MARK}\n", "does not change the parameter size"),
    ("TABLE = [0, 1]", f"TABLE = [0, 1]{MARK}\nLAST = TABLE.pop()", "TABLE changes when"),
    ("TABLE = [0, 1]", f"TABLE = [0, 1]\nX = 1 // 0{MARK}", "ZeroDivisionError"),
    ("energy: float = 1.0", f"energy = 1.0{MARK}", "holds only fields"),
    ("energy: float = 1.0", f"energy: int = 1.0{MARK}", "energy must be an integer"),
    ("flag: bool = False", f"value: int = 1{MARK}", "value is defined twice"),
    ("class Agent:", f"class Agent(World):{MARK}", "takes no bases"),
    (SPACES_LINE, f"def get_spaces(size, agents):{MARK}", "agents is not in the world's"),
    (
        SPACES_LINE,
        f"{SPACES_LINE}\n    global TABLE{MARK}\n    TABLE = [1]",
        "cannot be reassigned",
    ),
    (SPACES_LINE, f"{SPACES_LINE}{MARK}\n    size = 257", "from 0 to 256, not 257"),
    (SPACES_LINE, f"{SPACES_LINE}{MARK}\n    size = 1", "s in the meaning 'b' must be"),
]


def assert_refused(text, expected, line_pattern=MARK):
    Path("mine.py").write_text(text)
    with pytest.raises(FastlexError, match=re.escape(expected)) as error:
        load_world("mine.py")
    number = int(re.match(r"mine\.py, line (\d+):", str(error.value))[1])
    assert re.search(line_pattern, text.split("\n")[number - 1]), error.value


def test_the_unchanged_text_is_accepted():
    Path("mine.py").write_text(VALID_TEXT)
    assert load_world("mine.py").default_spec.sensors == {"s": 4}


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize(("statement", "expected"), STATEMENT_MISTAKES.items())
def test_a_statement_is_refused_with_its_line(statement, expected):
    assert_refused(VALID_TEXT.replace("world.value = TABLE[step % 2]", statement + MARK), expected)


@pytest.mark.parametrize(("old", "new", "expected"), FILE_MISTAKES, ids=range(len(FILE_MISTAKES)))
def test_a_definition_is_refused_with_its_line(old, new, expected):
    assert VALID_TEXT.count(old) == 1
    assert_refused(VALID_TEXT.replace(old, new), expected)


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("TABLE[0] = size", "TABLE"),
        ("alias = TABLE; alias.reverse()", "TABLE"),
        ("World.value = size", "World"),
    ],
)
def test_get_spaces_may_not_mutate_what_compiled_code_reads(statement, name):
    text = VALID_TEXT.replace(SPACES_LINE, f"{SPACES_LINE}\n    {statement}")
    assert_refused(text, f"{name} changes when", f"^(class )?{name}")


def test_a_missing_class_is_named():
    text = VALID_TEXT.replace("class Agent:\n    energy: float = 1.0\n", "")
    assert_refused(text.replace("0.5", "agent.energy" + MARK), "class Agent has no field energy")


@pytest.mark.parametrize(
    ("result", "definitions"),
    [
        ("f40(a)", DOUBLING_HELPERS),
        ("C40", "C0 = 0.0\n" + "".join(f"C{i + 1} = C{i} + C{i}\n" for i in range(40))),
        (
            "f(a)",
            "def f(x):\n y = -x\n"
            + " x, y = (x, x), (y, y)\n" * 40
            + " return x if 0 < y"
            + "[0]" * 40
            + " else y\n",
        ),
    ],
    ids=["helpers", "constants", "tuples"],
)
def test_exponential_growth_is_refused(result, definitions):
    assert_refused(VALID_TEXT.replace("0.5", result) + definitions, "The limit is 20,000", ".")


def test_a_count_with_shared_subexpressions_translates_in_linear_time():
    body = "    x = x if a else not x\n" * 200
    counter = f"def count_x(a, guessed_meaning):\n    x = guessed_meaning > 0\n{body}    return x\n"
    Path("mine.py").write_text(VALID_TEXT + counter)
    assert load_world("mine.py").program.counter_names == ["x"]
