"""Addresses on a CPU, where a handle holds its record's address. Each step adds an offset."""

from collections.abc import Sequence
from typing import Any

from fastlex.kernels import abi
from fastlex.kernels.simd import LANE_COUNT
from fastlex.kernels.simd.vectors import I64
from fastlex.kernels.structures.handles import (
    BLOCK,
    COMMON_MEMBER_TYPES,
    emit_setting,
)
from fastlex.kernels.structures.layout import TABLES

ADDRESS = len(COMMON_MEMBER_TYPES)
MEMBER_TYPES = [*COMMON_MEMBER_TYPES, abi.CELL_POINTER]


def emit_pointer(builder: Any, address: Any, pointer_type: Any) -> Any:
    return builder.inttoptr(address, pointer_type)


def emit_block_members(builder: Any, block_address: Any, header_address: Any) -> list[Any]:
    block = emit_pointer(builder, block_address, abi.CELL_POINTER)
    return [block, emit_pointer(builder, header_address, abi.HEADER_POINTER), I64(0), block]


def _emit_offset(builder: Any, handle: Any, offset: Any, member: int = ADDRESS) -> Any:
    address = builder.gep(builder.extract_value(handle, member), [offset], inbounds=True)
    return builder.insert_value(handle, address, member)


def emit_address(builder: Any, handle: Any, offset: Any) -> Any:
    """Return a pointer `offset` int32 elements after a handle's address."""
    return builder.extract_value(_emit_offset(builder, handle, offset), ADDRESS)


def emit_lane(builder: Any, handle: Any, lane: Any) -> Any:
    return _emit_offset(builder, _emit_offset(builder, handle, lane), lane, BLOCK)


def emit_record(builder: Any, run: Any, table: str, indices: Sequence[Any]) -> Any:
    handle = _emit_offset(builder, run, emit_setting(builder, run, f"{table}_start"))
    strides = [emit_setting(builder, run, f"{table}_stride{i}") for i in range(len(indices) - 1)]
    strides.append(I64(TABLES[table].record_stride * LANE_COUNT))
    for index, stride in zip(indices, strides, strict=True):
        handle = _emit_offset(builder, handle, builder.mul(index, stride))
    return handle


def emit_field_address(builder: Any, handle: Any, table: str, field: str) -> Any:
    stride = I64(LANE_COUNT)
    if TABLES[table].struct_of_arrays:
        stride = emit_setting(builder, handle, f"{table}_field_stride")
    index = I64(TABLES[table].get_field_index(field))
    return emit_address(builder, handle, builder.mul(stride, index))
