"""Translating a world's functions: statements, fields, tuples and random draws."""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fastlex.errors import FastlexError, suggest_name
from fastlex.kernels.frontend.expressions import (
    Expression,
    Node,
    get_value_type,
    make_and,
    make_comparison,
    make_not,
    make_or,
    make_select,
    to_int,
)
from fastlex.kernels.frontend.hints import ARGUMENT_HINT
from fastlex.kernels.frontend.interface import BOOL_TYPE, FLOAT_TYPE, INT_TYPE
from fastlex.kernels.frontend.source import Source
from fastlex.kernels.frontend.translation import Names
from fastlex.kernels.frontend.world_arithmetic import CheckedTranslator, is_tuple
from fastlex.kernels.frontend.world_draws import RANDOM_METHODS, DrawSites
from fastlex.kernels.frontend.world_interface import MAX_DRAW_COUNT

MAX_RANGE_LENGTH = 2**16  # of `randrange`, which draws 24 bits
WORLD_SYNTAX_HINT = (
    "A world's functions may use numbers, tuples, local names, fields of world and agent, "
    "+ - * / // % **, comparisons, in, if, and, or, not, min, max, abs, int, float, bool, round, "
    "len, math.isnan, math.floor, math.ceil, math.exp, math.log, math.sqrt, functions of the same "
    f"file, and random.{', random.'.join(RANDOM_METHODS)}. There are no loops."
)
_RANDOM_HINT = (
    "random has the methods random(), uniform(a, b), randrange(stop), randrange(start, stop), "
    "randint(a, b), choice(items) and binomialvariate(1, p), with positional arguments."
)

type FieldKey = tuple[str, str]  # "world" or "agent", and the field's name


class Handle(NamedTuple):
    """The value of the argument `world`, `agent` or `random`."""

    name: str


