"""The decorators that compile a function, and the target that this process compiles for."""

from collections.abc import Callable
from typing import Any

from numba import njit, types

from fastlex.kernels.simd.numba_internals import ignore_literal_arguments, intrinsic
from fastlex.kernels.target import Target

TARGET = Target.from_environment()
LANE_COUNT = TARGET.lane_count

_OPTIONS = {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
}


def _make_dispatcher[F: Callable[..., Any]](function: F, **options: bool) -> F:
    dispatcher = njit(**_OPTIONS, **options)(function)
    ignore_literal_arguments(dispatcher)
    return dispatcher


def jit_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a function, and inline it into its callers."""
    return _make_dispatcher(function, forceinline=True)


@intrinsic
def _mark_noinline(_: Any) -> Any:
    return types.void(), lambda _, builder, *__: builder.function.attributes.add("noinline")


def jit_noinline[F: Callable[..., Any]](function: F) -> F:
    """Compile a rarely called function separately, so that it takes no registers from hot loops."""
    body = jit_inline(function)
    if TARGET.is_gpu:  # a call on a GPU spills registers to local memory
        return body

    def call_body(*arguments: Any) -> Any:
        _mark_noinline()
        return body(*arguments)

    call_body.__qualname__ = function.__name__
    return _make_dispatcher(call_body, forceinline=False)  # type: ignore[return-value]
