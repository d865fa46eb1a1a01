"""Random world files for property tests.

A generated world never fails a run-time check: divisors are non-zero, and each operation keeps its
result within about 1,000 in size.
"""

import random
import re
from itertools import product
from textwrap import indent

PARAMETER_CHOICES = {
    "size": [1, 2, 3],  # of the sensor s0, in some worlds
    "enabled": [False, True],  # false disables the last of over 3 sensors
    "offset": [-900, -3, 0, 7],
    "gain": [-2.5, 0.0, 0.1, 30.0],
    "flag": [False, True],
}
# Number of values of each sensor and each action. Several fill all 32 or 8 bits.
SENSOR_SIZES = [
    [256, 7, 3, 15, 3, 7, 2],
    [32],
    [3, 4, 200, 1],
    [3, 256, 256, 255],
    [2, 3, 3, 3, 3, 3, 3],
    [2, 9],
]
ACTION_SIZES = [[3, 8, 5], [256], [2, 1, 3], [16, 11], [2]]
PREAMBLE = """\
import math
from math import floor, pi, sqrt as root

parameters = {"size": 3, "enabled": True, "offset": 7, "gain": 0.1, "flag": True}
THIRD, TABLE = 1 / 3, [[4, -9, 0], [1, 250, -2]]
WEIGHTS = (0.1, -2.5, THIRD, 1e-3)


class World:
    wi: int = -4
    wf: float = 1
    wb: bool = True


class Agent:
    ai: int = TABLE[1][-1]
    af: float = -THIRD
    ab: bool = False
    cue: int = 0


def clip(value, low=-1000.0, *, high=1000.0):
    return max(low, min(value, high))


def divide(a, b):
    if b == 0:
        return 0, a
    return a // b, a % b
"""
# In a template, I, F and B stand for an integer, float and boolean subexpression.
TEMPLATES = {
    "I": [
        *("(I + I) // 2", "(I - B) % -701", "I * I % 997", "-I", "+B", "abs(I)", "I ** 3 % 811"),
        *("I // (I or 3)", "I % (I or -5)", "divide(I, I)[B]", "min(I, I, B)", "max((I, I))"),
        *("int(F)", "round(F)", "round(I / 2)", "floor(F)", "math.ceil(F)", "(I if B else I)"),
        *("(I and I)", "(B or I)", "TABLE[B][I % 6 - 3]", "(I, I, B)[I % 3]", "len(WEIGHTS)"),
        *("random.randrange(abs(I) + 1)", "random.randrange(-30000, 35536) % 900"),
        *("random.randint(-3, abs(I))", "random.choice([I, 5, I])", "roll(world, random, I)"),
        "random.binomialvariate(1, clip(F, 0.0, high=1.0))",
    ],
    "F": [
        *("clip(F + F)", "clip(I - F)", "clip(F * F)", "clip(F * B)", "-F", "abs(F)", "float(I)"),
        *("I / (I or 7)", "F / (1 + abs(F))", "F // (1 + abs(F))", "F % -(0.25 + abs(F))"),
        *("I % 2.5", "clip(F ** 2)", "clip(F ** 3)", "abs(F) ** 0.7", "(1 + abs(F)) ** -2"),
        *("1.5 ** (I % 9 - 4)", "math.exp(-abs(F))", "math.log(0.01 + abs(F))", "root(abs(I))"),
        *("min(F, F)", "float(max(F, I))", "(F if B else F)", "float(I if B else F)", "(F or F)"),
        *("WEIGHTS[I % 4]", "random.random()", "random.uniform(F, I)", "random.choice(WEIGHTS)"),
    ],
    "B": [
        *("I < I", "I == I", "F >= F", "F != I", "I <= F < F", "I > I >= I", "B == B", "B < B"),
        *("not B", "not F", "bool(I)", "B and B", "B or B or B", "B if I else B", "I % 2 == 0"),
        *("I in TABLE[0]", "I % 4 not in (1, I, F)", "math.isnan(F if B else math.nan)"),
        *("random.random() < 0.5", "(I % 3 + 16777215) > F * 0 + 16777216.0"),
    ],
}
CONSTANTS = {
    "I": ["0", "1", "-2", "17", "offset", "size", "words"],
    "F": ["0.0", "0.3", "-7.5", "pi", "math.e", "THIRD", "gain", "use_rate"],
    "B": ["True", "flag", "enabled"],
}
PARAMETER_ARGUMENTS = "offset, size, words, gain, use_rate, flag, enabled"


