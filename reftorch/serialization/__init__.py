"""Checkpoints in PyTorch's formats.

A checkpoint is a pickle in which each storage is only a reference, and the storages' raw bytes.
`archive.py` and `legacy.py` are the two ways to pack those into a file.
"""

from reftorch.base.memory_format import TensorLayout as layout
from reftorch.base.memory_format import strided
from reftorch.base.names import explain_missing
from reftorch.ops.untyped import UntypedStorage
from reftorch.serialization.listed import (
    add_safe_globals,
    clear_safe_globals,
    get_safe_globals,
    safe_globals,
)
from reftorch.serialization.loading import get_unsafe_globals_in_checkpoint, load
from reftorch.serialization.saving import save

__all__ = [
    "UntypedStorage",
    "add_safe_globals",
    "clear_safe_globals",
    "get_safe_globals",
    "get_unsafe_globals_in_checkpoint",
    "layout",
    "load",
    "safe_globals",
    "save",
    "strided",
]
TOP_LEVEL = ("save", "load", "UntypedStorage", "layout", "strided")

__getattr__ = explain_missing(__name__)
