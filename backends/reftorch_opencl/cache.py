"""Compiled programs on disk. The cache is only ever a short cut: any trouble means compiling."""

import contextlib
import hashlib
import os
import sys
import tempfile
from pathlib import Path

_DIGEST_SIZE = hashlib.sha256().digest_size


def folder() -> Path:
    if chosen := os.environ.get("REFTORCH_CACHE_DIR"):
        return Path(chosen).expanduser() / "opencl"
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    return Path(os.environ.get(variable) or os.path.expanduser("~/.cache")) / "reftorch" / "opencl"


def _path(key: str) -> Path:
    return folder() / hashlib.sha256(key.encode()).hexdigest()


def load(key: str) -> bytes | None:
    """The binary saved under `key`, unless it is damaged: a driver may crash on such a one."""
    try:
        content = _path(key).read_bytes()
    except OSError:
        return None
    digest, binary = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
    return binary if binary and hashlib.sha256(binary).digest() == digest else None


def save(key: str, binary: bytes) -> None:
    """Write and then rename, so that another process never sees half a file."""
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder()) as scratch:
            draft = Path(scratch) / "program"
            draft.write_bytes(hashlib.sha256(binary).digest() + binary)
            draft.replace(_path(key))
