"""The second stage of compiling: linking rules and constants in, and optimising for a processor."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import llvmlite.binding as llvm

from fastlex.kernels.abi import (
    ADDRESS_PREFIX,
    EXPORT_PREFIX,
    PARAMETER_PREFIX,
    RULE_PREFIX,
    SETTING_PREFIX,
    THREAD_PREFIX,
    WORLD_PREFIX,
)
from fastlex.kernels.compiler import threads
from fastlex.kernels.compiler.codegen import generate_module
from fastlex.kernels.frontend.program import Program
from fastlex.kernels.structures.layout import Placement
from fastlex.kernels.target import ENTRY_SYMBOL, Processor, Target

WRITABLE_SYMBOL = "fastlex_writable"
# Calling memset needs a global offset table, which llvmlite allocates only beside writable data.
WRITABLE_DATA = f"@{WRITABLE_SYMBOL} = global i64 1"
LINKED_PREFIXES = (
    RULE_PREFIX,
    WORLD_PREFIX,
    SETTING_PREFIX,
    PARAMETER_PREFIX,
    ADDRESS_PREFIX,
    THREAD_PREFIX,
)
# It takes the addresses of the state and the header, a count of blocks, and a step.
CPU_ENTRY = f"""
declare i32 @{EXPORT_PREFIX}advance(ptr, ptr, i64, i64, i64, i64)
; The stack is aligned so that no spilled vector straddles two cache lines.
define void @{ENTRY_SYMBOL}(i64 %state, i64 %header, i64 %blocks, i64 %stop) alignstack(64) {{
  %out = alloca [2 x ptr]
  call i32 @{EXPORT_PREFIX}advance(
    ptr %out, ptr %out, i64 %state, i64 %header, i64 %blocks, i64 %stop)
  ret void
}}"""


def internalize_symbols(module: Any, roots: set[str]) -> None:
    """Give all symbols except `roots` internal linkage, so that LLVM may change or drop them."""
    for value in (*module.global_variables, *module.functions):
        if not value.is_declaration and value.name not in roots:
            value.linkage = "internal"


def create_target_machine(processor: Processor) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # The small code model is faster, but Windows and macOS can load only the JIT's default.
    is_small = processor.is_gpu or "linux" in processor.triple
    return llvm.Target.from_triple(processor.triple).create_target_machine(
        processor.name,
        processor.features,
        opt=3,
        reloc="pic" if is_small else "default",
        codemodel="small" if is_small else "jitdefault",
        jit=not processor.is_gpu,
    )


def _reduce_optimization(tuning: Any) -> None:
    """Trade speed for link time in the general kernel, which only short batches finish on."""
    tuning.speed_level, tuning.loop_unrolling = 1, False
    for option in ("-disable-lsr", "-post-RA-scheduler=false", "-unswitch-threshold=0"):
        llvm.set_option("", option)


def _prevent_masked_stores(module: Any) -> Any:
    """Stop LLVM from making `x = where(..., x)` a masked store, which is slow on AMD with AVX2."""
    return llvm.parse_assembly(str(module).replace("store <8 x", "store volatile <8 x"))


def link_kernel(
    model: bytes,
    target: Target,
    processor: Processor,
    program: Program,
    constants: Mapping[str, float],
    placements: Sequence[Placement] = (),
) -> bytes:
    """Return object code or PTX. This sets global LLVM options, so call it in a subprocess."""
    machine, module = create_target_machine(processor), llvm.parse_bitcode(model)
    module.triple, module.data_layout = processor.triple, str(machine.target_data)
    block_size_symbol = SETTING_PREFIX + "block_size"
    if not target.is_gpu:
        constants, entry = {**constants, block_size_symbol: target.lane_count}, CPU_ENTRY
    elif processor.is_gpu:
        entry = threads.get_gpu_definitions(target, int(constants.get(block_size_symbol, 0)))
    else:
        entry = threads.get_host_definitions()
    definitions = str(generate_module(target, program, constants, placements))
    for text in (re.sub(r"(?m)^target .*", "", definitions), WRITABLE_DATA, entry):
        module.link_in(llvm.parse_assembly(text))
    internalize_symbols(module, {ENTRY_SYMBOL, WRITABLE_SYMBOL})
    for function in module.functions:
        if function.name.startswith(LINKED_PREFIXES) and not function.is_declaration:
            function.add_function_attribute("alwaysinline")

    llvm.set_option("", "-unroll-runtime=false")  # the loops are short
    if target.avx512:  # it has the registers for a whole tile of agents
        llvm.set_option("", "-unroll-threshold=1500")
    if target.is_gpu:
        llvm.set_option("", "-disable-lsr")  # it keeps a pointer per field, and so spills
        llvm.set_option("", "-unroll-allow-partial=false")
        llvm.set_option("", f"-unroll-threshold-aggressive={1200 if placements else 40}")
        # Peeling the iterations whose slots are in shared memory gives them constant addresses.
        llvm.set_option("", f"-unroll-peel-max-count={12 if placements else 0}")
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.slp_vectorization = tuning.loop_vectorization = False  # it is vectorised already
    if not target.is_gpu and constants.keys() == {block_size_symbol}:
        _reduce_optimization(tuning)
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    if target.lane_count == 8:
        module = _prevent_masked_stores(module)
    if not processor.is_gpu:
        return machine.emit_object(module)
    # The driver would unroll the remaining loops, which are short or rare.
    header_end = ".address_size 64"
    return (
        machine.emit_assembly(module)
        .replace(header_end, f'{header_end}\n.pragma "nounroll";')
        .encode()
    )
