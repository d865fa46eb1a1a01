"""Attribute access to the tables of layout.py from compiled code.

`agent = run.agent[i]` is a handle to a record: `agent.x` loads one row, and `agent.x = ...` stores
it. `agent.index` is `i`, and a record can stand for its index, as in `run.situation[agent, 0]`.
A run also has its arrays and settings as attributes. A parameter is an attribute of the agent if it
can differ by role, and otherwise of the run.

A handle has one of three views. In the "row" view, fields are vectors. In the "lane" view
(`view_lane`), they are one lane's scalars. In the "gather" view (`view_gathered`), each lane reads
at its own offset.
"""

import operator
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from fastlex.kernels import abi
from fastlex.kernels.simd import TARGET, numba_internals
from fastlex.kernels.simd.functions import emit_gather, make_definition
from fastlex.kernels.simd.numba_internals import intrinsic, make_struct, unpack_struct
from fastlex.kernels.simd.vectors import FLOATS, I64, INTS, emit_call
from fastlex.kernels.structures import layout
from fastlex.kernels.structures.handles import (
    INDEX,
    emit_agent_arguments,
    emit_setting,
)
from fastlex.kernels.structures.layout import TABLES

if TARGET.is_gpu:
    from fastlex.kernels.structures import thread_handles as device
else:
    from fastlex.kernels.structures import vector_handles as device  # type: ignore[no-redef]

_HEADER_NAMES = layout.get_header_names(TARGET)
_COLUMN_NAMES = [f"{measure}_column" for measure in TARGET.measures]


class Handle(types.Type):
    """A record or, before it is indexed, a table."""

    def __init__(self, table: str, view: str, *, is_record: bool = True) -> None:
        self.table, self.view, self.is_record = table, view, is_record
        self.llvm_type = ir.LiteralStructType(
            device.MEMBER_TYPES + [INTS.llvm_type] * (view == "gather")
        )
        super().__init__(f"{table}_{view}{'' if is_record else '_table'}")

    def _get_value_type(self, dtype: str) -> Any:
        vector_type = FLOATS if dtype == "float" else INTS
        return vector_type.scalar_type if self.view == "lane" or dtype == "scalar" else vector_type

    def get_attribute_type(self, name: str) -> Any:
        if not self.is_record:
            return None
        if field := TABLES[self.table].fields.get(name):
            return self._get_value_type(field.dtype)
        if name in TARGET.lane_parameters:
            owner = "agent" if name in TARGET.agent_parameters else "run"
            dtype = "float" if name in TARGET.float_parameters else "int"
            return self._get_value_type(dtype) if self.table == owner else None
        if self.table != "run":
            return types.int64 if name == "index" else None
        if name in TABLES:
            return Handle(name, self.view, is_record=False)
        if name in layout.ARRAYS:
            return types.CPointer(getattr(types, layout.ARRAYS[name]))
        return types.int64 if name in (*_HEADER_NAMES, *_COLUMN_NAMES, "subset_index") else None


def _emit_parameter(builder: Any, owner: Handle, handle: Any, name: str, llvm_type: Any) -> Any:
    block, header, index = emit_agent_arguments(builder, handle)
    index = index if owner.table == "agent" else I64(0)
    if owner.view != "lane" or TARGET.is_gpu:
        return emit_call(builder, abi.PARAMETER_PREFIX + name, llvm_type, [block, header, index])
    row = layout.get_parameter_row(TARGET.lane_parameters.index(name))
    get_setting = partial(emit_setting, builder, handle)
    return abi.emit_parameter_load(builder, get_setting, (block, index, row), llvm_type)


def _emit_column(builder: Any, run: Any, position: Any) -> Any:
    columns = device.emit_pointer(
        builder, emit_setting(builder, run, "series_columns"), abi.CELL_POINTER
    )
    start = builder.mul(builder.extract_value(run, INDEX), I64(layout.get_column_stride(TARGET)))
    return builder.sext(builder.load(builder.gep(columns, [builder.add(start, position)])), I64)


def _emit_field_address(builder: Any, handle: Any, table: str, field: str, llvm_type: Any) -> Any:
    address = device.emit_field_address(builder, handle, table, field)
    return builder.bitcast(address, llvm_type.as_pointer())


