"""Numba's compiler, reduced to what the kernels need. Check it before allowing a new Numba release.

The kernels have no exceptions, reference counts, NumPy arrays, closures, generators or `with`
blocks. Numba's support for those takes about half of its time.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache
from importlib import import_module
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import base, cgutils, errors, postproc, transforms, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler import Compiler
from numba.core.cpu import CPUContext
from numba.core.targetconfig import ConfigStack
from numba.core.typing import Context, mathdecl
from numba.cpython import mathimpl

_PASSES = (
    untyped_passes.TranslateByteCode(),
    untyped_passes.FixupArgs(),
    untyped_passes.IRProcessing(),
    untyped_passes.GenericRewrites(),  # for constant indices into tuples
    untyped_passes.ReconstructSSA(),
    typed_passes.NopythonTypeInference(),
    typed_passes.PreLowerStripPhis(),
    typed_passes.NativeLowering(),
    typed_passes.NoPythonBackend(),
)


def _run_passes(compiler: Any) -> Any:
    """Compile one function without Numba's pass manager, which checks the IR after every pass."""
    with ConfigStack().enter(compiler.state.flags):
        for compiler_pass in _PASSES:
            compiler_pass.run_pass(compiler.state)
    return compiler.state.cr


def _canonicalize_loops(processor: Any, **_: bool) -> None:
    """Give each loop one back edge, which makes faster kernels. Skip the variables' lifetimes."""
    processor.func_ir.blocks = transforms.canonicalize_cfg(processor.func_ir.blocks)


def _make_call_emitter(callee: Any, _: Any) -> Callable[..., Any]:
    """Return the emitter of calls to the function descriptor `callee`, without a status check."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        function = context.declare_function(builder.module, callee)
        result_type, exception_type = function.function_type.args[:2]
        result = cgutils.alloca_once(builder, result_type.pointee)
        arguments = context.get_arg_packer(callee.argtypes).as_arguments(builder, values)
        builder.call(function, [result, exception_type(None), *arguments])
        return context.get_returned_value(builder, callee.restype, builder.load(result))

    vars(emit).update(signature=callee.argtypes)
    return emit


def _cache_call_types(type_class: Any) -> None:
    """Resolve each function of `type_class` once per tuple of argument types, not at every call."""
    resolve = type_class.get_call_type

    @cache
    def resolve_once(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        return resolve(function, context, arguments, dict(keywords))

    type_class.get_call_type = lambda function, context, arguments, keywords: resolve_once(
        function, context, tuple(arguments), tuple(dict(keywords).items())
    )


def _register_only_scalars() -> None:
    """Numba would import and register its support for NumPy, strings and containers too."""
    for name in ("builtins", "iterators", "numbers", "rangeobj", "tupleobj"):
        import_module(f"numba.cpython.{name}")
    Context.load_additional_registries = lambda self: self.install_registry(mathdecl.registry)
    CPUContext.load_additional_registries = lambda self: self.install_registry(mathimpl.registry)


def _reduce_compiler(modules: list[Any]) -> None:
    """Make Numba append each function's LLVM module to `modules`, and skip all other work."""
    # Numba would link a copy of all callees into each function, and generate machine code for it.
    JITCodeLibrary.add_ir_module = lambda _, part: modules.append(llvm.parse_assembly(str(part)))
    JITCodeLibrary.finalize = JITCPUCodegen.set_env = CPUContext.post_lowering = lambda *_: None
    Compiler._compile_core = _run_passes
    postproc.PostProcessor.run = _canonicalize_loops
    base.BaseContext.get_abi_sizeof = lambda *_: 0  # only debug information uses it
    base.user_function = _make_call_emitter
    base._has_loc = cache(base._has_loc)
    errors.WarningsFixer.catch_warnings = lambda *_, **__: nullcontext()
    llvm.ffi.lib._lock._cblist.clear()  # Numba would broadcast an event around each call to LLVM
    _register_only_scalars()
    _cache_call_types(types.Function)
    _cache_call_types(types.Dispatcher)


def _link_modules(modules: Sequence[Any]) -> Any:
    """Link recursively by halves, since each `link_in` takes time linear in its destination."""
    if len(modules) == 1:
        return modules[0]
    middle = len(modules) // 2
    module = _link_modules(modules[middle:])
    module.link_in(_link_modules(modules[:middle]))
    return module


def translate_to_llvm(exports: Mapping[str, tuple[Any, tuple[Any, ...]]]) -> Any:
    """Return one unoptimised LLVM module that holds each function once.

    `exports` maps symbol names to a compiled function and its argument types. This disables
    Numba's code generation for the rest of the process.
    """
    modules: list[Any] = []
    _reduce_compiler(modules)
    for function, argument_types in exports.values():
        function.compile(argument_types)
    module = _link_modules(modules)
    for symbol, (function, argument_types) in exports.items():  # last, since exports have callers
        module.get_function(function.overloads[argument_types].fndesc.mangled_name).name = symbol
    module.verify()
    return module
