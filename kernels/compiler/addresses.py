"""Generating the address of a field of the state, which on a GPU may have a Placement.

The generated functions start with two pointers: the lane's element of the block's first row, and
the header. On a GPU the second points to the thread's context instead, which is an array of
pointers: to the header, to the thread's column of shared memory, and to one array per table that
has fields in registers. LLVM keeps such an array in registers if all its indices are constants.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from llvmlite import ir

from fastlex.kernels import abi
from fastlex.kernels.abi import CELL_POINTER
from fastlex.kernels.compiler.emitter import I32, I64
from fastlex.kernels.structures.layout import SHAREABLE_AXES, TABLES, Placement

TRUE = ir.IntType(1)(1)
HEADER_ENTRY, SHARED_ENTRY, FIRST_TABLE_ENTRY = range(3)


def emit_setting_call(builder: Any, name: str, header: Any = None) -> Any:
    """`header` defaults to the second argument of the function that is being built."""
    function = builder.module.get_global(abi.SETTING_PREFIX + name)
    return builder.call(function, [header or builder.function.args[1]])


def emit_context_address(builder: Any, context: Any, entry: int) -> Any:
    return builder.gep(builder.bitcast(context, CELL_POINTER.as_pointer()), [I64(entry)])


class AddressEmitter:
    """`array_sizes` has, by context entry, the int32 elements per thread."""

    def __init__(self, placements: Sequence[Placement], constants: Mapping[str, float]) -> None:
        tables = list(dict.fromkeys(p.table for p in placements if not p.is_shared))
        self.array_sizes = dict.fromkeys(range(SHARED_ENTRY, FIRST_TABLE_ENTRY + len(tables)), 0)
        self._has_one_row = constants.get(abi.SETTING_PREFIX + "agent_row_count") == 1
        self._locations: dict[tuple[str, str], tuple[Placement, int, int]] = {}
        for p in placements:
            entry = SHARED_ENTRY if p.is_shared else FIRST_TABLE_ENTRY + tables.index(p.table)
            self._locations[p.table, p.field] = p, entry, self.array_sizes[entry]
            self.array_sizes[entry] += math.prod(p.shape)

    def emit_state_address(
        self, builder: Any, pointers: Sequence[Any], key: tuple[str, str], indices: Sequence[Any]
    ) -> Any:
        """Return the address in the block of the field `key`, which is (table, field name)."""
        (block, header), (name, field_name), table = pointers, key, TABLES[key[0]]

        def get_setting(suffix: str) -> Any:
            return emit_setting_call(builder, f"{name}_{suffix}", header)

        row_size = emit_setting_call(builder, "block_size", header)
        field_stride = get_setting("field_stride") if table.struct_of_arrays else row_size
        terms = [(I64(table.get_field_index(field_name)), field_stride)]
        for position, (axis, index) in enumerate(zip(table.axes, indices, strict=True)):
            if self._has_one_row and axis in ("agents", *SHAREABLE_AXES):
                continue
            is_last = position == len(table.axes) - 1
            record_size = builder.mul(row_size, I64(table.record_stride))
            terms.append((index, record_size if is_last else get_setting(f"stride{position}")))
        offset = reduce(builder.add, (builder.mul(*term) for term in terms), get_setting("start"))
        return builder.gep(block, [offset], inbounds=True)

    def emit_placed_address(
        self, builder: Any, context: Any, key: tuple[str, str], indices: Sequence[Any], lane: Any
    ) -> Any:
        placement, entry, start = self._locations[key]
        offset = I32(0)
        for length, index in zip(placement.shape, indices, strict=True):
            if length > 1:
                offset = builder.add(builder.mul(offset, I32(length)), builder.trunc(index, I32))
        offset = builder.add(offset, I32(start))
        if placement.is_shared:
            row_size = builder.trunc(emit_setting_call(builder, "block_size", context), I32)
            offset = builder.add(builder.mul(offset, row_size), builder.trunc(lane, I32))
        array = builder.load(emit_context_address(builder, context, entry))
        return builder.gep(array, [offset])

    def emit_address(
        self, builder: Any, key: tuple[str, str], indices: Sequence[Any], lane: Any = None
    ) -> Any:
        """Return where the field is while the kernel runs. `lane` counts from the present one."""
        (block, header, *_), lane = builder.function.args, lane or I64(0)
        pointers = builder.gep(block, [lane], inbounds=True), header
        address = self.emit_state_address(builder, pointers, key, indices)
        if key not in self._locations:
            return address
        placement = self._locations[key][0]
        checks = [
            builder.icmp_unsigned("<", index, I64(length)) if is_partial else TRUE
            for index, length, is_partial in zip(
                indices, placement.shape, placement.is_partial, strict=True
            )
        ]
        if all(check is TRUE for check in checks[:-1]):
            placed_address = self.emit_placed_address(builder, header, key, indices, lane)
        else:
            # Select the start of the row, which a loop over the last axis then does only once.
            row = *indices[:-1], I64(0)
            start = builder.select(
                reduce(builder.and_, checks[:-1]),
                self.emit_placed_address(builder, header, key, row, lane),
                self.emit_state_address(builder, pointers, key, row),
            )
            offset = builder.mul(indices[-1], emit_setting_call(builder, "block_size"))
            placed_address = builder.gep(start, [offset])
        return builder.select([TRUE, *checks][-1], placed_address, address)
