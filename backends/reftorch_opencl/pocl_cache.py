"""PoCL trusts the files in its cache, and aborts on one that a crash or a full disk left short.

Our own cache has checksums, and holds all that PoCL compiles. So PoCL gets a new, empty folder
in each process.
"""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator

from reftorch_kernels import cache

VARIABLE = "POCL_CACHE_DIR"


@contextlib.contextmanager
def private() -> Iterator[None]:
    """PoCL reads the variable when it first lists its devices. Child processes must not get it."""
    chosen = os.environ.get(VARIABLE)
    with contextlib.suppress(OSError):
        os.environ[VARIABLE] = _folder(chosen)
    try:
        yield
    finally:
        os.environ.pop(VARIABLE, None)
        if chosen is not None:
            os.environ[VARIABLE] = chosen


@functools.cache
def _folder(chosen: str | None) -> str:
    """Not among the system's temporary files, which may be forbidden to run."""
    parent = chosen or cache.root() / "pocl"
    os.makedirs(parent, exist_ok=True)
    folder = tempfile.mkdtemp(dir=parent)
    atexit.register(_remove, folder, os.getpid())
    return folder


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        shutil.rmtree(folder, ignore_errors=True)
