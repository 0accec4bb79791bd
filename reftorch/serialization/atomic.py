"""Writing a file so that a failure, or a kill, leaves the one that was there whole."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable
from typing import IO

from reftorch.base import errors

_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)  # these name no file


def replace(path: str, fill: Callable[[IO[bytes]], object]) -> None:
    """Let `fill` write a file, which takes the place of `path` if it returns without an error.

    This is no context manager, since Ctrl-C can skip an `__exit__`.
    """
    previous = os.stat(path) if os.path.exists(path) else None
    # A pipe, a device or an empty file has nothing to lose, and its reader may hold it open.
    if previous and not (stat.S_ISREG(previous.st_mode) and previous.st_size):
        with open(path, "wb") as file:
            fill(file)
        return

    target = os.path.realpath(path) if os.path.islink(path) else path  # a link stays one
    folder, name = os.path.split(target)
    if not os.path.isdir(folder or "."):
        problem = f"the parent directory {folder} does not exist"
        raise errors.runtime("save", problem, f"make it with os.makedirs({folder!r})")
    if previous:
        os.close(os.open(path, os.O_WRONLY))  # a rename would ignore a file's write protection
    draft = os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as file:
            if previous:
                _inherit(draft, previous)
            fill(file)
            file.flush()
            os.fsync(file.fileno())  # or after a power cut the name could lead to missing data
        os.replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.remove(draft)
        if isinstance(error, OSError) and (error.filename == draft or error.errno in _WRITE_ERRORS):
            raise OSError(error.errno, error.strerror, path) from None
        raise


def _inherit(path: str, previous: os.stat_result) -> None:
    """Take on a file's group, owner and permissions, as far as the system allows."""
    if hasattr(os, "chown"):
        with contextlib.suppress(OSError):
            os.chown(path, -1, previous.st_gid)
            os.chown(path, previous.st_uid, -1)
    with contextlib.suppress(OSError):  # some file systems have no permissions
        os.chmod(path, stat.S_IMODE(previous.st_mode))