def _emit_load(context: Any, builder: Any, handle_type: Handle, handle: Any, name: str) -> Any:
    result_type, table = handle_type.get_attribute_type(name), handle_type.table
    llvm_type = context.get_value_type(result_type)
    if name in TABLES[table].fields:
        address = _emit_field_address(builder, handle, table, name, llvm_type)
        if handle_type.view == "gather":
            offsets = builder.extract_value(handle, len(device.MEMBER_TYPES))
            return emit_gather(builder, address, offsets, result_type)
        value = builder.load(address, align=abi.get_alignment(llvm_type), typ=llvm_type)
        return abi.set_tbaa_metadata(value, f"{table}.{name}")
    if name in ("index", "subset_index"):
        return builder.extract_value(handle, INDEX)
    if name in TARGET.lane_parameters:
        return _emit_parameter(builder, handle_type, handle, name, llvm_type)
    if name in _COLUMN_NAMES:
        return _emit_column(builder, handle, I64(_COLUMN_NAMES.index(name)))
    if name in TABLES:
        return handle
    value = emit_setting(builder, handle, name)
    return device.emit_pointer(builder, value, llvm_type) if name in layout.ARRAYS else value


def _emit_store(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    (handle_type, value_type), (handle, value) = signature.args, values
    value = context.cast(builder, value, value_type, handle_type.get_attribute_type(name))
    address = _emit_field_address(builder, handle, handle_type.table, name, value.type)
    store = builder.store(value, address, align=abi.get_alignment(value.type))
    abi.set_tbaa_metadata(store, f"{handle_type.table}.{name}")


def _get_index_signature(table: Any, index: Any) -> Any:
    if not isinstance(table, Handle) or table.is_record:
        return None
    parts = index if len(TABLES[table.table].axes) > 1 else [index]
    index_types = [part if isinstance(part, Handle) else types.int64 for part in parts]
    index_type = types.BaseTuple.from_types(index_types) if parts is index else index_types[0]
    return Handle(table.table, table.view)(table, index_type)


def _emit_record(_: Any, builder: Any, signature: Any, values: Any) -> Any:
    name, (run, index) = signature.args[0].table, values
    parts = unpack_struct(builder, index) if len(TABLES[name].axes) > 1 else [index]
    indices = [part if part.type == I64 else builder.extract_value(part, INDEX) for part in parts]
    return builder.insert_value(device.emit_record(builder, run, name, indices), indices[-1], INDEX)


numba_internals.define_representation(Handle)
numba_internals.define_attributes(Handle, Handle.get_attribute_type, _emit_load, _emit_store)
numba_internals.define_operator(
    operator.getitem, [(Handle, types.Any)], _get_index_signature, _emit_record
)


@intrinsic
def view_block(_: Any, block: Any, header: Any) -> Any:
    """Return the run handle of a block. The arguments are addresses or, on a GPU, pointers."""
    handle_type = Handle("run", "row")

    def emit(builder: Any, block: Any, header: Any) -> Any:
        members = device.emit_block_members(builder, block, header)
        return make_struct(builder, members, handle_type.llvm_type)

    return make_definition(handle_type, (block, header), emit)


@intrinsic
def view_lane(_: Any, record: Any, lane: Any) -> Any:
    """Return a handle to one lane of a record, or of a run and all its tables."""
    return make_definition(Handle(record.table, "lane"), (record, types.int64), device.emit_lane)


@intrinsic
def view_index(_: Any, record: Any, index: Any) -> Any:
    """Return a run with another `subset_index` or, on a GPU, any record with another `index`."""

    def emit(builder: Any, handle: Any, index: Any) -> Any:
        return builder.insert_value(handle, index, INDEX)

    return make_definition(record, (record, types.int64), emit)


@intrinsic
def get_counter_column(_: Any, run: Any, counter_index: Any) -> Any:
    """Return for one of the world's counters what `run.NAME_column` is for a measure."""

    def emit(builder: Any, handle: Any, index: Any) -> Any:
        return _emit_column(builder, handle, builder.add(index, I64(len(_COLUMN_NAMES))))

    return make_definition(types.int64, (run, types.int64), emit)


@intrinsic
def view_gathered(_: Any, record: Any, offsets: Any) -> Any:
    """Return a read-only handle. `offsets` count int32 elements from the record's lane 0."""

    def emit(builder: Any, handle: Any, offsets: Any) -> Any:
        return make_struct(builder, [*unpack_struct(builder, handle), offsets])

    return make_definition(Handle(record.table, "gather"), (record, INTS), emit)
