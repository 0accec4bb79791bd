"""Checkpoints."""

from reftorch.base.memory_format import TensorLayout as layout
from reftorch.base.memory_format import strided
from reftorch.ops.untyped import UntypedStorage

__all__ = ["UntypedStorage", "layout", "strided"]
TOP_LEVEL = ("UntypedStorage", "layout", "strided")
