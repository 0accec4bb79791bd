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

    Matrix products may round differently for each number. A device that runs on the CPU keeps
    the number that held when it started.
    """
    global _count
    if not isinstance(count, int) or count < 1:
        raise errors.runtime("set_num_threads", f"expected a positive integer, got {count!r}")
    _count = count
    set_blas_threads(count)


def set_blas_threads(count: int) -> int:
    """Tell each BLAS in this process how many threads to use. Returns the most that one had."""
    before = max((library.get_num_threads() for library in _blas()), default=count)
    for library in _blas():
        library.set_num_threads(count)
        if hasattr(library, "clear_controlling_thread"):  # or it would obey no other thread
            library.clear_controlling_thread()
    return before


@functools.cache
def blas_has_own_pool() -> bool:
    """Whether it is OpenBLAS with one pool of threads for the process, as in NumPy's wheels."""
    kinds = {(x.internal_api, getattr(x, "threading_layer", "")) for x in _blas()}
    return kinds == {("openblas", "pthreads")}


@functools.cache
def _blas() -> list[Any]:
    controller = importlib.import_module("threadpoolctl").ThreadpoolController()
    return list(controller.select(user_api="blas").lib_controllers)
