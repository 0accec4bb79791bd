"""Putting tensors side by side."""

import functools
import itertools
from collections.abc import Sequence

from reftorch.base import errors
from reftorch.base.memory_format import image_strides
from reftorch.base.promotion import promote_types
from reftorch.base.shapes import Shape, replaced, wrap_dim
from reftorch.core import transfer
from reftorch.core.history import OperatorNode, Rule, gradient_edge, set_history, will_record
from reftorch.core.tensor import Tensor, wrap
from reftorch.ops.declare import function


def tensor_list(name: str, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Check that `tensors` is a list of at least one tensor, and bring them to one device."""
    if not isinstance(tensors, (list, tuple)):
        raise errors.wrong_type(name, "tensors", "a list or tuple of Tensors", tensors)
    for position, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor):
            raise errors.wrong_type(name, f"element {position}", "a Tensor", tensor)
    if not tensors:
        kind = errors.value if name == "cat" else errors.runtime
        raise kind(name, "expected a non-empty list of tensors")
    return transfer.meet(name, tensors)


@function("concat", "concatenate")
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a dimension. They must agree in all the others."""
    tensors = tensor_list("cat", tensors)
    dtype = functools.reduce(promote_types, [tensor.dtype for tensor in tensors])
    # A tensor of shape (0,) stands for "nothing yet", and joins anything.
    parts = [tensor for tensor in tensors if tensor._shape != (0,)] or tensors[:1]
    dim = _checked_dim(parts, dim if parts[0]._shape != (0,) else 0)
    backend = parts[0]._backend
    array = backend.xp.concat(
        [transfer.converted_array(x, dtype, backend) for x in parts], axis=dim
    )
    formats = {
        image_strides(tuple(array.shape), x._layout) if x._strides else None for x in tensors
    }
    out = wrap(array, dtype, backend, formats.pop() if len(formats) == 1 else None)
    if will_record(*tensors):
        lengths = [0 if tensor._shape == (0,) else tensor._shape[dim] for tensor in tensors]
        starts = itertools.accumulate(lengths, initial=0)
        rules = [_piece(tensor._shape, dim, start) for tensor, start in zip(tensors, starts)]
        edges = [gradient_edge(tensor) for tensor in tensors]
        set_history(out, OperatorNode("CatBackward0", edges, rules, {}))
    return out


def _checked_dim(parts: Sequence[Tensor], dim: int) -> int:
    if any(tensor.ndim == 0 for tensor in parts):
        raise errors.shape("cat", "a 0-d tensor has no dimension to join along; use stack")
    first = parts[0]._shape
    dim = wrap_dim("cat", dim, len(first))
    for tensor in parts:
        if tensor.ndim != len(first) or replaced(tensor._shape, dim) != replaced(first, dim):
            problem = f"sizes must match except in dimension {dim}: got {first} and {tensor._shape}"
            raise errors.shape("cat", problem)
    return dim


def _piece(shape: Shape, dim: int, start: int) -> Rule:
    if shape == (0,):
        return Rule(lambda grad: grad.new_zeros(0))
    return Rule(lambda grad: grad.narrow(dim, start, shape[dim]))


@function()
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    tensors = tensor_list("stack", tensors)
    first = tensors[0]._shape
    for position, tensor in enumerate(tensors):
        if tensor._shape != first:
            problem = (
                f"tensors must be of equal size: got {first} at 0, {tensor._shape} at {position}"
            )
            raise errors.shape("stack", problem)
    dim = wrap_dim("stack", dim, len(first) + 1)
    dtype, backend = (
        functools.reduce(promote_types, [x.dtype for x in tensors]),
        tensors[0]._backend,
    )
    arrays = [transfer.converted_array(tensor, dtype, backend) for tensor in tensors]
    out = wrap(backend.xp.stack(arrays, axis=dim), dtype, backend)
    if will_record(*tensors):
        rules = [Rule(lambda grad, i=i: grad.select(dim, i)) for i in range(len(tensors))]
        edges = [gradient_edge(tensor) for tensor in tensors]
        set_history(out, OperatorNode("StackBackward0", edges, rules, {}))
    return out
