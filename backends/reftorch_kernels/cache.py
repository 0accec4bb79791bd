"""Compiled programs and tuned choices on disk. A missing or damaged file only costs time."""

import hashlib
import os
import sys
import tempfile
from pathlib import Path

_DIGEST_SIZE = hashlib.sha256().digest_size


def root() -> Path:
    if chosen := os.environ.get("REFTORCH_CACHE_DIR"):
        return Path(chosen).expanduser()
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    return Path(os.environ.get(variable) or os.path.expanduser("~/.cache")) / "reftorch"


def path_of(folder: str, key: str) -> Path:
    return root() / folder / hashlib.sha256(key.encode()).hexdigest()


def load(folder: str, key: str) -> bytes | None:
    """What was saved under `key`, unless it is damaged: a driver may crash on such a binary."""
    try:
        stored = path_of(folder, key).read_bytes()
    except OSError:
        return None
    digest, content = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
    return content if content and hashlib.sha256(content).digest() == digest else None


def save(folder: str, key: str, content: bytes) -> Path:
    """Write and then rename, so that another process never sees half a file."""
    path = path_of(folder, key)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch) / "draft"
        draft.write_bytes(hashlib.sha256(content).digest() + content)
        return draft.replace(path)