class _FunctionGenerator:
    """`inputs` maps each type to expressions that the function may read."""

    def __init__(self, rng, inputs, excluded_pattern="^$"):
        self.rng, self.inputs, self.draw_budget = rng, inputs, 15
        self.excluded_pattern = excluded_pattern

    def generate_expression(self, value_type, depth=2):
        if depth == 0:
            return self.rng.choice(self.inputs[value_type] * 3 + CONSTANTS[value_type])
        template = self.rng.choice(TEMPLATES[value_type])
        self.draw_budget -= "random" in template
        if re.search(self.excluded_pattern, template) or (
            "random" in template and self.draw_budget < 0
        ):
            return self.generate_expression(value_type, depth)
        return f"({self.fill_template(template, depth - 1)})"

    def fill_template(self, template, depth=2):
        def replace(match):
            return self.generate_expression(match[0], self.rng.choice([depth, depth, 0]))

        # A negative constant needs parentheses before **.
        return re.sub(r"\b[IFB]\b", lambda match: f"({replace(match)})", template)

    def generate_block(self, statements, result, depth=2):
        lines = []
        for _ in range(2 + (depth == 2)):
            if depth and self.rng.random() < 0.4:
                body, alternative = (
                    self.generate_block(statements, result, depth - 1) for _ in range(2)
                )
                if self.rng.random() < 0.4:
                    body += "\n" + self.fill_template(result)
                lines += [self.fill_template("if B:"), indent(body, "    ")]
                lines += ["else:", indent(alternative, "    ")] * self.rng.randrange(2)
            else:
                lines.append(self.fill_template(self.rng.choice(statements)))
        return "\n".join(lines)

    def generate_function(self, signature, result, statements=(), depth=2):
        lines = [self.fill_template("i, f, b = I, F, B")]
        self.inputs = {key: [*names, key.lower()] for key, names in self.inputs.items()}
        statements = [
            "i = I",
            "f = F",
            "b = B",
            "i //= 2 + B",
            "f *= 0.5",
            *statements,
            *statements,
        ]
        lines += [self.generate_block(statements, result, depth), self.fill_template(result)]
        body = indent("\n".join(lines), "    ")
        return f"def {signature}, {PARAMETER_ARGUMENTS}):\n{body}\n"


def _list_assignments(owner):
    i, f, b = (f"{owner}.{owner[0]}{suffix}" for suffix in "ifb")
    return [
        *(f"{i} = I", f"{f} = F", f"{b} = B", f"{f} = I", f"{i}, i = i, {i}", f"{f} /= 1 + B"),
        *(f"{i} %= 1 + abs(I)", f"i = {i} = mutate_{owner}({owner}, I) + {i} % 2"),
        *(f"{i} -= {i} - mutate_{owner}({owner}, I)", f"b = B and mutate_{owner}({owner}, I) > 0"),
    ]


def _generate_helpers(owner):
    i, b = f"{owner}.{owner[0]}i", f"{owner}.{owner[0]}b"
    return (
        f"def mutate_{owner}({owner}, value):\n    if {b} and value > {i}:\n        return value\n"
        f"    {b} = not {b}\n    {i} = ({i} + value) % 53\n    return -value\n"
    )


def _generate_spaces(rng, sensor_sizes, action_sizes, ring):
    sensors = {f"s{index}": size for index, size in enumerate(sensor_sizes)}
    relevant = list(sensors)[1:3] or ["s0"]
    candidates = list(product(*(range(min(sensors[name], 32)) for name in relevant)))
    chosen = rng.sample(candidates, min(rng.choice([2, 3, 9, 32]), len(candidates)))
    meanings = {f"m{i}": dict(zip(relevant, v, strict=True)) for i, v in enumerate(chosen)}
    sizes = {name: str(size) for name, size in sensors.items()}
    if len(sensors) > 3:
        sizes[f"s{len(sensors) - 1}"] += " * enabled"
    if len(sensors) > 1 and sensor_sizes[0] == 3:
        sizes["s0"] = "size"
    levels = rng.sample([-40, -1, -0.3, 0, 0.1, 0.5, 1, 2.7, 9], rng.choice([2, 3, 5, 8]))
    actions = {f"a{index}": size for index, size in enumerate(action_sizes)}
    sensor_table = ", ".join(f"{name!r}: {size}" for name, size in sizes.items())
    text = (
        f"def get_spaces(size, enabled):\n    return {{'sensors': {{{sensor_table}}}, "
        f"'actions': {actions}, 'rewards': {levels}, 'meanings': {meanings}, 'ring': {ring}}}\n"
    )
    return text, [size.partition(" ")[0] for size in sizes.values()], levels, len(meanings)


