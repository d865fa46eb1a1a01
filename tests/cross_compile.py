"""Linking and loading a kernel for another platform, in a subprocess because LLVM may abort."""

import ctypes
import sys
from types import SimpleNamespace

import llvmlite.binding as llvm

from fastlex.kernels.compiler.linking import link_kernel
from fastlex.kernels.runtime import cpu
from fastlex.kernels.target import Processor

WINDOWS = Processor("x86_64-pc-windows-msvc", "haswell", "+avx2")
MACOS = Processor("arm64-apple-darwin23.0.0", "apple-m1", "")
LINUX_ARM = Processor("aarch64-unknown-linux-gnu", "neoverse-v1", "+sve")
FAR_SYMBOL_ADDRESS = 2**20  # out of range of a relative call, as system libraries may be


def register_libc_symbols():
    """Register the Mach-O names of libc functions, so that Linux can run a macOS kernel."""
    for name in ("memset", "bzero"):
        llvm.add_symbol(f"_{name}", ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value)


def link_and_load_kernel(model, target, processor, program, constants):
    if processor == WINDOWS:
        llvm.targets.os = SimpleNamespace(name="nt")  # llvmlite chooses the format by it
    code = link_kernel(model, target, processor, program, constants)
    for name in ("_memset", "_bzero", "__chkstk"):  # the only symbols that a kernel may import
        llvm.add_symbol(name, FAR_SYMBOL_ADDRESS)
    if not ctypes.cast(cpu.CpuDevice(processor).load_kernel(code), ctypes.c_void_p):
        sys.exit("The kernel has no entry symbol.")
    return code


def emit_assembly(*arguments):
    llvm.TargetMachine.emit_object = lambda machine, module: machine.emit_assembly(module).encode()
    return link_kernel(*arguments)