class WorldTranslator(CheckedTranslator):
    """Translates one call of a world's function.

    Attributes
    ----------
    fields
        The present value of each field. The caller may change them before translating.
    """

    syntax_hint = WORLD_SYNTAX_HINT

    def __init__(
        self, source: Source, fields: Mapping[FieldKey, Expression], writable_owner: str | None
    ) -> None:
        super().__init__(source)
        self.fields, self._writable_owner = dict(fields), writable_owner
        self._types = {key: get_value_type(value) for key, value in fields.items()}
        self._draw_sites, self._first_site = DrawSites(source), 0  # of the present function
        self._make_draw: Callable[[int], Expression]

    def translate_function(
        self, function: ast.FunctionDef, arguments: Names, make_draw: Callable[[int], Expression]
    ) -> Any:
        """`make_draw(index)` returns the 32 random bits of the function's call site `index`."""
        if (site_count := self._draw_sites.count_sites(function.name)) > MAX_DRAW_COUNT:
            message = f"The limit is {MAX_DRAW_COUNT} calls of random, not {site_count:,}."
            raise self.source.make_error(function, message)
        self._make_draw = make_draw
        return self.translate_call(function, arguments)

    # Statements

    def _handle_missing_return(self, function: ast.FunctionDef, result: Any) -> Any:
        if result not in (None, ...):
            super()._handle_missing_return(function, result)
        return ...

    def _translate_statement(self, statement: ast.stmt, names: Names) -> tuple[Expression, Any]:
        with self.locate(statement):
            match statement:
                case ast.Return(None | ast.Constant(None)):
                    return True, ...  # Ellipsis is no value; None would mean no return
                case ast.Expr(ast.Call() as call):
                    self.translate_expression(call, names)
                case ast.Assign(targets, value):
                    self._assign(
                        targets, [self.translate_expression(value, names)] * len(targets), names
                    )
                case _:
                    return super()._translate_statement(statement, names)
            return False, None

    def _assign(self, targets: Sequence[ast.expr], values: list[Any], names: Names) -> None:
        for target, value in zip(targets, values, strict=True):
            match target:
                case ast.Tuple(parts) | ast.List(parts) if is_tuple(value) and len(value) == len(
                    parts
                ):
                    self._assign(parts, list(value), names)
                case ast.Attribute():
                    self._assign_field(self._find_field(target, names), value)
                case ast.Name(name):
                    names[name] = value
                case _:
                    raise self._make_error(
                        f"`{ast.unparse(target)}` cannot be assigned this value."
                    )

    def _find_field(self, node: ast.Attribute, names: Names) -> FieldKey:
        owner = self.translate_expression(node.value, names)
        if owner not in (Handle("world"), Handle("agent")):
            raise self._make_unsupported_error(node)
        if (owner.name, node.attr) not in self.fields:
            declared = [name for key, name in self.fields if key == owner.name]
            raise self._make_error(
                f"class {owner.name.title()} has no field {node.attr}."
                f"{suggest_name(node.attr, declared)} "
                f"Declare it there, as in `{node.attr}: int = 0`."
            )
        return owner.name, node.attr

    def _assign_field(self, key: FieldKey, value: Any) -> None:
        name, field_type = ".".join(key), self._types[key]
        if key[0] != self._writable_owner:
            writers = {
                "world": "update_world",
                "agent": "init_agent, read_sensors and apply_action",
            }
            raise self._make_error(f"Only {writers[key[0]]} may assign to {name}.")
        value = self.convert_value(value, field_type, name)
        self.fields[key] = make_select(self._condition, value, self.fields[key])

    # Expressions

    def translate_expression(self, node: ast.expr, names: Names) -> Any:
        with self.locate(node):
            self._count_operation()
            return self._translate_node(node, names)

    def _translate_node(self, node: ast.expr, names: Names) -> Any:
        match node:
            case ast.Constant(float(number)):
                return self._check_float_literal(number)
            case ast.Constant(int(number)):
                return self._check_constant(number)
            case ast.Tuple(parts) | ast.List(parts):
                return tuple(self.translate_expression(part, names) for part in parts)
            case ast.Attribute(ast.Name(owner)) if owner in names:
                return self.fields[self._find_field(node, names)]
            case ast.Attribute() | ast.Name():
                value = self._look_up_name(node, names)
                return self._round_float(value) if isinstance(value, float) else value
            case ast.Subscript(sequence, index) if ast.unparse(sequence) != "parameters":
                return self._select_item(
                    self.translate_expression(sequence, names),
                    self.translate_expression(index, names),
                )
            case ast.BinOp(left, operation, right):
                operands = (
                    self.require_number(self.translate_expression(part, names))
                    for part in (left, right)
                )
                return self._compute_binary(node, type(operation), *operands)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                factor = -1 if isinstance(sign, ast.USub) else 1
                return self._compute(
                    "*", factor, self.require_number(self.translate_expression(operand, names))
                )
            case ast.Compare(left, [ast.In() | ast.NotIn() as operation], [sequence]):
                operands = (self.translate_expression(part, names) for part in (left, sequence))
                is_member = self._test_membership(*operands)
                return is_member if isinstance(operation, ast.In) else make_not(is_member)
            case ast.Call(ast.Attribute(ast.Name(owner), method)) if owner in names:
                if names[owner] != Handle("random"):
                    raise self._make_unsupported_error(node)
                return self._draw(node, method, names)
        return super().translate_expression(node, names)

    def _make_unsupported_error(self, node: ast.expr) -> FastlexError:
        match node.func if isinstance(node, ast.Call) else node:
            case ast.Subscript(ast.Name("parameters")):
                hint = ARGUMENT_HINT
            case ast.Attribute(ast.Name("world" | "agent" | "random" as name)):
                hint = f"{name} has to be among the function's arguments. {WORLD_SYNTAX_HINT}"
            case _:
                hint = WORLD_SYNTAX_HINT
        return self.source.make_error(node, f"`{ast.unparse(node)}` cannot be compiled. {hint}")

    def _translate_function_call(
        self, call: ast.Call, name: str, values: list[Any], keywords: Names
    ) -> Any:
        if function := self.source.functions.get(name):
            positional_only = {argument.arg for argument in function.args.posonlyargs}
            max_count = len(positional_only) + len(function.args.args)
            if len(values) > max_count or positional_only & keywords.keys():
                raise self._make_error(f"{name} takes ({ast.unparse(function.args)}).")
        offset = self._draw_sites.offsets.get(call, 0)  # a constant's call has no draws
        self._first_site += offset
        result = super()._translate_function_call(call, name, values, keywords)
        self._first_site -= offset
        return result

    # Random numbers

    def _draw_int(self, bits: Expression, start: Any, stop: Any) -> Expression:
        start, stop = (self.require_int(bound, "A bound") for bound in (start, stop))
        length = stop if start == 0 else self._compute("-", stop, start)
        is_invalid = make_or(
            make_comparison("<", length, 1), make_comparison(">", length, MAX_RANGE_LENGTH)
        )
        message = f"A random range must have 1 to {MAX_RANGE_LENGTH:,} values, not {{}}."
        self.add_check(is_invalid, message, length)
        return Node("+", INT_TYPE, (start, Node("sample_large_int", INT_TYPE, (bits, length))))

    def _draw(self, call: ast.Call, method: str, names: Names) -> Any:
        arguments = [self.translate_expression(argument, names) for argument in call.args]
        if method not in RANDOM_METHODS or call.keywords:
            raise self._make_error(_RANDOM_HINT)
        bits = self._make_draw(self._first_site + self._draw_sites.offsets[call])
        uniform = Node("sample_uniform", FLOAT_TYPE, (bits,))
        match method, arguments:
            case "random", []:
                return uniform
            case "uniform", [low, high]:
                length = self._compute("-", self.require_number(high), self.require_number(low))
                return self._compute("+", low, self._compute("*", length, uniform))
            case "randrange", [stop]:
                return self._draw_int(bits, 0, stop)
            case "randrange", [start, stop]:
                return self._draw_int(bits, start, stop)
            case "randint", [low, high]:
                return self._draw_int(bits, low, self._compute("+", self.require_number(high), 1))
            case "choice", [items]:
                index = self._draw_int(bits, 0, len(self._require_tuple(items)))
                return self._select_item(items, index)
            case "binomialvariate", [1, chance]:
                chance = self._round_float(self.require_number(chance))
                is_valid = make_and(
                    make_comparison(">=", chance, 0), make_comparison("<=", chance, 1)
                )
                self.add_check(make_not(is_valid), "The probability {} is outside 0 to 1.", chance)
                return to_int(Node("sample_bernoulli", BOOL_TYPE, (bits, chance)))
        raise self._make_error(_RANDOM_HINT)
