"""Addresses on a GPU, where a handle holds its record's lane and indices.

A field may be in a register, in shared memory or in the block. That is decided when the kernel is
linked, so each field's address is a call (see compiler/addresses.py).
"""

from collections.abc import Sequence
from typing import Any

from fastlex.kernels import abi
from fastlex.kernels.simd.vectors import I64, emit_call
from fastlex.kernels.structures.handles import (
    BLOCK,
    COMMON_MEMBER_TYPES,
    HEADER,
    INDEX,
)
from fastlex.kernels.structures.layout import TABLES

LANE, *OUTER_INDICES = range(len(COMMON_MEMBER_TYPES), len(COMMON_MEMBER_TYPES) + 3)
MEMBER_TYPES = [*COMMON_MEMBER_TYPES, I64, I64, I64]
emit_pointer = abi.emit_global_pointer


def emit_block_members(builder: Any, block: Any, context: Any) -> list[Any]:
    return [block, context, *[I64(0)] * 4]


def emit_lane(builder: Any, handle: Any, lane: Any) -> Any:
    return builder.insert_value(
        handle, builder.add(builder.extract_value(handle, LANE), lane), LANE
    )


def emit_record(builder: Any, run: Any, table: str, indices: Sequence[Any]) -> Any:
    for index, member in zip(indices[:-1], OUTER_INDICES, strict=False):
        run = builder.insert_value(run, index, member)
    return run


def emit_field_address(builder: Any, handle: Any, table: str, field: str) -> Any:
    axis_count = len(TABLES[table].axes)
    indices = [*OUTER_INDICES[: axis_count - 1], INDEX] if axis_count else []
    arguments = [builder.extract_value(handle, m) for m in (BLOCK, HEADER, LANE, *indices)]
    return emit_call(builder, f"{abi.ADDRESS_PREFIX}{table}_{field}", abi.CELL_POINTER, arguments)
