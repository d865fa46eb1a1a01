"""Operations between the threads of one GPU block. compiler/threads.py defines their symbols.

All threads of the block must call `shuffle` and `barrier` together, so never under a condition that
can differ between them.
"""

from typing import Any

from numba import types

from fastlex.kernels import abi
from fastlex.kernels.simd.functions import make_definition
from fastlex.kernels.simd.numba_internals import intrinsic
from fastlex.kernels.simd.vectors import I32, INTS, MASK, emit_call


def _define_call(symbol: str, result_type: Any, *argument_types: Any) -> Any:
    def emit(builder: Any, *arguments: Any) -> Any:
        function_result = getattr(result_type, "llvm_type", I32)
        return emit_call(builder, symbol, function_result, arguments)

    return make_definition(result_type, argument_types, emit)


@intrinsic
def get_thread_index(_: Any) -> Any:
    """Return the index within the block."""
    return _define_call(abi.THREAD_INDEX_SYMBOL, types.int32)


@intrinsic
def shuffle(_: Any, value: Any, source: Any) -> Any:
    """Return the `value` of the thread at the position `source % 32` in this thread's warp."""
    return _define_call(abi.SHUFFLE_SYMBOL, INTS, INTS, INTS)


@intrinsic
def barrier(_: Any, flag: Any) -> Any:
    """Wait for the block's threads and their stores, and return whether any has passed True."""
    return _define_call(abi.BARRIER_SYMBOL, MASK, MASK)


@intrinsic
def atomic_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to an element of an integer array, and return its old value."""

    def emit(builder: Any, base: Any, offset: Any, value: Any) -> Any:
        return builder.atomic_rmw("add", builder.gep(base, [offset]), value, "monotonic")

    return make_definition(array.dtype, (array, types.int64, array.dtype), emit)
