"""Translating a Python function into one expression. Both branches of an `if` are evaluated.

This class translates rules, in which every number is a float. world_translation.py extends it.
"""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

from fastlex.errors import FastlexError, suggest_name
from fastlex.kernels.frontend.expressions import (
    Expression,
    Node,
    detect_nan,
    make_and,
    make_arithmetic,
    make_comparison,
    make_division,
    make_not,
    make_or,
    make_select,
    make_truncation,
    to_bool,
    to_float,
)
from fastlex.kernels.frontend.hints import ARGUMENT_HINT, SUPPORTED_SYNTAX_HINT, get_hint
from fastlex.kernels.frontend.source import Source

OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "power"}
DIVISIONS = {ast.FloorDiv: "//", ast.Mod: "%"}
SYMBOLS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
CONSTANTS = {"math.e": math.e, "math.pi": math.pi, "math.inf": math.inf, "math.nan": math.nan}
UNARY_FUNCTIONS = {"abs": "abs", "math.exp": "exp", "math.log": "log", "math.sqrt": "sqrt"}

type Names = dict[str, Any]  # local variables; None if only some branches have assigned one
type Outcome = tuple[Expression, Any]  # whether statements return, and what; None if they never do


class Translator:
    """`compares_nan` is true where CPython would compare a NaN in the code translated so far."""

    syntax_hint = SUPPORTED_SYNTAX_HINT

    def __init__(self, source: Source) -> None:
        self.source, self._active_names = source, set[str]()
        self.compares_nan: Expression = False

    # Control flow

    @contextmanager
    def _enter_branch(self, condition: Expression) -> Iterator[None]:
        """For code that CPython executes only if `condition` is true."""
        outer, self.compares_nan = self.compares_nan, False
        yield
        self.compares_nan = make_or(outer, make_select(condition, self.compares_nan, False))

    def _select(self, condition: Expression, if_true: Any, if_false: Any) -> Any:
        return make_select(condition, if_true, if_false)

    def _merge_results(self, condition: Expression, if_true: Any, if_false: Any) -> Any:
        if if_true is None or if_false is None:
            return if_false if if_true is None else if_true
        return self._select(condition, if_true, if_false)

    def _handle_missing_return(self, function: ast.FunctionDef, result: Any) -> Any:
        raise self.source.make_error(
            function, f"{function.name} can end without returning a value."
        )

    def translate_call(self, function: ast.FunctionDef, arguments: Mapping[str, Any]) -> Any:
        if function.decorator_list or function.args.vararg or function.args.kwarg:
            message = "A compiled function takes no decorators, *args or **kwargs."
            raise self.source.make_error(function, message)
        if function.name in self._active_names:
            message = f"{function.name} calls itself, which a compiled function cannot."
            raise self.source.make_error(function, message)
        self._active_names.add(function.name)
        nodes = (node for node in ast.walk(function) if isinstance(node, ast.Name))
        names: Names = {node.id: None for node in nodes if isinstance(node.ctx, ast.Store)}
        has_returned, result = self._translate_block(function.body, names | dict(arguments))
        self._active_names.remove(function.name)
        return result if has_returned is True else self._handle_missing_return(function, result)

    def _translate_block(self, statements: Sequence[ast.stmt], names: Names) -> Outcome:
        """Assignments update `names`."""
        has_returned: Expression = False
        result = None
        for statement in statements:
            with self._enter_branch(make_not(has_returned)):
                returns, value = self._translate_statement(statement, names)
            result = self._merge_results(has_returned, result, value)
            if (has_returned := make_or(has_returned, returns)) is True:
                break
        return has_returned, result

    def _translate_statement(self, statement: ast.stmt, names: Names) -> Outcome:
        def translate(node: ast.expr) -> Any:
            return self.translate_expression(node, names)

        match statement:
            case ast.Return(value) if value:
                return True, translate(value)
            case ast.If(test, body, orelse):
                return self._translate_if(self._test_truth(translate(test)), body, orelse, names)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                self._assign(targets, list(map(translate, values)), names)
            case ast.Assign(targets, value):
                self._assign(targets, [translate(value)] * len(targets), names)
            case ast.AnnAssign(target, _, value) if value:
                self._assign([target], [translate(value)], names)
            case ast.AugAssign(target, operator, value):
                result = ast.copy_location(ast.BinOp(target, operator, value), statement)
                self._assign([target], [translate(result)], names)
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case _:
                message = f"This statement cannot be compiled. {self.syntax_hint}"
                raise self.source.make_error(statement, message)
        return False, None

    def _assign(self, targets: Sequence[ast.expr], values: list[Any], names: Names) -> None:
        for target, value in zip(targets, values, strict=True):
            if not isinstance(target, ast.Name):
                raise self.source.make_error(target, "Rules assign only numbers, to local names.")
            names[target.id] = value

    def _translate_if(
        self, condition: Expression, body: list[ast.stmt], orelse: list[ast.stmt], names: Names
    ) -> Outcome:
        if not isinstance(condition, Node):
            return self._translate_block(body if condition else orelse, names)
        then_names, else_names = dict(names), dict(names)
        with self._enter_branch(condition):
            then_returns, then_result = self._translate_block(body, then_names)
        with self._enter_branch(make_not(condition)):
            else_returns, else_result = self._translate_block(orelse, else_names)
        for name in names:
            if then_returns is True or else_returns is True:
                names[name] = (else_names if then_returns is True else then_names)[name]
            elif then_names[name] is not None and else_names[name] is not None:
                names[name] = self._select(condition, then_names[name], else_names[name])
        returns = make_select(condition, then_returns, else_returns)
        return returns, self._merge_results(condition, then_result, else_result)

    # Conditions

    def _check_nan(self, value: Expression) -> None:
        self.compares_nan = make_or(self.compares_nan, detect_nan(value))

    def _compare(self, symbol: str, left: Expression, right: Expression) -> Expression:
        is_nan_test = left is right and symbol in ("==", "!=")  # the idiom `x != x`
        for operand in () if is_nan_test else (left, right):
            self._check_nan(operand)
        return make_comparison(symbol, left, right)

    def _test_truth(self, value: Expression) -> Expression:
        self._check_nan(value)
        return to_bool(value)

    def _translate_guarded(self, condition: Expression, node: ast.expr, names: Names) -> Any:
        with self._enter_branch(condition):
            return self.translate_expression(node, names)

    def _translate_boolean(self, node: ast.BoolOp, names: Names) -> Expression:
        is_and = isinstance(node.op, ast.And)
        result = self.translate_expression(node.values[0], names)
        for operand in node.values[1:]:
            truth = self._test_truth(result)
            value = self._translate_guarded(truth if is_and else make_not(truth), operand, names)
            value = self.require_number(value)
            result = make_and(result, value) if is_and else make_or(result, value)
        return result

    def _translate_comparison(self, node: ast.Compare, names: Names) -> Expression:
        result: Expression = True
        left = self.translate_expression(node.left, names)
        for operator, operand in zip(node.ops, node.comparators, strict=True):
            with self._enter_branch(result):
                right = self.translate_expression(operand, names)
                result = make_and(result, self._compare(SYMBOLS[type(operator)], left, right))
            left = right
        return result

    # Expressions

    def require_number(self, value: Any) -> Expression:
        """Return `value`. In a rule, every value is a number."""
        return value

    def translate_expression(self, node: ast.expr, names: Names) -> Any:
        def translate(part: ast.expr) -> Any:
            return self.translate_expression(part, names)

        match node:
            case ast.Constant(int() | float() as number) if abs(number) < 2**1000:
                return number
            case ast.Name() | ast.Attribute():
                return self._look_up_name(node, names)
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                return make_arithmetic(OPERATORS[type(operator)], translate(left), translate(right))
            case ast.BinOp(left, operator, right) if type(operator) in DIVISIONS:
                return make_division(DIVISIONS[type(operator)], translate(left), translate(right))
            case ast.UnaryOp(ast.USub(), operand):
                return make_arithmetic("negative", translate(operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return to_float(translate(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return make_not(self._test_truth(translate(operand)))
            case ast.BoolOp():
                return self._translate_boolean(node, names)
            case ast.Compare(_, operators) if set(map(type, operators)) <= set(SYMBOLS):
                return self._translate_comparison(node, names)
            case ast.IfExp(test, body, orelse):
                condition = self._test_truth(translate(test))
                if_true = self._translate_guarded(condition, body, names)
                if_false = self._translate_guarded(make_not(condition), orelse, names)
                return self._select(condition, if_true, if_false)
            case ast.Call(function, arguments, keywords) if ast.unparse(function) not in names:
                name, values = self._resolve_import(function), list(map(translate, arguments))
                keyword_values = {
                    str(keyword.arg): translate(keyword.value) for keyword in keywords
                }
                return self._translate_function_call(node, name, values, keyword_values)
        raise self._make_unsupported_error(node)

    def _make_unsupported_error(self, node: ast.expr) -> FastlexError:
        hint = get_hint(node, self.source)
        return self.source.make_error(node, f"`{ast.unparse(node)}` cannot be compiled. {hint}")

    def _resolve_import(self, node: ast.expr) -> str:
        first, dot, rest = ast.unparse(node).partition(".")
        if first == "math" and first not in self.source.imports:
            raise self.source.make_error(node, "math is not defined. Add `import math`.")
        return self.source.imports.get(first, first) + dot + rest

    def _look_up_name(self, node: ast.expr, names: Names) -> Any:
        name = ast.unparse(node)
        if name in names:
            if names[name] is None:
                raise self.source.make_error(node, f"{name} may not have a value here.")
            return names[name]
        if name in self.source.constants and name not in self._active_names:
            self._active_names.add(name)
            constant = self.translate_expression(self.source.constants[name], {})
            self._active_names.remove(name)
            return constant
        if self._resolve_import(node) in CONSTANTS:
            return CONSTANTS[self._resolve_import(node)]
        if isinstance(node, ast.Attribute):
            raise self._make_unsupported_error(node)
        hint = suggest_name(name, [*names, *self.source.constants]) or f" {ARGUMENT_HINT}"
        raise self.source.make_error(node, f"{name} is not defined.{hint}")

    def _translate_function_call(
        self, call: ast.Call, name: str, values: list[Any], keywords: Names
    ) -> Any:
        if function := self.source.functions.get(name):
            return self.translate_call(
                function, self._bind_arguments(call, function, values, keywords)
            )
        match name, values:
            case _ if keywords:
                pass
            case (_, [value]) if name in UNARY_FUNCTIONS:
                return make_arithmetic(UNARY_FUNCTIONS[name], value)
            case ("float" | "bool", [value]):
                return to_float(value) if name == "float" else self._test_truth(value)
            case ("int", [value]):
                return make_truncation(value)
            case ("min" | "max", [_, _, *_]):
                symbol = "<" if name == "min" else ">"
                return reduce(lambda a, b: make_select(self._compare(symbol, b, a), b, a), values)
        raise self._make_unsupported_error(call)

    def _bind_arguments(
        self, call: ast.Call, function: ast.FunctionDef, values: list[Any], keywords: Names
    ) -> Names:
        expected = get_arguments(function)
        positional = dict(zip(expected, values, strict=False))
        defaults = {name: self.translate_expression(n, {}) for name, n in expected.items() if n}
        bound = defaults | positional | keywords
        has_excess = len(values) > len(positional) or positional.keys() & keywords
        if has_excess or bound.keys() != expected.keys():
            raise self.source.make_error(call, f"{function.name} takes {', '.join(expected)}.")
        return bound


def get_arguments(function: ast.FunctionDef) -> dict[str, ast.expr | None]:
    """Return each argument's name, with its default or None."""
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    missing = [None] * (len(positional) - len(arguments.defaults))
    defaults = [*missing, *arguments.defaults, *arguments.kw_defaults]
    return {a.arg: d for a, d in zip([*positional, *arguments.kwonlyargs], defaults, strict=True)}
