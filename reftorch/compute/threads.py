"""How many threads a backend may use on the host."""

import functools
import importlib
import os
from typing import Any

from reftorch.base import errors


def cores() -> set[int]:
    """Those on which this process may run."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _available() -> int:
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdecimal() and int(requested) > 0:
        return int(requested)
    return len(cores())


_count = _available()


def get_num_threads() -> int:
    """The number of threads over which large formulas and matrix products are spread."""
    return _count


def set_num_threads(count: int, /) -> None:
    """Set the number of threads over which large formulas and matrix products are spread.

    NumPy's BLAS rounds differently for each number. A device that runs on the CPU keeps the
    number that held when it started.
    """
    global _count
    if not isinstance(count, int) or count < 1:
        raise errors.runtime("set_num_threads", f"expected a positive integer, got {count!r}")
    _count = count
    _thread_pools().limit(limits=count, user_api="blas")


@functools.cache
def _thread_pools() -> Any:
    """Those of the native libraries in this process, such as NumPy's BLAS."""
    return importlib.import_module("threadpoolctl").ThreadpoolController()
