"""The first stage of compiling: Numba translates the model to LLVM IR for one vector width.

The rules, the world, settings and parameters remain undefined functions, which linking.py resolves.
"""

import llvmlite.binding as llvm
from numba import types

from fastlex.kernels import rng
from fastlex.kernels.abi import EXPORT_PREFIX
from fastlex.kernels.compiler.linking import internalize_symbols
from fastlex.kernels.main_loop import advance_blocks, advance_thread
from fastlex.kernels.simd import TARGET, elementary
from fastlex.kernels.simd.numba_pipeline import translate_to_llvm
from fastlex.kernels.simd.vectors import FLOATS, INTS

BLOCK_TYPES = (types.int64,) * 4
THREAD_TYPES = types.CPointer(types.int32), types.CPointer(types.int64), types.int64
EXPORTS = {
    "exp": (elementary.exp, (FLOATS,)),
    "log": (elementary.log, (FLOATS,)),
    "power": (elementary.power, (FLOATS, FLOATS)),
    "hash_bits": (rng.hash_bits, (INTS, INTS)),
    "sample_uniform": (rng.sample_uniform, (INTS,)),
    "sample_large_int": (rng.sample_large_int, (INTS, INTS)),
    "sample_bernoulli": (rng.sample_bernoulli, (INTS, FLOATS)),
    "advance": (advance_thread, THREAD_TYPES) if TARGET.is_gpu else (advance_blocks, BLOCK_TYPES),
}


def translate_model() -> bytes:
    """Return bitcode that is inlined but not optimised, since constants are still unknown."""
    exports = {EXPORT_PREFIX + name: export for name, export in EXPORTS.items()}
    module = translate_to_llvm(exports)
    internalize_symbols(module, set(exports))
    # Each inlined call would get alias scopes for its result pointer, which SROA removes anyway.
    llvm.set_option("", "-enable-noalias-to-md-conversion=false")
    passes = llvm.create_new_module_pass_manager()
    if not TARGET.is_gpu:  # inlining is faster after these, but the GPU kernel would spill
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    if not TARGET.is_gpu:  # every link would repeat this work
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
    machine = llvm.Target.from_default_triple().create_target_machine()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module.as_bitcode()
