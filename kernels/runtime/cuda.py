"""Loading and running kernels on an NVIDIA GPU, through the CUDA driver API."""

import weakref
from contextlib import suppress
from typing import Any

import numpy as np

from fastlex.errors import FastlexError, Option
from fastlex.kernels.compiler.registry import Launch
from fastlex.kernels.target import ENTRY_SYMBOL, Processor

CONCURRENT_BATCH_COUNT = 8  # some keep a large GPU busy while the host prepares or reads the others
MAX_BATCH_BYTES = 2 * 2**30
# The driver translates this PTX for any GPU from Volta on.
PROCESSOR = Processor("nvptx64-nvidia-cuda", "sm_70", "+ptx70")
MIN_DRIVER_VERSION = 13_000  # CUDA 13.0, which is R580; cuda-bindings 13 requires it
CU_CTX_SCHED_BLOCKING_SYNC, CU_STREAM_NON_BLOCKING = 4, 1
STATE_KEY = 0  # among a batch's buffers, whose other keys are the ids of arrays


class CudaDevice:
    """The device at `index`, modulo the number that CUDA_VISIBLE_DEVICES leaves visible."""

    processor = PROCESSOR

    def __init__(self, index: int = 0) -> None:
        try:
            from cuda.bindings import driver
        except ImportError:
            raise FastlexError(
                'The GPU needs cuda-bindings. In the fastlex directory, run: pip install ".[gpu]"'
            ) from None
        self.driver = driver
        try:
            self.call("cuInit", 0)
            self._device = self.call("cuDeviceGet", index % max(1, self.call("cuDeviceGetCount")))
        except (FastlexError, RuntimeError, OSError) as error:
            cause = str(error).splitlines()[0]
            raise FastlexError(
                t"No usable GPU: the NVIDIA driver or a device is missing ({cause}). "
                t"Check nvidia-smi, or use {Option('device', 'cpu')}."
            ) from None
        self._check_versions()
        self.call("cuDevicePrimaryCtxSetFlags", self._device, CU_CTX_SCHED_BLOCKING_SYNC)
        self._context = self.call("cuDevicePrimaryCtxRetain", self._device)
        self.bind_thread()
        # Freed memory stays in the pool. Returning it to the driver would wait for all streams.
        pool = self.call("cuDeviceGetDefaultMemPool", self._device)
        threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        self.call("cuMemPoolSetAttribute", pool, threshold, driver.cuuint64_t(2**64 - 1))
        # A third of the free memory is left for trees to grow.
        usable_bytes = self.call("cuMemGetInfo") * 2 // 3
        self.batch_bytes = min(usable_bytes // CONCURRENT_BATCH_COUNT, MAX_BATCH_BYTES)

    def _check_versions(self) -> None:
        attributes = self.driver.CUdevice_attribute
        attribute = attributes.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED
        if not self.call("cuDeviceGetAttribute", attribute, self._device):
            raise FastlexError("The GPU's driver has no memory pools, which fastlex needs.")
        attribute = attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
        if (major := self.call("cuDeviceGetAttribute", attribute, self._device)) < 7:
            raise FastlexError(f"The GPU has compute capability {major}.x; fastlex needs 7.0.")
        if (version := self.call("cuDriverGetVersion")) < MIN_DRIVER_VERSION:
            raise FastlexError(
                f"The NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10}; "
                "fastlex needs CUDA 13.0, which is driver R580 or later."
            )

    def call(self, function_name: str, *arguments: Any) -> Any:
        """Call a driver function, check its status, and return its first result."""
        status, *results = getattr(self.driver, function_name)(*arguments)
        if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
            raise MemoryError
        if int(status):
            raise FastlexError(f"{function_name} returned {status.name}")
        return results[0] if results else None

    def bind_thread(self) -> None:
        """Make the device's context current, as each thread that uses it must."""
        self.call("cuCtxSetCurrent", self._context)

    def load_kernel(self, code: bytes) -> Any:
        self.bind_thread()
        ptx = np.frombuffer(code + b"\0", np.uint8)
        module = self.call("cuModuleLoadData", ptx.ctypes.data)
        return self.call("cuModuleGetFunction", module, ENTRY_SYMBOL.encode())

    def create_memory(self) -> CudaMemory:
        return CudaMemory(self)


def _release_memory(device: CudaDevice, stream: Any, buffers: dict[int, Any]) -> None:
    with suppress(FastlexError):  # after a kernel's fault, which is reported, every call fails
        device.bind_thread()
        for buffer in buffers.values():
            device.call("cuMemFreeAsync", buffer, stream)
        device.call("cuStreamDestroy", stream)


class CudaMemory:
    """Device copies of one batch's arrays, with a stream of its own so that batches overlap."""

    def __init__(self, device: CudaDevice) -> None:
        self._device = device
        device.bind_thread()
        self._stream = device.call("cuStreamCreate", CU_STREAM_NON_BLOCKING)
        self._buffers: dict[int, Any] = {}
        weakref.finalize(self, _release_memory, device, self._stream, self._buffers).atexit = False

    def _call_and_wait(self, function_name: str, *arguments: Any) -> None:
        self._device.call(function_name, *arguments)
        self._device.call("cuStreamSynchronize", self._stream)

    def _copy_bytes(self, function_name: str, *arguments: Any) -> None:
        self._call_and_wait(function_name, *arguments, self._stream)

    def _allocate_zeros(self, key: int, byte_count: int) -> Any:
        call, byte_count = self._device.call, max(byte_count, 1)
        buffer = self._buffers[key] = call("cuMemAllocAsync", byte_count, self._stream)
        call("cuMemsetD8Async", buffer, 0, byte_count, self._stream)
        return buffer

    def allocate_state(self, buffer: np.ndarray, row_count: int) -> int:
        self._block_bytes = row_count * buffer.strides[1]
        return int(self._allocate_zeros(STATE_KEY, len(buffer) * self._block_bytes))

    def _copy_rows(self, buffer: np.ndarray, row_count: int, host: str, device: str) -> None:
        """`host` and `device` are "src" and "dst" in either order."""
        copy, types = self._device.driver.CUDA_MEMCPY2D(), self._device.driver.CUmemorytype
        members = {
            f"{host}MemoryType": types.CU_MEMORYTYPE_HOST,
            f"{host}Host": buffer.ctypes.data,
            f"{host}Pitch": buffer.strides[0],
            f"{device}MemoryType": types.CU_MEMORYTYPE_DEVICE,
            f"{device}Device": self._buffers[STATE_KEY],
            f"{device}Pitch": self._block_bytes,
            "WidthInBytes": row_count * buffer.strides[1],
            "Height": len(buffer),
        }
        for name, value in members.items():
            setattr(copy, name, value)
        self._copy_bytes("cuMemcpy2DAsync", copy)

    def upload_state(self, buffer: np.ndarray, row_count: int) -> None:
        self._copy_rows(buffer, row_count, host="src", device="dst")

    def download_state(self, buffer: np.ndarray, row_count: int) -> None:
        self._copy_rows(buffer, row_count, host="dst", device="src")

    def upload_array(self, array: np.ndarray, length: int | None = None) -> int:
        buffer = self._allocate_zeros(id(array), array.nbytes)
        if size := array[:length].nbytes:
            self._copy_bytes("cuMemcpyHtoDAsync", buffer, array.ctypes.data, size)
        return int(buffer)

    def download_array(self, array: np.ndarray, length: int | None = None) -> None:
        if size := array[:length].nbytes:
            self._copy_bytes("cuMemcpyDtoHAsync", array.ctypes.data, self._buffers[id(array)], size)

    def run_kernel(self, kernel: Any, launch: Launch, stop: int) -> None:
        argument = np.append(launch.header, [launch.state, stop])
        pointers = np.array([argument.ctypes.data], np.uint64)
        shape = launch.block_count, 1, 1, launch.used_lane_count, 1, 1
        self._call_and_wait(
            "cuLaunchKernel", kernel, *shape, 0, self._stream, pointers.ctypes.data, 0
        )
