"""Calling one of a backend's kernels from a case, whose code has only tensors."""

from typing import Any

from reftorch.base.layout import Layout
from reftorch.core.tensor import Tensor, wrap

__all__ = ["Layout", "kernel"]

_TAKE_CELLS = ("read", "write", "put")


def kernel(name: str, first: Tensor, *rest: Any) -> Tensor:
    """The method `name` of the tensors' backend, on their arrays."""
    backend = first._backend
    array = first._array
    if name in _TAKE_CELLS:  # which a kernel may change, so it gets a copy
        array = backend.flatten(backend.from_host(backend.to_host(array), first.dtype))
    others = [value._array if isinstance(value, Tensor) else value for value in rest]
    return wrap(getattr(backend, name)(array, *others), first.dtype, backend)
