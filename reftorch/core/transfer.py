"""Moving tensors between dtypes and devices, and deciding where operands meet."""

import warnings
from collections.abc import Sequence
from typing import Any

from reftorch.base import errors, frames
from reftorch.base.dtypes import DType, bool_
from reftorch.base.memory_format import MemoryFormat, preserve_format, strides_like
from reftorch.compute import selection
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Array
from reftorch.core.grad_mode import mode
from reftorch.core.history import record_simple
from reftorch.core.tensor import Tensor, wrap


def converted_array(tensor: Tensor, dtype: DType, backend: Backend) -> Array:
    """`tensor`'s values in a dtype on a backend. With nothing to change, it is not a copy."""
    array, source = tensor._array, tensor._backend
    if dtype is not tensor.dtype:
        array = source.cast(array, tensor.dtype, dtype)
    return array if backend is source else backend.from_host(source.to_host(array), dtype)


def copy(
    tensor: Tensor,
    dtype: DType,
    backend: Backend,
    memory_format: MemoryFormat = preserve_format,
    node_name: str = "ToCopyBackward0",
) -> Tensor:
    """A differentiable copy. The engine converts its gradient back, so the rule has no work."""
    if dtype is tensor.dtype and backend is tensor._backend:
        array = backend.cast(tensor._array, dtype, dtype)
    else:
        array = converted_array(tensor, dtype, backend)
    plain = tensor._strides is None and memory_format is preserve_format
    out = wrap(
        array, dtype, backend, None if plain else strides_like(tensor._layout, memory_format)
    )
    if tensor.requires_grad and mode.recording and dtype.is_inexact:
        record_simple(node_name, out, tensor, lambda grad: grad)
    return out


def warn_of_lost_imaginary_part(source: DType, target: DType) -> None:
    """For casts that the user asks for. The engine makes such casts too, and is right to."""
    if source.is_complex and not target.is_complex and target is not bool_:
        problem = f"casting to {target} discards the imaginary part; use .real or .abs()"
        warnings.warn(problem, stacklevel=frames.depth_of_user())


def cast(tensor: Tensor, dtype: DType) -> Tensor:
    return tensor if tensor.dtype is dtype else copy(tensor, dtype, tensor._backend)


def move(tensor: Tensor, backend: Backend) -> Tensor:
    return tensor if tensor._backend is backend else copy(tensor, tensor.dtype, backend)


def meet(operator: str, values: Sequence[Any]) -> Sequence[Any]:
    """`values`, with the tensors among them on one device."""
    backend = None
    for value in values:
        if isinstance(value, Tensor):
            if backend and value._backend is not backend:
                return _moved_together(operator, values)
            backend = value._backend
    return values


def _moved_together(operator: str, values: Sequence[Any]) -> Sequence[Any]:
    tensors = [value for value in values if isinstance(value, Tensor)]
    target = next(t._backend for t in tensors if t._backend is not selection.host())
    for tensor in tensors:
        if tensor._backend is not target and not _moves_unasked(tensor, target):
            raise errors.mixed_devices(operator, target, tensor._backend)
    return [move(value, target) if isinstance(value, Tensor) else value for value in values]


def _moves_unasked(tensor: Tensor, target: Backend) -> bool:
    """A 0-d cpu tensor joins any device. Any cpu tensor joins the chosen backend."""
    on_cpu = tensor._backend is selection.host()
    return on_cpu and (not tensor._shape or target is selection.chosen())


def join(operator: str, tensor: Tensor, companion: Tensor) -> Tensor:
    """`companion`, such as an index, on `tensor`'s device, which stays where it is."""
    if companion._backend not in (tensor._backend, selection.host(), selection.chosen()):
        raise errors.mixed_devices(operator, tensor._backend, companion._backend)
    return move(companion, tensor._backend)
