"""Generating a GPU thread's entry point, its fields' addresses, and the calls of simd/threads.py.

The kernel's argument is the header, followed by the address of the state and the step to stop at.
For a processor that is no GPU, the entry point takes a pointer to that array and a block's index,
and the caller provides the calls. The tests run the threads as coroutines in that way.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

from llvmlite import ir

from fastlex.kernels import abi
from fastlex.kernels.abi import CELL_POINTER, HEADER_POINTER
from fastlex.kernels.compiler import addresses
from fastlex.kernels.compiler.addresses import AddressEmitter, emit_setting_call
from fastlex.kernels.compiler.emitter import I32, I64, define_function, emit_external_call
from fastlex.kernels.structures import layout
from fastlex.kernels.structures.layout import TABLES, Placement
from fastlex.kernels.target import ENTRY_SYMBOL, WARP_SIZE, Target

THREAD_SYMBOL = "thread_main"
SHARED_SPACE = 3
_WARP_BARRIER = """
  call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %any = call i1 @llvm.nvvm.vote.any.sync(i32 -1, i1 %flag)"""
# Unlike LLVM's intrinsic, this barrier does not require a warp's threads to be converged.
_BLOCK_BARRIER = """
  %any = call i1 asm sideeffect "barrier.red.or.pred $0, 0, $1;", "=b,b,~{memory}"(i1 %flag)
    convergent"""


def define_field_addresses(module: Any, emitter: AddressEmitter) -> None:
    """Define what structures/records.py calls: (block, context, lane, one index per axis)."""
    for name, table in TABLES.items():
        argument_types = [CELL_POINTER, HEADER_POINTER, I64, *[I64] * len(table.axes)]
        for field_name in table.fields:
            symbol = f"{abi.ADDRESS_PREFIX}{name}_{field_name}"
            builder = define_function(module, symbol, CELL_POINTER, argument_types)
            _, _, lane, *indices = builder.function.args
            builder.ret(emitter.emit_address(builder, (name, field_name), indices, lane))


def _emit_context(builder: Any, emitter: AddressEmitter, block_size: int, thread: Any) -> Any:
    entries = builder.alloca(ir.ArrayType(CELL_POINTER, len(emitter.array_sizes) + 1))
    context = builder.bitcast(entries, HEADER_POINTER)
    pointers = {addresses.HEADER_ENTRY: builder.function.args[0]}
    for entry, size in emitter.array_sizes.items():
        if entry == addresses.SHARED_ENTRY:
            array_type = ir.ArrayType(I32, max(1, size * block_size))
            memory = ir.GlobalVariable(builder.module, array_type, "shared", SHARED_SPACE)
            memory.initializer = array_type(ir.Undefined)
            pointers[entry] = builder.gep(builder.addrspacecast(memory, CELL_POINTER), [thread])
        else:
            pointers[entry] = builder.alloca(ir.ArrayType(I32, size))
    for entry, pointer in pointers.items():
        address = addresses.emit_context_address(builder, context, entry)
        builder.store(builder.bitcast(pointer, CELL_POINTER), address)
    return context


def _emit_copies(
    builder: Any, emitter: AddressEmitter, pointers: Any, placement: Placement, is_load: bool
) -> None:
    key = placement.table, placement.field
    for position in product(*map(range, placement.shape)):
        indices = list(map(I64, position))
        stored = emitter.emit_state_address(builder, pointers, key, indices)
        placed = emitter.emit_placed_address(builder, pointers[1], key, indices, I64(0))
        source, destination = (stored, placed) if is_load else (placed, stored)
        builder.store(builder.load(source), destination)


def define_thread_function(
    module: Any,
    target: Target,
    emitter: AddressEmitter,
    placements: Sequence[Placement],
    block_size: int,
) -> None:
    """`block_size` is 0 if the kernel serves any, and then has no `placements`."""
    builder = define_function(module, THREAD_SYMBOL, ir.VoidType(), [HEADER_POINTER, I64])
    (arguments, block_index), header_length = (
        builder.function.args,
        len(layout.get_header_names(target)),
    )
    state, stop = (builder.load(builder.gep(arguments, [I64(header_length + i)])) for i in range(2))
    thread = builder.zext(emit_external_call(builder, abi.THREAD_INDEX_SYMBOL, I32), I64)
    context = _emit_context(builder, emitter, block_size, thread)
    row_count, row_size = (
        emit_setting_call(builder, n, context) for n in ("block_row_count", "block_size")
    )
    offset = builder.add(builder.mul(builder.mul(block_index, row_count), row_size), thread)
    pointers = builder.gep(abi.emit_global_pointer(builder, state, CELL_POINTER), [offset]), context
    persistent = [
        p
        for p in placements
        if p.table in layout.PERSISTENT_TABLES and not TABLES[p.table].fields[p.field].is_temporary
    ]
    for placement in placements:  # also scratch fields, since shared memory starts with any values
        _emit_copies(builder, emitter, pointers, placement, is_load=True)
    unused = builder.alloca(ir.ArrayType(CELL_POINTER, 2))
    emit_external_call(builder, abi.EXPORT_PREFIX + "advance", I32, unused, unused, *pointers, stop)
    for placement in persistent:
        _emit_copies(builder, emitter, pointers, placement, is_load=False)
    builder.ret_void()


def get_host_definitions() -> str:
    return f"""
declare void @{THREAD_SYMBOL}(ptr, i64)
define void @{ENTRY_SYMBOL}(ptr %arguments, i64 %block) {{
  call void @{THREAD_SYMBOL}(ptr %arguments, i64 %block)
  ret void
}}"""


def get_gpu_definitions(target: Target, block_size: int) -> str:
    """A block of 512 threads can have 128 registers each. With one warp, shared memory limits."""
    is_one_warp, length = block_size == WARP_SIZE, len(layout.get_header_names(target)) + 2
    return f"""
declare void @{THREAD_SYMBOL}(ptr, i64)
define ptx_kernel void @{ENTRY_SYMBOL}(ptr byval([{length} x i64]) align 8 %arguments)
    "nvvm.maxnreg"="{168 if is_one_warp else 128}" {{
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %index = zext i32 %block to i64
  call void @{THREAD_SYMBOL}(ptr %arguments, i64 %index)
  ret void
}}
define i32 @{abi.THREAD_INDEX_SYMBOL}() {{
  %index = call range(i32 0, {block_size or 1024}) i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  ret i32 %index
}}
define i32 @{abi.SHUFFLE_SYMBOL}(i32 %value, i32 %source) convergent {{
  %other = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %value, i32 %source, i32 31)
  ret i32 %other
}}
define i1 @{abi.BARRIER_SYMBOL}(i1 %flag) convergent {{
  {_WARP_BARRIER if is_one_warp else _BLOCK_BARRIER}
  ret i1 %any
}}"""
