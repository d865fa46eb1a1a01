"""Running rules and worlds in CPython, on floats that round to 32 bits at each operation."""

import ast
import builtins
import inspect
import math
import operator
from functools import reduce
from types import SimpleNamespace

import numpy as np

RULE_NAMES = ("word_weight", "choose_word", "trusts", "score_leaf", "was_right")
RULE_NAMES += ("new_use", "new_score", "score_split")


class Float32(float):
    def __new__(cls, value):
        return super().__new__(cls, np.float32(value))


def _compute_power(base, exponent):
    if exponent in range(1, 101):
        return reduce(operator.mul, [Float32(base)] * int(exponent))
    return math.pow(base, exponent)


def _wrap_float32(function, swapped=False):
    def method(*numbers):
        return Float32(function(*(float(Float32(n)) for n in numbers[:: -1 if swapped else 1])))

    return method


def _wrap_comparison(compare):
    return lambda a, b: compare(float(a), b if isinstance(b, int) else float(Float32(b)))


for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    function = _compute_power if name == "pow" else getattr(operator, name)
    setattr(Float32, f"__{name}__", _wrap_float32(function))
    setattr(Float32, f"__r{name}__", _wrap_float32(function, swapped=True))
for name in ("neg", "pos", "abs"):
    setattr(Float32, f"__{name}__", _wrap_float32(getattr(operator, name)))
for name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Float32, f"__{name}__", _wrap_comparison(getattr(operator, name)))

_ELEMENTARY = {name: _wrap_float32(getattr(math, name)) for name in ("exp", "log", "sqrt")}
_CONSTANTS = {name: Float32(getattr(math, name)) for name in ("e", "pi", "inf", "nan")}
_MATH = SimpleNamespace(**vars(math) | _ELEMENTARY | _CONSTANTS)


def _import_module(name, *arguments):
    return _MATH if name == "math" else __import__(name, *arguments)


FLOAT32_NAMES = {"float": Float32, "__builtins__": vars(builtins) | {"__import__": _import_module}}


class Float32Transformer(ast.NodeTransformer):
    """Makes every float of a world file a Float32. The result runs with FLOAT32_NAMES."""

    def _convert(self, node):
        return ast.Call(ast.Name("float", ast.Load()), [node])

    def visit_Constant(self, node):
        return self._convert(node) if isinstance(node.value, float) else node

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.Div):
            operand = "right" if isinstance(node, ast.BinOp) else "value"
            setattr(node, operand, self._convert(getattr(node, operand)))
        return node

    visit_AugAssign = visit_BinOp


def to_python(value):
    return Float32(value) if isinstance(value, np.float32) else value


def load_rule_functions(text):
    """Each takes all inputs and parameters as keywords, and uses those that it names."""

    def wrap_rule(function):
        argument_names = list(inspect.signature(function).parameters)

        def call_rule(**inputs):
            values = (inputs[name] for name in argument_names)
            plain = (bool(v) if isinstance(v, bool | np.bool_) else Float32(v) for v in values)
            return function(*plain)

        call_rule.argument_names = argument_names
        return call_rule

    names = {}
    exec(text, names)
    names |= _ELEMENTARY | {"math": _MATH}
    return {name: wrap_rule(names[name]) for name in RULE_NAMES if name in names}
