"""The typed arithmetic of a world's functions, and its run-time checks.

Integers are int32 and floats are float32. Where CPython would raise an exception, or an integer
would overflow, the translator records a check, and the kernel stops the run.
"""

import ast
import math
import operator
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fastlex.errors import FastlexError
from fastlex.kernels.frontend.expressions import (
    INT_LIMIT,
    Expression,
    Node,
    detect_nan,
    get_value_type,
    make_and,
    make_comparison,
    make_not,
    make_or,
    make_select,
    to_float,
    to_int,
)
from fastlex.kernels.frontend.interface import BOOL_TYPE, FLOAT_TYPE, INT_TYPE
from fastlex.kernels.frontend.source import Source
from fastlex.kernels.frontend.translation import Names, Translator

MAX_FLOAT_QUOTIENT = 2.0**28  # up to this, float64 gives the exact floor of two float32
MAX_EXACT_FLOAT_INT = 2**24
MAX_EXP_ARGUMENT = math.log(sys.float_info.max)  # above this, CPython raises OverflowError
MAX_OPERATION_COUNT = 20_000  # per entry point. Inlining can grow a function exponentially.
_SYMBOLS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}
_INT_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}


class Check(NamedTuple):
    """The run fails where `condition` is true. `message` may have a `{}` for `value`."""

    condition: Expression
    location: ast.AST
    message: str
    value: Expression


def is_tuple(value: Any) -> bool:
    return type(value) is tuple


def _is_finite(value: Expression) -> Expression:
    return make_comparison("<", Node("abs", FLOAT_TYPE, (value,)), math.inf)


def _is_small_constant(value: Expression) -> bool:
    return not isinstance(value, Node) and abs(value) < MAX_EXACT_FLOAT_INT


