"""Branch-free expression graphs. Constants are Python numbers, and are folded as Python does."""

import math
import operator
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from fastlex.kernels.frontend.interface import BOOL_TYPE, FLOAT_TYPE, INT_TYPE

INT_LIMIT = 2**31
MAX_EXACT_INTEGER = 2**24  # in a float32


@dataclass(frozen=True, eq=False)
class Node:
    """An operation. The operands are expressions or, for a load such as "variable", names."""

    operation: str
    value_type: str
    operands: tuple[Any, ...]


Expression = Node | float


def _compute_exact_power(base: float, exponent: float) -> float:
    if exponent not in range(-100, 101):
        raise ValueError("only an integer power is the same on every machine")
    return float(Fraction(base) ** int(exponent))


# exp, log and other powers are never folded, because their last bit depends on the C library.
CONSTANT_EVALUATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "negative": operator.neg,
    "abs": abs,
    "sqrt": math.sqrt,
    "power": _compute_exact_power,
}
COMPARISONS: dict[str, Callable[..., Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def make_variable(name: str, value_type: str) -> Node:
    """Return the input or parameter of that name."""
    return Node("variable", value_type, (name,))


def get_value_type(value: Expression) -> str:
    if isinstance(value, Node):
        return value.value_type
    if isinstance(value, bool):
        return BOOL_TYPE
    return INT_TYPE if isinstance(value, int) and -INT_LIMIT <= value < INT_LIMIT else FLOAT_TYPE


def to_float(value: Expression) -> Expression:
    if not isinstance(value, Node):
        return float(value)
    if value.operation == "select" and value.value_type == INT_TYPE:
        condition, *branches = value.operands
        if _are_constant(*branches):
            return make_select(condition, *map(float, branches))
    if value.value_type == INT_TYPE:
        return Node("to_float", FLOAT_TYPE, (value,))
    return value if value.value_type == FLOAT_TYPE else make_select(value, 1.0, 0.0)


def to_int(value: Expression) -> Expression:
    """`value` is an integer or a boolean."""
    return make_select(value, 1, 0) if get_value_type(value) == BOOL_TYPE else value


def to_bool(value: Expression) -> Expression:
    return value if get_value_type(value) == BOOL_TYPE else make_comparison("!=", value, 0)


def _are_constant(*values: Expression) -> bool:
    return not any(isinstance(value, Node) for value in values)


def _unify_types(first: Expression, second: Expression) -> tuple[Expression, Expression]:
    types = {get_value_type(first), get_value_type(second)}
    convert = to_float if FLOAT_TYPE in types else to_int
    return convert(first), convert(second)


def make_arithmetic(operation: str, *operands: Expression) -> Expression:
    """Return a floating-point operation."""
    floats = tuple(map(to_float, operands))
    if operation in CONSTANT_EVALUATORS and _are_constant(*floats):
        try:
            return CONSTANT_EVALUATORS[operation](*floats)
        except ArithmeticError, ValueError:
            pass  # left to run time, where inf or NaN matters only if its branch is taken
    return Node(operation, FLOAT_TYPE, floats)


def make_comparison(symbol: str, left: Expression, right: Expression) -> Expression:
    if _are_constant(left, right):
        return COMPARISONS[symbol](left, right)
    if symbol in ("==", "!=") and get_value_type(left) == get_value_type(right) == BOOL_TYPE:
        return Node(symbol, BOOL_TYPE, (left, right))
    return Node(symbol, BOOL_TYPE, _unify_types(left, right))


def make_select(condition: Expression, if_true: Expression, if_false: Expression) -> Expression:
    condition = to_bool(condition)
    if not isinstance(condition, Node):
        return if_true if condition else if_false
    if if_true is if_false:
        return if_true
    if not get_value_type(if_true) == get_value_type(if_false) == BOOL_TYPE:
        if_true, if_false = _unify_types(if_true, if_false)
    return Node("select", get_value_type(if_true), (condition, if_true, if_false))


def make_division(operation: str, left: Expression, right: Expression) -> Expression:
    """Return the operation "//" or "%" on floats, or NaN if the quotient is no exact integer."""
    if not isinstance(result := make_arithmetic(operation, left, right), Node):
        return result
    quotient = make_arithmetic("abs", make_arithmetic("/", left, right))
    is_exact = make_comparison("<", quotient, MAX_EXACT_INTEGER)
    is_finite = make_comparison("<", make_arithmetic("abs", right), math.inf)
    return make_select(make_and(is_finite, is_exact), result, math.nan)


def make_truncation(value: Expression) -> Expression:
    """Return `value` rounded toward 0. Infinity and NaN are returned as they are."""
    if get_value_type(value) != FLOAT_TYPE:
        return to_int(value)
    if not isinstance(value, Node):
        return float(int(value)) if math.isfinite(value) else value
    is_small = make_comparison("<", make_arithmetic("abs", value), MAX_EXACT_INTEGER)
    return make_select(is_small, Node("int", INT_TYPE, (value,)), value)


def make_not(condition: Expression) -> Expression:
    return make_select(condition, False, True)


def make_and(first: Expression, second: Expression) -> Expression:
    return make_select(first, second, False if get_value_type(first) == BOOL_TYPE else first)


def make_or(first: Expression, second: Expression) -> Expression:
    return make_select(first, True if get_value_type(first) == BOOL_TYPE else first, second)


def detect_nan(value: Expression) -> Expression:
    """Return a condition that is true where `value` is NaN. Inputs and parameters never are."""
    is_variable = isinstance(value, Node) and value.operation == "variable"
    if is_variable or get_value_type(value) != FLOAT_TYPE:
        return False
    return make_comparison("!=", value, value)


def iterate_nodes(expression: Expression, skipped: Container[Node] = ()) -> Iterator[Node]:
    """Yield each node once, operands first. A graph can be deeper than the recursion limit."""
    visited, stack = set(), [(expression, False)]
    while stack:
        node, is_expanded = stack.pop()
        if not isinstance(node, Node):
            continue
        if is_expanded:
            yield node
        elif node not in visited and node not in skipped:
            visited.add(node)
            stack += [(node, True), *((operand, False) for operand in reversed(node.operands))]


def find_variable_names(expression: Expression) -> set[str]:
    """Return the inputs and parameters that an expression depends on."""
    return {node.operands[0] for node in iterate_nodes(expression) if node.operation == "variable"}


def are_equal(first: Any, second: Any) -> bool:
    if not (isinstance(first, Node) and isinstance(second, Node)):
        return first == second
    return first.operation == second.operation and all(
        map(are_equal, first.operands, second.operands, strict=False)
    )
