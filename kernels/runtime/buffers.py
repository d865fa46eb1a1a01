"""Reusable memory for a batch's large arrays. Page faults are a tenth of the cost of short runs."""

import math
import threading
import weakref

import numpy as np

CACHE_LINE_BYTES = 64
_thread_state = threading.local()


def enable_buffer_reuse() -> None:
    """Make the calling thread keep the last buffer of each purpose for its next batch."""
    _thread_state.free_buffers = {}


def allocate_int32_buffer(purpose: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return an uninitialised int32 array that is aligned to a cache line."""
    free_buffers, byte_count = getattr(_thread_state, "free_buffers", {}), 4 * math.prod(shape)
    buffer = free_buffers.pop(purpose, None)
    if buffer is None or len(buffer) < byte_count + CACHE_LINE_BYTES:
        buffer = np.empty(byte_count + CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES
    # Every view of `array` keeps it alive, because its own base is not an ndarray.
    array = np.frombuffer(buffer[start : start + byte_count].data, np.int32)
    weakref.finalize(array, free_buffers.__setitem__, purpose, buffer)
    return array.reshape(shape)
