"""Functions of vectors: selection, conversion, bit operations, reductions and indexed access."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from fastlex.kernels.abi import set_tbaa_metadata
from fastlex.kernels.simd.jit import LANE_COUNT, TARGET
from fastlex.kernels.simd.numba_internals import allocate_on_stack, intrinsic
from fastlex.kernels.simd.vectors import (
    DOUBLES,
    FLOATS,
    I32,
    I64,
    INTS,
    MASK,
    Vector,
    emit_call,
    find_common_type,
    make_comparison,
)

_FALSE = ir.IntType(1)(0)


def make_definition(result_type: Any, argument_types: Sequence[Any], emit: Any) -> Any:
    """Return what an intrinsic's typing function must; `emit` takes the builder and the values."""
    return result_type(*argument_types), lambda _, builder, __, values: emit(builder, *values)


def _define_unary(argument_type: Any, result_type: Any, emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, value: make_definition(result_type, [argument_type], emit))


def _define_conversion(source: Vector, target: Vector, opcode: str) -> Any:
    return _define_unary(
        source, target, lambda builder, value: getattr(builder, opcode)(value, target.llvm_type)
    )


def _define_builtin(value_type: Any, symbol: str) -> Any:
    return _define_unary(
        value_type, value_type, lambda builder, x: emit_call(builder, symbol, x.type, [x])
    )


def _define_reduction(name: str) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        symbol = f"llvm.vector.reduce.{name}.{INTS.suffix}"
        return value if LANE_COUNT == 1 else emit_call(builder, symbol, I32, [value])

    return _define_unary(INTS, types.int32, emit)


def emit_lane_bits(builder: Any, mask: Any) -> Any:
    """Return an int64 whose bit i is lane i of `mask`."""
    return builder.zext(builder.bitcast(mask, ir.IntType(LANE_COUNT)), I64)


def emit_elements(builder: Any, vector: Any) -> list[Any]:
    if LANE_COUNT == 1:
        return [vector]
    return [builder.extract_element(vector, I32(lane)) for lane in range(LANE_COUNT)]


to_float32 = _define_conversion(INTS, FLOATS, "sitofp")
to_int32 = _define_conversion(FLOATS, INTS, "fptosi")
to_float64 = _define_conversion(FLOATS, DOUBLES, "fpext")
round_to_float32 = _define_conversion(DOUBLES, FLOATS, "fptrunc")
float_to_bits = _define_conversion(FLOATS, INTS, "bitcast")
bits_to_float = _define_conversion(INTS, FLOATS, "bitcast")
mask_to_int = _define_conversion(MASK, INTS, "zext")
mask_to_float = _define_unary(
    MASK, FLOATS, lambda builder, mask: builder.select(mask, *map(FLOATS.llvm_type, (1.0, 0.0)))
)
absolute = _define_builtin(FLOATS, f"llvm.fabs.{FLOATS.suffix}")
count_bits = _define_builtin(INTS, f"llvm.ctpop.{INTS.suffix}")

# From all lanes to one scalar
reduce_max, reduce_min, reduce_sum, reduce_or = map(
    _define_reduction, ("smax", "smin", "add", "or")
)
any_of = _define_unary(
    MASK,
    types.boolean,
    lambda builder, mask: builder.icmp_unsigned("!=", emit_lane_bits(builder, mask), I64(0)),
)
find_first_lane = _define_unary(
    MASK, types.int64, lambda builder, mask: builder.cttz(emit_lane_bits(builder, mask), _FALSE)
)

# Of scalars. Numba's own square root calls a C library, which a GPU lacks.
sqrt = _define_builtin(types.float64, "llvm.sqrt.f64")
find_lowest_bit = _define_unary(
    types.int64, types.int64, lambda builder, bits: builder.cttz(bits, _FALSE)
)


@intrinsic
def shift_left_or_zero(_: Any, value: Any, distance: Any) -> Any:
    """Return `value << distance`, or 0 where `distance` is outside 0 to 31."""

    def emit(builder: Any, value: Any, distance: Any) -> Any:
        is_valid = builder.icmp_unsigned("<", distance, INTS.llvm_type(32))
        return builder.select(is_valid, builder.shl(value, distance), INTS.llvm_type(0))

    return make_definition(INTS, (INTS, INTS), emit)