class CheckedTranslator(Translator):
    """`checks` are the conditions under which the run fails, in the order of execution."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.checks, self._operation_count = list[Check](), 0
        self._location: Any = source.module.body[0]
        self._condition: Expression = True  # under which CPython reaches the present code

    def _count_operation(self) -> None:
        self._operation_count += 1
        if self._operation_count > MAX_OPERATION_COUNT:
            raise self._make_error(
                f"The limit is {MAX_OPERATION_COUNT:,} operations in a function, counting those "
                "of a helper or a constant once for each use."
            )

    def add_check(self, condition: Expression, message: str, value: Expression = 0) -> None:
        if (condition := make_and(self._condition, condition)) is not False:
            self.checks.append(Check(condition, self._location, message, value))

    def _make_error(self, message: str) -> FastlexError:
        return self.source.make_error(self._location, message)

    def set_location(self, node: Any) -> None:
        self._location = node

    @contextmanager
    def locate(self, node: Any) -> Iterator[None]:
        """Attribute errors and checks to the line of `node`."""
        outer, self._location = self._location, node
        yield
        self._location = outer

    @contextmanager
    def _enter_branch(self, condition: Expression) -> Iterator[None]:
        outer, self._condition = self._condition, make_and(self._condition, condition)
        yield
        self._condition = outer

    # Types

    def require_number(self, value: Any) -> Expression:
        if not isinstance(value, Node | int | float):
            description = "a tuple" if is_tuple(value) else getattr(value, "name", "None")
            raise self._make_error(f"A number is needed here, not {description}.")
        return value

    def require_int(self, value: Any, description: str) -> Expression:
        if get_value_type(self.require_number(value)) == FLOAT_TYPE:
            raise self._make_error(
                f"{description} must be an integer, but can be a float. Use //, int() or round()."
            )
        return to_int(value)

    def convert_value(self, value: Any, value_type: str, name: str) -> Expression:
        """Convert a value for the field `name`, unless that would change it."""
        if value_type == BOOL_TYPE and get_value_type(self.require_number(value)) != BOOL_TYPE:
            raise self._make_error(f"{name} is a bool, but can be assigned a number. Use bool().")
        if value_type == INT_TYPE:
            return self.require_int(value, name)
        return self._round_float(self.require_number(value)) if value_type == FLOAT_TYPE else value

    def _check_nan(self, value: Expression) -> None:
        self.add_check(detect_nan(self.require_number(value)), "A NaN was compared.")

    def _compare(self, symbol: str, left: Expression, right: Expression) -> Expression:
        left, right = self.require_number(left), self.require_number(right)
        self._count_operation()
        is_mixed = {get_value_type(left), get_value_type(right)} == {INT_TYPE, FLOAT_TYPE}
        if is_mixed and not (_is_small_constant(left) or _is_small_constant(right)):
            self._check_nan(left if get_value_type(left) == FLOAT_TYPE else right)
            return Node(symbol, BOOL_TYPE, (left, right))  # the emitter compares these in float64
        return super()._compare(symbol, left, right)

    def _round_float(self, value: Expression) -> Expression:
        if isinstance(value, Node):
            return to_float(value)
        with np.errstate(over="ignore"):
            return float(np.float32(value))

    def _select(self, condition: Expression, if_true: Any, if_false: Any) -> Any:
        self._count_operation()
        if if_true is if_false or not isinstance(condition, Node):
            return if_true if condition else if_false
        if is_tuple(if_true) and is_tuple(if_false) and len(if_true) == len(if_false):
            return tuple(
                self._select(condition, *pair) for pair in zip(if_true, if_false, strict=True)
            )
        if not all(isinstance(value, Node | int | float) for value in (if_true, if_false)):
            raise self._make_error("All branches must give a number, or tuples of one length.")
        return make_select(condition, if_true, if_false)

    # Arithmetic

    def _check_constant(self, number: int) -> int:
        if not -INT_LIMIT <= number < INT_LIMIT:
            raise self._make_error(f"The integer {number} does not fit in 32 bits.")
        return number

    def _check_float_literal(self, number: float) -> Expression:
        rounded = self._round_float(number)
        if rounded in (0, math.inf) and rounded != number:
            raise self._make_error(f"{number} does not fit in a 32-bit float (1e-45 to 3.4e38).")
        return rounded

    def _test_membership(self, number: Any, sequence: Any) -> Expression:
        self._check_nan(number)  # CPython would find a NaN by its identity
        is_member: Expression = False
        for item in self._require_tuple(sequence):
            with self._enter_branch(make_not(is_member)):
                is_member = make_or(is_member, self._compare("==", number, item))
        return is_member

    def _require_tuple(self, value: Any) -> tuple[Any, ...]:
        if not is_tuple(value) or not value:
            raise self._make_error("A tuple or list with at least one item is needed here.")
        return value

    def _select_item(self, sequence: Any, index: Any) -> Any:
        items, index = self._require_tuple(sequence), self.require_int(index, "An index")
        is_outside = make_or(
            make_comparison("<", index, -len(items)), make_comparison(">=", index, len(items))
        )
        self.add_check(is_outside, f"The index {{}} is outside {len(items)} items.", index)
        result = items[0]
        for position, item in enumerate(items[1:], 1):
            matches = (make_comparison("==", index, i) for i in (position, position - len(items)))
            result = self._select(make_or(*matches), item, result)
        return result

    def _compute(self, symbol: str, left: Expression, right: Expression) -> Expression:
        """Add, subtract or multiply."""
        if FLOAT_TYPE in (get_value_type(left), get_value_type(right)):
            return Node(symbol, FLOAT_TYPE, (self._round_float(left), self._round_float(right)))
        operands = to_int(left), to_int(right)
        if not any(isinstance(operand, Node) for operand in operands):
            return self._check_constant(_INT_OPERATORS[symbol](*operands))
        overflows = Node(f"overflow{symbol}", BOOL_TYPE, operands)
        self.add_check(overflows, "An integer exceeded the range of 32 bits.")
        return Node(symbol, INT_TYPE, operands)

    def _compute_binary(
        self, node: ast.expr, operation: type, left: Expression, right: Expression
    ) -> Expression:
        types = {get_value_type(left), get_value_type(right)}
        if operation in _SYMBOLS:
            return self._compute(_SYMBOLS[operation], left, right)
        if operation is ast.Pow:
            return self._compute_power(left, right)
        if operation not in (ast.Div, ast.FloorDiv, ast.Mod):
            raise self._make_unsupported_error(node)
        self.add_check(make_comparison("==", right, 0), "Division by zero.")
        if operation is ast.Div:
            return Node("/", FLOAT_TYPE, (self._round_float(left), self._round_float(right)))
        symbol = "//" if operation is ast.FloorDiv else "%"
        if FLOAT_TYPE in types:
            operands = self._round_float(left), self._round_float(right)
            quotient = Node("abs", FLOAT_TYPE, (Node("/", FLOAT_TYPE, operands),))
            is_exact = make_comparison("<", quotient, MAX_FLOAT_QUOTIENT)
            self.add_check(
                make_not(is_exact), f"{symbol} of floats got the quotient {{}}.", quotient
            )
            message = f"{symbol} of floats got the divisor {{}}."
            self.add_check(make_not(_is_finite(operands[1])), message, operands[1])
            return Node(symbol, FLOAT_TYPE, operands)
        left, right = to_int(left), to_int(right)
        if not isinstance(left, Node) and not isinstance(right, Node) and right:
            return self._check_constant(int(left // right if symbol == "//" else left % right))
        if symbol == "%":  # whose quotient may overflow
            return make_select(
                make_comparison("==", right, -1), 0, Node("%", INT_TYPE, (left, right))
            )
        overflows = make_and(
            make_comparison("==", left, -INT_LIMIT), make_comparison("==", right, -1)
        )
        self.add_check(overflows, "An integer exceeded the range of 32 bits.")
        return Node(symbol, INT_TYPE, (left, right))

    def _compute_power(self, base: Expression, exponent: Expression) -> Expression:
        if FLOAT_TYPE not in (get_value_type(base), get_value_type(exponent)):
            if isinstance(exponent, Node) or not 0 <= exponent < 32:
                raise self._make_error(
                    "A power of integers needs a constant exponent from 0 to 31. Use float() on "
                    "the base."
                )
            factors: list[Expression] = [1, *[base] * int(exponent)]
            return reduce(lambda power, factor: self._compute("*", power, factor), factors)
        base, exponent = self._round_float(base), self._round_float(exponent)
        result = Node("power", FLOAT_TYPE, (base, exponent))
        divides_by_zero = make_and(
            make_comparison("==", base, 0), make_comparison("<", exponent, 0)
        )
        is_undefined = make_or(
            divides_by_zero, make_and(make_comparison("<", base, 0), detect_nan(result))
        )
        self.add_check(is_undefined, "A power of {} is not a real number.", base)
        has_finite_operands = make_and(_is_finite(base), _is_finite(exponent))
        overflows = make_and(has_finite_operands, make_not(_is_finite(result)))
        self.add_check(overflows, "A power of {} exceeded the range of 32-bit floats.", base)
        return result

    def _round(self, operation: str, value: Expression) -> Expression:
        if get_value_type(value) != FLOAT_TYPE:
            return to_int(value)
        fits = make_comparison("<", Node("abs", FLOAT_TYPE, (value,)), float(INT_LIMIT))
        self.add_check(make_not(fits), "{} cannot be converted to a 32-bit integer.", value)
        return Node(operation, INT_TYPE, (make_select(fits, value, 0.0),))

    def _translate_function_call(
        self, call: ast.Call, name: str, values: list[Any], keywords: Names
    ) -> Any:
        match name, values:
            case _ if keywords or name in self.source.functions:
                pass
            case ("len", [items]):
                return len(self._require_tuple(items))
            case ("min" | "max", [items]):
                items = self._require_tuple(items)
                return super()._translate_function_call(call, name, [items[0], *items], {})
            case ("int" | "round" | "math.floor" | "math.ceil", [value]):
                return self._round(name.removeprefix("math."), self.require_number(value))
            case ("math.isnan", [value]):
                return detect_nan(self.require_number(value))
            case ("float", [value]):
                return self._round_float(self.require_number(value))
            case ("abs", [value]) if get_value_type(self.require_number(value)) != FLOAT_TYPE:
                return make_select(
                    make_comparison("<", value, 0), self._compute("-", 0, value), to_int(value)
                )
            case ("abs" | "math.exp" | "math.log" | "math.sqrt", [value]):
                value, function = self._round_float(self.require_number(value)), name.split(".")[-1]
                if symbol := {"log": "<=", "sqrt": "<"}.get(function):
                    self.add_check(
                        make_comparison(symbol, value, 0), f"{name}({{}}) is undefined.", value
                    )
                if function == "exp":
                    is_large = make_comparison(">", value, MAX_EXP_ARGUMENT)
                    overflows = make_and(is_large, _is_finite(value))
                    self.add_check(overflows, "math.exp({}) overflows.", value)
                return Node(function, FLOAT_TYPE, (value,))
        return super()._translate_function_call(call, name, values, keywords)
