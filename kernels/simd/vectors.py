"""The vector types and their operators.

Arithmetic stays in the element type, scalar operands are broadcast, and `>>` is a logical shift.
"""

import operator as op
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_cast

from fastlex.kernels.simd import numba_internals
from fastlex.kernels.simd.jit import LANE_COUNT

I32, I64 = ir.IntType(32), ir.IntType(64)
type Emitter = Callable[[Any, Vector, Any, Any], Any]


class Vector(types.Type):
    """LANE_COUNT elements of `scalar_type`. With one lane, the LLVM type is a scalar."""

    def __init__(self, scalar_type: Any, element_type: Any, element_suffix: str) -> None:
        self.scalar_type = scalar_type
        self.llvm_type = ir.VectorType(element_type, LANE_COUNT) if LANE_COUNT > 1 else element_type
        self.suffix = f"v{LANE_COUNT}{element_suffix}" if LANE_COUNT > 1 else element_suffix
        super().__init__(f"vector[{scalar_type}]")

    def can_convert_from(self, _: Any, other: Any) -> Any:
        return numba_internals.SAFE_CONVERSION if self.can_hold(other) else None

    def can_hold(self, scalar_type: Any) -> bool:
        """Floats never convert to integers implicitly, nor numbers to booleans."""
        if self is MASK:
            return isinstance(scalar_type, types.Boolean)
        return isinstance(scalar_type, types.Integer if self is INTS else types.Number)

    @property
    def is_float(self) -> bool:
        return isinstance(self.scalar_type, types.Float)


numba_internals.define_representation(Vector)
FLOATS = Vector(types.float32, ir.FloatType(), "f32")
DOUBLES = Vector(types.float64, ir.DoubleType(), "f64")
INTS = Vector(types.int32, I32, "i32")
MASK = Vector(types.boolean, ir.IntType(1), "i1")


def emit_call(builder: Any, symbol: str, result_type: Any, arguments: Sequence[Any]) -> Any:
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = numba_internals.declare_function(builder.module, function_type, symbol)
    return builder.call(function, arguments)


@lower_cast(types.Boolean, Vector)
@lower_cast(types.Number, Vector)
def _emit_broadcast(context: Any, builder: Any, source: Any, target: Vector, value: Any) -> Any:
    if isinstance(source, Vector):
        return value
    if not target.can_hold(source):
        raise TypeError(f"{target} cannot hold {source}")
    value = context.cast(builder, value, source, target.scalar_type)
    if LANE_COUNT == 1:
        return value
    first = builder.insert_element(target.llvm_type(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(first, first, INTS.llvm_type(None))


def find_common_type(*operand_types: Any) -> Vector | None:
    """Return the vector type that can hold all the operands, if there is one."""
    vector_types = {operand for operand in operand_types if isinstance(operand, Vector)}
    for candidate in vector_types or (MASK, INTS, FLOATS):
        if all(operand is candidate or candidate.can_hold(operand) for operand in operand_types):
            return candidate
    return None


def _define_binary(operators: Sequence[Any], emit: Emitter, result: Vector | None = None) -> None:
    def get_signature(*operand_types: Any) -> Any:
        if len(operand_types) != 2 or not any(isinstance(t, Vector) for t in operand_types):
            return None
        common_type = find_common_type(*operand_types)
        return common_type and (result or common_type)(*operand_types)

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        common_type = find_common_type(*signature.args)
        assert common_type
        pairs = zip(signature.args, operands, strict=True)
        vectors = (_emit_broadcast(context, builder, t, common_type, v) for t, v in pairs)
        return emit(builder, common_type, *vectors)

    classes = [(Vector, other) for other in (Vector, types.Number, types.Boolean)]
    classes += [(types.Number, Vector), (types.Boolean, Vector)]
    for operator in operators:
        numba_internals.define_operator(operator, classes, get_signature, lower)


def _make_arithmetic(int_opcode: str, float_opcode: str = "") -> Emitter:
    def emit(builder: Any, vector_type: Vector, left: Any, right: Any) -> Any:
        return getattr(builder, float_opcode if vector_type.is_float else int_opcode)(left, right)

    return emit


def make_comparison(symbol: str) -> Emitter:
    def emit(builder: Any, vector_type: Vector, left: Any, right: Any) -> Any:
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return (compare if vector_type.is_float else builder.icmp_signed)(symbol, left, right)

    return emit


_define_binary((op.add, op.iadd), _make_arithmetic("add", "fadd"))
_define_binary((op.sub, op.isub), _make_arithmetic("sub", "fsub"))
_define_binary((op.mul, op.imul), _make_arithmetic("mul", "fmul"))
_define_binary((op.truediv, op.itruediv), _make_arithmetic("", "fdiv"))
_define_binary((op.and_, op.iand), _make_arithmetic("and_"))
_define_binary((op.or_, op.ior), _make_arithmetic("or_"))
_define_binary((op.xor, op.ixor), _make_arithmetic("xor"))
_define_binary((op.lshift,), _make_arithmetic("shl"))
_define_binary((op.rshift,), _make_arithmetic("lshr"))
for _symbol, _operator in zip(
    ("<", "<=", ">", ">=", "==", "!="), (op.lt, op.le, op.gt, op.ge, op.eq, op.ne), strict=True
):
    _define_binary((_operator,), make_comparison(_symbol), MASK)
numba_internals.define_operator(
    op.invert,
    [(Vector,)],
    lambda operand: operand(operand) if operand in (INTS, MASK) else None,
    lambda _, builder, __, operands: builder.not_(operands[0]),
)