def generate_world(seed):
    """Return the text of a world file. Consecutive seeds cycle through the sizes of the spaces."""
    rng = random.Random(seed)
    sensor_sizes = SENSOR_SIZES[seed % len(SENSOR_SIZES)]
    action_sizes = ACTION_SIZES[seed % len(ACTION_SIZES)]
    ring, position = [(3, "I % 3"), (2.5, "abs(F) % 2.5"), (40, "I % 40")][seed // 2 % 3]
    spaces, sizes, levels, meaning_count = _generate_spaces(rng, sensor_sizes, action_sizes, ring)
    actions = [f"a{index}" for index in range(len(action_sizes))]

    def generate(name, inputs, result, statements=(), depth=2):
        readable = {"I": [], "F": [], "B": []}
        for owner in (owner for owner in ("world", "agent") if owner in inputs):
            for key, names in readable.items():
                names.append(f"{owner}.{owner[0]}{key.lower()}")
        readable["I"] += ["step % 13"] * ("step" in inputs)
        readable["I"] += [n for n in inputs if n in (*actions, "guessed_meaning")]
        readable["F"] += [n for n in inputs if n == "reward"]
        readable["B"] += [n for n in inputs if n in ("spoke", "trusted")]
        generator = _FunctionGenerator(rng, readable, "^$" if "random" in inputs else "random")
        signature = f"{name}({', '.join(inputs)}"
        return generator.generate_function(signature, result, statements, depth)

    # The reward depends on the actions and on the last sensor, `agent.cue`, so that trees grow.
    sensors = ", ".join(f"(I + random.randrange(256) * B) % {size}" for size in sizes[:-1])
    sensors = f"return {sensors}{', ' * bool(sensors)}agent.cue % {sizes[-1]}"
    reward = (
        f"return {levels}[(agent.cue > 0) * ({' + '.join(actions)}) % {len(levels)}] + F * B / 9"
    )
    inputs, action_inputs = ["world", "agent", "random"], ["step", *actions, "spoke"]
    count_inputs = [*inputs, *action_inputs, "reward", "trusted", "guessed_meaning"]
    assignments = _list_assignments("agent")
    cue = f"    agent.cue = random.randrange({sizes[-1]}) * random.randrange(2)\n"
    functions = [
        PREAMBLE,
        "def roll(world, random, value):\n    if world.wb:\n        return random.randrange(6)\n"
        "    return value // random.randint(1, 3)\n",
        *map(_generate_helpers, ("world", "agent")),
        spaces,
        generate("update_world", ["world", "random", "step"], "return", _list_assignments("world")),
        generate("init_agent", inputs, "return", assignments, depth=1),
        generate("read_sensors", [*inputs, "step"], sensors, assignments, 1).replace(
            "):\n", f"):\n{cue}", 1
        ),
        generate("apply_action", [*inputs, *action_inputs], reward, assignments),
        generate("get_meaning", ["world"], f"return I % {meaning_count}", depth=0),
        generate("get_position", ["agent"], f"return {position}", depth=0),
        generate("count_first", count_inputs, "return B", depth=1),
        generate(
            "count_second", count_inputs, "return B and guessed_meaning != I % 3 - 1", depth=0
        ),
        "def count_unknown(guessed_meaning):\n    return guessed_meaning == -1\n" * (seed % 2),
    ]
    text = "\n\n".join(functions)
    for name in re.findall(r"def (roll|divide|mutate_\w+)", text):  # an unused helper is refused
        if text.count(f"{name}(") == 1:
            text = re.sub(rf"def {name}\(.*\n(    .*\n)+", "", text)
    return text
