"""How many threads a backend may use on the host."""

import os

from reftorch.base import errors


def _available() -> int:
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdecimal() and int(requested) > 0:
        return int(requested)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


_count = _available()


def get_num_threads() -> int:
    """The number of threads over which large formulas are spread."""
    return _count


def set_num_threads(count: int, /) -> None:
    """Set the number of threads over which large formulas are spread."""
    global _count
    if not isinstance(count, int) or count < 1:
        raise errors.runtime("set_num_threads", f"expected a positive integer, got {count!r}")
    _count = count
