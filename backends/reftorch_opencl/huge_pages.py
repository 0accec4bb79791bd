"""Huge pages for the large buffers of a CPU device, as NumPy asks for its own arrays.

A kernel that streams through memory otherwise waits for an address translation at every 4 KiB.
"""

import ctypes
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np

LARGE = 4 * 2**20  # bytes


def allocator(cl: Any, queue: Any) -> Callable[[int], Any]:
    """What makes a buffer of a size. Only Linux takes the advice."""
    allocate: Callable[[int], Any] = cl.tools.ImmediateAllocator(queue)
    if queue.device.type & cl.device_type.GPU or not hasattr(mmap, "MADV_HUGEPAGE"):
        return allocate
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)

    def allocate_and_advise(size: int) -> Any:
        buffer = allocate(size)
        if size >= LARGE:
            # Mapping tells where the buffer lies. Nothing is read, so there is no need to wait.
            cells, _ = cl.enqueue_map_buffer(
                queue, buffer, cl.map_flags.READ, 0, size, np.uint8, is_blocking=False
            )
            skipped = -cells.ctypes.data % mmap.PAGESIZE
            madvise(cells.ctypes.data + skipped, size - mmap.PAGESIZE, mmap.MADV_HUGEPAGE)
            cells.base.release()
        return buffer

    return allocate_and_advise
