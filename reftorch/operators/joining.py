"""Putting tensors side by side."""

import functools
from collections.abc import Sequence
from typing import Any

from reftorch.base import errors
from reftorch.base.dtypes import DType
from reftorch.base.memory_format import image_strides
from reftorch.base.promotion import promote_types
from reftorch.base.shapes import Shape, remembered, replaced, wrap_dim
from reftorch.core import transfer
from reftorch.core.bounds import with_bounds_of
from reftorch.core.graph import Gradients
from reftorch.core.joint_rules import JointRule
from reftorch.core.primitive import primitive, to_common_device
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.declare import function
from reftorch.dispatch.operands import check_same_dtype
from reftorch.operators.creation import zeros


def tensor_list(name: str, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Check that `tensors` holds at least one tensor and nothing else, and bring them together."""
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            position = [isinstance(x, Tensor) for x in tensors].index(False)
            raise errors.wrong_type(name, f"element {position}", "a Tensor", tensor)
    if not tensors:
        kind = errors.value if name == "cat" else errors.runtime
        raise kind(name, "expected a non-empty list of tensors")
    return to_common_device(name, tensors)


def _common_dtype(tensors: Sequence[Tensor]) -> DType:
    return functools.reduce(promote_types, dict.fromkeys([x._dtype for x in tensors]))


def _arrays(tensors: Sequence[Tensor], dtype: DType) -> list[Any]:
    return [x._array if x._dtype is dtype else transfer.array_as(x, dtype) for x in tensors]


def _cat_rule(grads: Any, dim: int, shapes: Sequence[Shape], needed: list[bool]) -> Gradients:
    (grad,), start, pieces = grads, 0, []
    for shape, is_needed in zip(shapes, needed):
        length = 0 if shape == (0,) else shape[dim]
        piece = grad.narrow(dim, start, length) if is_needed else None
        pieces.append(grad.new_zeros(0) if is_needed and shape == (0,) else piece)
        start += length
    return pieces


@primitive(joint_rule=JointRule(_cat_rule, inputs=["*tensors"]))
def _cat(dim: int, dtype: DType, shapes: Sequence[Shape], *tensors: Tensor) -> Tensor:
    """Tensors of these shapes, joined along a dimension."""
    parts = [x for x in tensors if x._shape != (0,)] or tensors[:1]
    backend = parts[0]._backend
    array = backend.xp.concat(_arrays(parts, dtype), axis=dim)
    shape = tuple(array.shape)
    formats = {image_strides(shape, x._layout) if x._strides else None for x in tensors}
    out = wrap(array, dtype, backend, formats.pop() if len(formats) == 1 else None)
    return with_bounds_of(out, parts)


@function("concat", "concatenate")
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a dimension. They must agree in all the others."""
    tensors = tensor_list("cat", tensors)
    shapes = tuple([x._shape for x in tensors])
    return _cat(
        _checked_dim(tuple(dict.fromkeys(shapes)), dim), _common_dtype(tensors), shapes, *tensors
    )


@remembered
def _checked_dim(shapes: tuple[Shape, ...], dim: int) -> int:
    # A tensor of shape (0,) stands for "nothing yet", and joins anything.
    parts = [shape for shape in shapes if shape != (0,)]
    if not parts:
        return 0
    if () in parts:
        raise errors.shape("cat", "a 0-d tensor has no dimension to join along; use stack")
    first, dim = parts[0], wrap_dim("cat", dim, len(parts[0]))
    for shape in parts:
        if len(shape) != len(first) or replaced(shape, dim) != replaced(first, dim):
            problem = f"sizes must match except in dimension {dim}: got {first} and {shape}"
            raise errors.shape("cat", problem)
    return dim


def _stack_rule(grads: Any, dim: int, needed: list[bool]) -> Gradients:
    return [grads[0].select(dim, n) if is_needed else None for n, is_needed in enumerate(needed)]


@primitive(joint_rule=JointRule(_stack_rule, inputs=["*tensors"]))
def _stack(dim: int, dtype: DType, *tensors: Tensor) -> Tensor:
    """Tensors of one shape, joined along a new dimension."""
    backend, arrays = tensors[0]._backend, _arrays(tensors, dtype)
    return with_bounds_of(wrap(backend.xp.stack(arrays, axis=dim), dtype, backend), tensors)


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
    return _stack(dim, _common_dtype(tensors), *tensors)


def _padded(tensor: Tensor, ndim: int) -> Tensor:
    """`tensor` with at least `ndim` dimensions. The second is added in front, the third behind."""
    while tensor.ndim < ndim:
        tensor = tensor.unsqueeze(-1 if tensor.ndim == 2 else 0)
    return tensor


def _listed(tensors: tuple[Any, ...]) -> Sequence[Any]:
    """The tensors of a call that may be spelt `f(a, b)` or `f([a, b])`."""
    return tensors[0] if len(tensors) == 1 and isinstance(tensors[0], (list, tuple)) else tensors


def _at_least(ndim: int, tensors: tuple[Any, ...]) -> Any:
    given = _listed(tensors)
    for tensor in given:
        if not isinstance(tensor, Tensor):
            raise errors.wrong_type(f"atleast_{ndim}d", "an argument", "a Tensor", tensor)
    padded = tuple(_padded(tensor, ndim) for tensor in given)
    return padded[0] if given is tensors and len(given) == 1 else padded


@function()
def atleast_1d(*tensors: Any) -> Any:
    """Each tensor, with a 0-d one seen as a vector."""
    return _at_least(1, tensors)


@function()
def atleast_2d(*tensors: Any) -> Any:
    """Each tensor, with a smaller one seen as one row of a matrix."""
    return _at_least(2, tensors)


@function()
def atleast_3d(*tensors: Any) -> Any:
    """Each tensor, with a smaller one seen as a matrix that has a last dimension of size 1."""
    return _at_least(3, tensors)


@function()
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors end to end, and anything larger along dimension 1."""
    parts = [_padded(tensor, 1) for tensor in tensor_list("hstack", tensors)]
    return cat(parts, 0 if parts[0].ndim == 1 else 1)


@function("row_stack")
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along dimension 0. A vector counts as one row."""
    return cat([_padded(tensor, 2) for tensor in tensor_list("vstack", tensors)], 0)


@function()
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along dimension 2. A matrix counts as one layer."""
    return cat([_padded(tensor, 3) for tensor in tensor_list("dstack", tensors)], 2)


@function()
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along dimension 1. A vector counts as one column."""
    given = tensor_list("column_stack", tensors)
    return cat([x if x.ndim > 1 else x.reshape(x.numel(), 1) for x in given], 1)


@function()
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these matrices along its diagonal, and zeros elsewhere."""
    if not tensors:
        return zeros(1, 0)
    blocks = [_padded(tensor, 2) for tensor in tensor_list("block_diag", tensors)]
    if any(block.ndim > 2 for block in blocks):
        raise errors.shape("block_diag", "a block can't have more than 2 dimensions")
    bands, left, right = [], 0, sum(block._shape[1] for block in blocks)
    for block in blocks:
        height, width = block._shape
        right -= width
        bands.append(cat([block.new_zeros(height, left), block, block.new_zeros(height, right)], 1))
        left += width
    return cat(bands)


@function()
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to pick one element from every vector. One vector stays as it is."""
    if any(vector.ndim != 1 for vector in tensor_list("cartesian_prod", tensors)):
        raise errors.shape("cartesian_prod", "expected vectors")
    if len(tensors) == 1:
        return tensors[0]
    return stack([grid.flatten() for grid in meshgrid(*tensors)], 1)


@function()
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Views of the vectors, each along its own dimension of one grid. "xy" swaps the first two."""
    vectors = tensor_list("meshgrid", _listed(tensors))
    check_same_dtype("meshgrid", *vectors)
    if any(vector.ndim > 1 for vector in vectors):
        raise errors.shape("meshgrid", "expected vectors or 0-d tensors")
    if indexing not in (None, "ij", "xy"):
        raise errors.runtime("meshgrid", f"indexing must be 'ij' or 'xy', not {indexing!r}")
    shape, ones = [vector.numel() for vector in vectors], (1,) * len(vectors)
    grids = [x.view(replaced(ones, dim, shape[dim])).expand(shape) for dim, x in enumerate(vectors)]
    swapped = indexing == "xy" and len(grids) > 1
    return tuple(grid.transpose(0, 1) if swapped else grid for grid in grids)