def _emit_select(builder: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    if not isinstance(if_true.type, ir.Aggregate):
        return builder.select(mask, if_true, if_false)
    for index in range(len(if_true.type)):
        pair = (builder.extract_value(operand, index) for operand in (if_true, if_false))
        if_true = builder.insert_value(if_true, _emit_select(builder, mask, *pair), index)
    return if_true


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Select per lane between two values, or between two tuples of the same type."""
    is_tuple = isinstance(if_true, types.BaseTuple)
    value_type = if_true if is_tuple else find_common_type(if_true, if_false)
    return value_type and make_definition(value_type, (MASK, value_type, value_type), _emit_select)


@intrinsic
def optimization_barrier(_: Any, mask: Any) -> Any:
    """Return `mask`. On AVX-512 this stops LLVM from recomputing it in each loop iteration."""

    def emit(builder: Any, value: Any) -> Any:
        if not TARGET.avx512:
            return value
        opaque = builder.asm(
            ir.FunctionType(value.type, [value.type]), "", "=^Yk,0", [value], False
        )
        opaque.attributes.add("readnone")
        opaque.attributes.add("nounwind")
        return opaque

    return make_definition(MASK, [MASK], emit)


@intrinsic
def broadcast(_: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    vector_type = find_common_type(scalar)
    return make_definition(vector_type, [vector_type], lambda _, value: value)


@intrinsic
def get_lane_indices(_: Any) -> Any:
    indices = list(range(LANE_COUNT)) if LANE_COUNT > 1 else 0
    return make_definition(INTS, [], lambda _: INTS.llvm_type(indices))


@intrinsic
def maximum(_: Any, first: Any, second: Any) -> Any:
    """Return `first if first > second else second`, so a NaN in `first` is dropped."""
    vector_type: Any = find_common_type(first, second)

    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.select(make_comparison(">")(builder, vector_type, left, right), left, right)

    return vector_type and make_definition(vector_type, (vector_type, vector_type), emit)


@intrinsic
def has_lane(_: Any, mask: Any, lane: Any) -> Any:
    def emit(builder: Any, value: Any, index: Any) -> Any:
        return builder.trunc(builder.lshr(emit_lane_bits(builder, value), index), ir.IntType(1))

    return make_definition(types.boolean, [MASK, types.int64], emit)


@intrinsic
def extract_lane(_: Any, vector: Any, lane: Any) -> Any:
    def emit(builder: Any, value: Any, index: Any) -> Any:
        return value if LANE_COUNT == 1 else builder.extract_element(value, index)

    return make_definition(types.int32, [INTS, types.int64], emit)


def define_register_array(length: int) -> Any:
    """Return a function that makes an array of `length` vectors, all equal to its argument.

    The array stays in registers if every loop over it is unrolled.
    """

    @intrinsic
    def make_array(_: Any, initial_value: Any) -> Any:
        vector_type: Any = find_common_type(initial_value)

        def emit(builder: Any, value: Any) -> Any:
            array = allocate_on_stack(builder, vector_type.llvm_type, size=length)
            for index in range(length):
                builder.store(value, builder.gep(array, [I64(index)]))
            return array

        return make_definition(types.CPointer(vector_type), [vector_type], emit)

    return make_array


def _emit_addresses(builder: Any, base: Any, offsets: Any, vector_type: Vector) -> list[Any]:
    element_type = getattr(vector_type.llvm_type, "element", vector_type.llvm_type)
    base = builder.bitcast(base, element_type.as_pointer())
    return [builder.gep(base, [offset]) for offset in emit_elements(builder, offsets)]


def emit_gather(builder: Any, base: Any, offsets: Any, vector_type: Vector = INTS) -> Any:
    values = list(map(builder.load, _emit_addresses(builder, base, offsets, vector_type)))
    if LANE_COUNT == 1:
        return values[0]
    vector = vector_type.llvm_type(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, I32(lane))
    return vector


@intrinsic
def gather(_: Any, array: Any, indices: Any) -> Any:
    """Return `array[indices]` of an int32 array."""
    return make_definition(INTS, (array, INTS), emit_gather)


@intrinsic
def scatter(_: Any, array: Any, indices: Any, values: Any) -> Any:
    """Assign `array[indices] = values` in a float32 array, and return `values`."""

    def emit(builder: Any, base: Any, offsets: Any, vector: Any) -> Any:
        addresses = _emit_addresses(builder, base, offsets, FLOATS)
        for address, value in zip(addresses, emit_elements(builder, vector), strict=True):
            set_tbaa_metadata(builder.store(value, address), "scatter")
        return vector

    return make_definition(FLOATS, (array, INTS, FLOATS), emit)
