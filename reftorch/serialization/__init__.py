"""Checkpoints in PyTorch's formats.

A checkpoint is a pickle in which each storage is only a reference, and the storages' raw bytes.
`archive.py` and `legacy.py` are the two ways to pack those into a file.
"""

from reftorch.base.names import explain_missing
from reftorch.serialization.loading import get_unsafe_globals_in_checkpoint, load
from reftorch.serialization.safe_globals import (
    add_safe_globals,
    clear_safe_globals,
    get_safe_globals,
    safe_globals,
)
from reftorch.serialization.saving import save

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "get_safe_globals",
    "get_unsafe_globals_in_checkpoint",
    "load",
    "safe_globals",
    "save",
]

__getattr__ = explain_missing(__name__)
