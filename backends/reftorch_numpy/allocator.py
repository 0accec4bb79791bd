"""Keeping freed memory for the next training step."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's names for them
_VARIABLES = ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_")


def keep_freed_memory() -> None:
    """glibc would give a step's activations back, and each page would fault in the next step.

    An array of more than 32 MiB still goes back at once. The user's own settings stay.
    """
    if platform.libc_ver()[0] == "glibc" and not any(name in os.environ for name in _VARIABLES):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_TRIM_THRESHOLD, 512 * 2**20)
