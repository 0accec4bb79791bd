"""Calling one of a backend's kernels from a case, whose code has only tensors."""

from typing import Any

from reftorch.base import dtypes
from reftorch.base.layout import Layout
from reftorch.core.tensor import Tensor, wrap

__all__ = ["Layout", "kernel"]

_TAKE_INDICES = ("index_take", "index_put", "index_add")
_TAKE_CELLS = ("read", "write", "put", *_TAKE_INDICES)
_TAKE_DTYPE = ("accumulate", "argsort", "argmax")
_GIVE_INDICES = ("argsort", "argmax")


def kernel(name: str, first: Tensor, *rest: Any) -> Tensor:
    """The method `name` of the tensors' backend, on their arrays."""
    backend = first._backend
    array = first._array
    if name in _TAKE_CELLS:  # which a kernel may change, so it gets a copy
        array = backend.flatten(backend.from_host(backend.to_host(array), first.dtype))
    others = [value._array if isinstance(value, Tensor) else value for value in rest]
    if name in _TAKE_INDICES:  # a case lists them last, after any values
        layout, dim, *arrays = others
        values = [] if name == "index_take" else [arrays.pop(0)]
        others = [layout, dim, arrays, *values, *([first.dtype] if name == "index_add" else [])]
    if name in _TAKE_DTYPE:
        others.insert(0, first.dtype)
    dtype = dtypes.int64 if name in _GIVE_INDICES else first.dtype
    return wrap(getattr(backend, name)(array, *others), dtype, backend)
