"""Emitting LLVM instructions for the expressions of the rules and the world."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from llvmlite import ir

from fastlex.kernels.abi import EXPORT_PREFIX
from fastlex.kernels.frontend.expressions import (
    COMPARISONS,
    Expression,
    Node,
    get_value_type,
    iterate_nodes,
)
from fastlex.kernels.frontend.interface import BOOL_TYPE, FLOAT_TYPE, INT_TYPE

I32, I64, DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()
ELEMENT_TYPES = {FLOAT_TYPE: ir.FloatType(), INT_TYPE: I32, BOOL_TYPE: ir.IntType(1)}
OPCODES = {
    FLOAT_TYPE: {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv", "negative": "fneg"},
    INT_TYPE: {"+": "add", "-": "sub", "*": "mul", "|": "or_", "<<": "shl"},
}
BUILTINS = {"abs": "llvm.fabs", "sqrt": "llvm.sqrt"}
# Compiled by Numba, and exported by translation.py
EXPORTS = {"exp", "log", "power", "hash_bits"}
EXPORTS |= {"sample_uniform", "sample_large_int", "sample_bernoulli"}
OVERFLOW_BUILTINS = {"overflow+": "sadd", "overflow-": "ssub", "overflow*": "smul"}


def get_vector_type(element_type: Any, lane_count: int) -> Any:
    return element_type if lane_count == 1 else ir.VectorType(element_type, lane_count)


def make_constant(value: float, value_type: str, lane_count: int) -> Any:
    with np.errstate(over="ignore"):
        number = float(np.float32(value)) if value_type == FLOAT_TYPE else int(value)
    return get_vector_type(ELEMENT_TYPES[value_type], lane_count)(number)


def define_function(module: Any, symbol: str, result_type: Any, argument_types: list[Any]) -> Any:
    """Return a builder for the body of a new function."""
    function = ir.Function(module, ir.FunctionType(result_type, argument_types), symbol)
    return ir.IRBuilder(function.append_basic_block())


def emit_external_call(builder: Any, symbol: str, result_type: Any, *arguments: Any) -> Any:
    module, types = builder.module, [argument.type for argument in arguments]
    function = module.globals.get(symbol)
    function = function or ir.Function(module, ir.FunctionType(result_type, types), symbol)
    return builder.call(function, arguments)


class Emitter:
    """Emits each node once. `loaders` emit the operations whose operands are names."""

    def __init__(
        self, builder: Any, lane_count: int, loaders: Mapping[str, Callable[[Node], Any]]
    ) -> None:
        self.builder, self._lane_count, self._loaders = builder, lane_count, loaders
        self._values: dict[Node, Any] = {}

    def get_type(self, value_type: str) -> Any:
        return get_vector_type(ELEMENT_TYPES[value_type], self._lane_count)

    def emit(self, expression: Expression) -> Any:
        for node in iterate_nodes(expression, skipped=self._values):
            loader = self._loaders.get(node.operation, self._emit_operation)
            self._values[node] = loader(node)
        return self._get_value(expression)

    def _get_value(self, expression: Expression) -> Any:
        if isinstance(expression, Node):
            return self._values[expression]
        return make_constant(expression, get_value_type(expression), self._lane_count)

    def emit_call(self, symbol: str, result_type: Any, *arguments: Any) -> Any:
        return emit_external_call(self.builder, symbol, result_type, *arguments)

    def _emit_builtin(self, name: str, suffix: str, result_type: Any, *arguments: Any) -> Any:
        lanes = f"v{self._lane_count}" * (self._lane_count > 1)
        return self.emit_call(f"{name}.{lanes}{suffix}", result_type, *arguments)

    def emit_broadcast(self, scalar: Any) -> Any:
        if self._lane_count == 1:
            return scalar
        undefined = ir.VectorType(scalar.type, self._lane_count)(ir.Undefined)
        first = self.builder.insert_element(undefined, scalar, I32(0))
        return self.builder.shuffle_vector(first, first, self.get_type(INT_TYPE)(None))

    def _emit_operation(self, node: Node) -> Any:
        builder, operation, result_type = (
            self.builder,
            node.operation,
            self.get_type(node.value_type),
        )
        values = list(map(self._get_value, node.operands))
        if operation == "select":
            return builder.select(*values)
        if operation in COMPARISONS:
            operand_type = get_value_type(node.operands[0])
            if operand_type != get_value_type(node.operands[1]):  # an integer and a float
                operand_type, values = FLOAT_TYPE, list(map(self._emit_float64, values))
            compare_floats = builder.fcmp_unordered if operation == "!=" else builder.fcmp_ordered
            compare = {
                FLOAT_TYPE: compare_floats,
                INT_TYPE: builder.icmp_signed,
                BOOL_TYPE: builder.icmp_unsigned,
            }
            return compare[operand_type](operation, *values)
        if operation == "unsigned>=":
            return builder.icmp_unsigned(">=", *values)
        if operation == "to_float":
            return builder.sitofp(*values, result_type)
        if operation in EXPORTS:
            # Before any call, since inlining would make it dynamic, which PTX 7.0 lacks
            builder.position_at_start(builder.block)
            result = builder.alloca(result_type)
            builder.position_at_end(builder.block)
            self.emit_call(EXPORT_PREFIX + operation, I32, result, I32.as_pointer()(None), *values)
            return builder.load(result, typ=result_type)
        if operation in BUILTINS:
            return self._emit_builtin(BUILTINS[operation], "f32", result_type, *values)
        if operation in OVERFLOW_BUILTINS:
            name = f"llvm.{OVERFLOW_BUILTINS[operation]}.with.overflow"
            pair_type = ir.LiteralStructType([self.get_type(INT_TYPE), result_type])
            return builder.extract_value(self._emit_builtin(name, "i32", pair_type, *values), 1)
        if operation in ("//", "%"):
            return self._emit_division(node, *values)
        if operation in ("int", "floor", "ceil", "round"):
            return self._emit_rounding(operation, *values)
        return getattr(builder, OPCODES[node.value_type][operation])(*values)

    def _emit_float64(self, value: Any) -> Any:
        """Convert an int32 or a float32, which is exact."""
        is_int = value.type == self.get_type(INT_TYPE)
        convert = self.builder.sitofp if is_int else self.builder.fpext
        return convert(value, get_vector_type(DOUBLE, self._lane_count))

    def _emit_floor(self, value: Any) -> Any:
        """Return int32. `llvm.floor` would call a C library on processors without SSE4.1."""
        builder, int_type = self.builder, self.get_type(INT_TYPE)
        truncated = builder.fptosi(value, int_type)
        is_above = builder.fcmp_ordered(">", builder.sitofp(truncated, value.type), value)
        return builder.sub(truncated, builder.zext(is_above, int_type))

    def _emit_rounding(self, operation: str, value: Any) -> Any:
        builder = self.builder
        if operation == "floor":
            return self._emit_floor(value)
        if operation == "ceil":
            return builder.sub(self.get_type(INT_TYPE)(0), self._emit_floor(builder.fneg(value)))
        if operation == "round":  # adding 1.5 * 2**52 rounds a float64 to the nearest even integer
            offset = get_vector_type(DOUBLE, self._lane_count)(1.5 * 2**52)
            value = builder.fsub(builder.fadd(builder.fpext(value, offset.type), offset), offset)
        return builder.fptosi(value, self.get_type(INT_TYPE))

    def _emit_division(self, node: Node, left: Any, right: Any) -> Any:
        """Python's // and %, by a float64 division: vector units have no integer division."""
        builder, double_type = self.builder, get_vector_type(DOUBLE, self._lane_count)
        dividend, divisor = self._emit_float64(left), self._emit_float64(right)
        ratio = builder.fdiv(dividend, divisor)
        # A check reports the other cases, whose conversion to int32 would be undefined.
        is_above = builder.fcmp_ordered(">=", ratio, double_type(-(2.0**31)))
        is_below = builder.fcmp_ordered("<", ratio, double_type(2.0**31))
        ratio = builder.select(builder.and_(is_above, is_below), ratio, double_type(0.0))
        quotient = self._emit_floor(ratio)
        if node.value_type == INT_TYPE:
            remainder = builder.sub(left, builder.mul(quotient, right))
            return quotient if node.operation == "//" else remainder
        result = builder.sitofp(quotient, double_type)
        if node.operation == "%":
            result = builder.fsub(dividend, builder.fmul(result, divisor))
        return builder.fptrunc(result, left.type)
