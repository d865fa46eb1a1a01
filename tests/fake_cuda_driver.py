"""A fake CUDA driver, which runs the GPU kernel's LLVM code on the CPU.

It checks the mapping of agents to threads, their barriers, and the copies to and from the device.
It does not test the translation into PTX, NVIDIA's driver, or speed.
"""

import ctypes
import functools
import subprocess
import tempfile
from enum import IntEnum
from pathlib import Path
from threading import Lock
from types import SimpleNamespace

import llvmlite.binding as llvm
import numpy as np

Status = IntEnum(
    "Status", {"CUDA_SUCCESS": 0, "CUDA_ERROR_OUT_OF_MEMORY": 2, "CUDA_ERROR_NO_DEVICE": 100}
)
SUCCESS = Status.CUDA_SUCCESS


_launch_lock = Lock()  # the coroutines and the shared memory are global


@functools.cache
def load_scheduler():
    """Compile gpu_threads.c, and let the kernels that are loaded later call it."""
    with tempfile.TemporaryDirectory() as directory:
        source, path = Path(__file__).with_name("gpu_threads.c"), f"{directory}/threads.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", path], check=True)
        library = ctypes.CDLL(path)
    for name in ("thread_index", "thread_shuffle", "thread_barrier"):
        llvm.add_symbol(name, ctypes.cast(library[name], ctypes.c_void_p).value)
    library.run_blocks.restype = ctypes.c_bool
    return library


class FakeDriver:
    """Calls the result of `load_kernel`, a CPU function, in one coroutine per GPU thread."""

    class CUdevice_attribute:
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 9
        CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 1

    CUmemPool_attribute = SimpleNamespace(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD=4)
    CUmemorytype = SimpleNamespace(CU_MEMORYTYPE_HOST="Host", CU_MEMORYTYPE_DEVICE="Device")
    CUDA_MEMCPY2D, cuuint64_t = SimpleNamespace, int

    def __init__(self):
        self.buffers, self.version, self.free_bytes = {}, 13_000, 2**25
        self._scheduler = load_scheduler()

    def _succeed(self, *_):
        return SUCCESS, "handle"

    cuInit = cuDeviceGet = cuDevicePrimaryCtxRetain = cuCtxSetCurrent = _succeed
    cuDevicePrimaryCtxSetFlags = cuModuleLoadData = cuModuleGetFunction = _succeed
    cuStreamCreate = cuStreamSynchronize = cuStreamDestroy = _succeed
    cuDeviceGetDefaultMemPool = cuMemPoolSetAttribute = _succeed

    def cuDeviceGetCount(self):
        return SUCCESS, 2

    def cuDeviceGetAttribute(self, attribute, device):
        return SUCCESS, attribute

    def cuDriverGetVersion(self):
        return SUCCESS, self.version

    def cuMemGetInfo(self):
        return SUCCESS, self.free_bytes, 2**26

    def cuMemAllocAsync(self, size, stream):
        if size + sum(map(len, list(self.buffers.values()))) > self.free_bytes:
            return Status.CUDA_ERROR_OUT_OF_MEMORY, None
        buffer = np.full(size, 0xA5, np.uint8)  # not zero, so a missing copy shows
        self.buffers[buffer.ctypes.data] = buffer
        return SUCCESS, buffer.ctypes.data

    def cuMemFreeAsync(self, address, stream):
        del self.buffers[address]
        return (SUCCESS,)

    def cuMemsetD8Async(self, address, value, size, stream):
        self.buffers[address][:size] = value
        return (SUCCESS,)

    def cuMemcpy2DAsync(self, copy, stream):
        source = getattr(copy, f"src{copy.srcMemoryType}")
        destination = getattr(copy, f"dst{copy.dstMemoryType}")
        assert copy.WidthInBytes <= min(copy.srcPitch, copy.dstPitch)
        for row in range(copy.Height):
            addresses = destination + row * copy.dstPitch, source + row * copy.srcPitch
            ctypes.memmove(*addresses, copy.WidthInBytes)
        return (SUCCESS,)

    def cuMemcpyHtoDAsync(self, destination, source, size, stream):
        assert size <= len(self.buffers[destination])
        ctypes.memmove(destination, source, size)
        return (SUCCESS,)

    def cuMemcpyDtoHAsync(self, destination, source, size, stream):
        assert size <= len(self.buffers[source])
        ctypes.memmove(destination, source, size)
        return (SUCCESS,)

    def cuLaunchKernel(
        self, function, blocks, _1, _2, threads, _3, _4, shared, stream, arguments, _5
    ):
        assert 1 <= threads <= 512
        with _launch_lock:
            values = ctypes.c_void_p.from_address(arguments)
            assert self._scheduler.run_blocks(function, values, blocks, threads), "threads diverge"
        return (SUCCESS,)
