"""Moving the selected lanes of a vector to its start."""

from typing import Any

from llvmlite import ir

from fastlex.kernels.simd.functions import emit_elements, emit_lane_bits
from fastlex.kernels.simd.jit import LANE_COUNT
from fastlex.kernels.simd.vectors import I32, I64, INTS, emit_call

MAX_TABLE_LANES = 8  # the table has 2**LANE_COUNT rows


def _get_permutation_table(module: Any) -> Any:
    """Return a constant int8 [mask bits, lane], in which the selected lanes' indices come first."""
    name, row_type = "compress_permutations", ir.VectorType(ir.IntType(8), LANE_COUNT)
    if name not in module.globals:
        rows = ir.Constant.literal_array(
            [
                row_type(sorted(range(LANE_COUNT), key=lambda lane: ~bits >> lane & 1))
                for bits in range(2**LANE_COUNT)
            ]
        )
        table = ir.GlobalVariable(module, rows.type, name)
        table.initializer, table.global_constant, table.linkage = rows, True, "internal"
    return module.globals[name]


def emit_compress(builder: Any, vector: Any, mask: Any) -> Any:
    """Return an int32 vector that starts with the lanes in `mask`. The others are unspecified."""
    if LANE_COUNT == 1:
        return vector
    result = vector.type(ir.Undefined)
    if LANE_COUNT > MAX_TABLE_LANES:
        symbol = f"llvm.experimental.vector.compress.{INTS.suffix}"
        return emit_call(builder, symbol, vector.type, [vector, mask, result])
    # Without AVX-512, that intrinsic goes lane by lane. LLVM turns this loop into one permutation.
    table, bits = _get_permutation_table(builder.module), emit_lane_bits(builder, mask)
    indices = builder.zext(builder.load(builder.gep(table, [I64(0), bits])), vector.type)
    for lane, index in enumerate(emit_elements(builder, indices)):
        result = builder.insert_element(result, builder.extract_element(vector, index), I32(lane))
    return result
