"""Loading and running kernels on the host's processor."""

import ctypes
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from fastlex.kernels.compiler.registry import Launch
from fastlex.kernels.target import ENTRY_SYMBOL, Processor

_ENTRY_TYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)


def get_host_processor() -> Processor:
    features = llvm.get_host_cpu_features()
    flags = features.flatten() + (",-prefer-256-bit" if features.get("avx512f") else "")
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), flags)


def get_max_lane_count(processor: Processor) -> int:
    features = processor.features.split(",")
    return 16 if "+avx512f" in features else 8 if "+avx2" in features else 4


class CpuDevice:
    """Both a Device and its Memory: kernels work on the NumPy arrays, and release the GIL."""

    batch_bytes = 2**28

    def __init__(self, processor: Processor) -> None:
        self.processor = processor
        self._linkers: list[Any] = []  # each owns the memory of a kernel

    def load_kernel(self, code: bytes) -> Any:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(self.processor.triple).create_target_machine()
        # llvmlite's memory manager keeps code and constants adjacent, for the small code model.
        linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
        linker.add_object_file(llvm.ObjectFileRef.from_data(code))
        linker.finalize_object()
        self._linkers.append(linker)
        return _ENTRY_TYPE(linker.get_function_address(ENTRY_SYMBOL))

    def create_memory(self) -> CpuDevice:
        return self

    def allocate_state(self, buffer: np.ndarray, row_count: int) -> int:
        return buffer.ctypes.data

    def upload_state(self, buffer: np.ndarray, row_count: int) -> None:
        """Do nothing, because the kernel works on `buffer` itself."""

    download_state = upload_state

    def upload_array(self, array: np.ndarray, length: int | None = None) -> int:
        return array.ctypes.data

    def download_array(self, array: np.ndarray, length: int | None = None) -> None:
        """Do nothing, because the kernel writes to `array` itself."""

    def run_kernel(self, kernel: Any, launch: Launch, stop: int) -> None:
        kernel(launch.state, launch.header.ctypes.data, launch.block_count, stop)
