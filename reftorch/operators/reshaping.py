"""Views that show all of a tensor's elements, in another shape or order."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from reftorch.base import errors, shapes
from reftorch.base.dtypes import DType
from reftorch.base.layout import Layout, broadcast_strides, view_strides
from reftorch.base.memory_format import contiguous_format
from reftorch.base.shapes import Dims, Shape, replaced, wrap_dim
from reftorch.core import transfer
from reftorch.core.tensor import Tensor
from reftorch.core.views import view_primitive
from reftorch.dispatch.declare import attribute, function, method, operator
from reftorch.operators.creation import Sizes, checked_dtype
from reftorch.operators.memory import view_as_dtype


def _reshaping(name: str) -> Callable[[Callable[..., Layout]], Callable[..., Tensor]]:
    """Declare a view with the same elements in the same row-major order."""
    return view_primitive(name, grad=lambda grad, x_shape: _view_or_copy(grad, x_shape))


def _permuting(name: str) -> Callable[..., Tensor]:
    def permuted(layout: Layout, order: Shape) -> Layout:
        """The dimensions in a new order."""
        return Layout(_pick(layout.shape, order), _pick(layout.strides, order), layout.offset)

    def rule(grad: Tensor, order: Shape) -> Tensor:
        return _permute(grad, shapes.inverse_permutation(order))

    return view_primitive(name, rule)(permuted)


_permute, _transpose, _t = map(_permuting, ("permute", "transpose", "t"))


@_reshaping("view")
def _view(layout: Layout, shape: Shape) -> Layout:
    """The same elements in a new shape, which the strides allow."""
    strides = view_strides(layout, shape)
    assert strides is not None
    return Layout(shape, strides, layout.offset)


@_reshaping("unsqueeze")
def unsqueeze_view(layout: Layout, dim: int) -> Layout:
    """A new dimension of size 1."""
    shape, strides, offset = layout
    stride = shape[dim] * strides[dim] if dim < len(shape) else 1
    return Layout((*shape[:dim], 1, *shape[dim:]), (*strides[:dim], stride, *strides[dim:]), offset)


@_reshaping("squeeze")
def _squeeze(layout: Layout, kept: Sequence[int]) -> Layout:
    """Only the `kept` dimensions. The others have size 1."""
    return Layout(_pick(layout.shape, kept), _pick(layout.strides, kept), layout.offset)


# The backward pass sums a gradient over the dimensions that were broadcast.
@view_primitive("expand", grad=lambda grad: grad)
def _expand(layout: Layout, shape: Shape) -> Layout:
    """Broadcasting: a stride of 0 repeats an element."""
    added = len(shape) - len(layout.shape)
    strides = list(broadcast_strides(layout, shape)[added:])
    for dim in reversed(range(added)):
        strides.insert(0, shape[dim + 1] * strides[0] if shape[dim] == 1 and layout.shape else 0)
    return Layout(shape, tuple(strides), layout.offset)


def _sizes(name: str, args: Sequence[Any], keyword: Sequence[int] | None) -> Shape:
    if not args and keyword is None:
        raise errors.argument(name, "sizes are required")
    return shapes.integers(name, "a size", args or [keyword])


@method()
def view(
    self: Tensor,
    *shape: Sizes | DType,
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """The same memory in a new shape, in which one size may be -1, or as another dtype."""
    if dtype is not None or (shape and isinstance(shape[0], DType)):
        if len(shape) + (size is not None) + (dtype is not None) > 1:
            raise errors.argument("view", "give either sizes or a dtype")
        return view_as_dtype(self, checked_dtype("view", dtype or shape[0], self.dtype))
    sizes = shapes.infer_size("view", _sizes("view", shape, size), math.prod(self._shape))
    if self._strides and view_strides(self._layout, sizes) is None:
        problem = (
            f"shape {sizes} is not compatible with size {self._shape} and stride {self.stride()}"
        )
        raise errors.shape("view", f"{problem}; use reshape(), which copies when it must")
    return _view(self, sizes)


@operator()
def reshape(input: Tensor, *sizes: Sizes, shape: Sequence[int] | None = None) -> Tensor:
    """The same elements in a new shape: a view if the strides allow one, and otherwise a copy."""
    wanted = _sizes("reshape", sizes, shape)
    return _view_or_copy(input, shapes.infer_size("reshape", wanted, math.prod(input._shape)))


def _view_or_copy(x: Tensor, shape: Shape) -> Tensor:
    if x._strides is None or view_strides(x._layout, shape) is not None:
        return _view(x, shape)
    return as_own(_view(transfer.clone(x, contiguous_format), shape))


def as_own(view: Tensor) -> Tensor:
    """Forget that `view` is one. For the only view of a temporary that backward doesn't read."""
    view._view = None
    return view


@method()
def view_as(self: Tensor, other: Tensor) -> Tensor:
    """`view`, in the shape of `other`."""
    return view(self, other._shape)


@method()
def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    """`reshape`, to the shape of `other`."""
    return reshape(self, other._shape)


@operator()
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim` into one."""
    shape, ndim = input._shape, len(input._shape)
    start, end = wrap_dim("flatten", start_dim, ndim), wrap_dim("flatten", end_dim, ndim)
    if start > end:
        raise errors.runtime("flatten", f"start_dim {start_dim} comes after end_dim {end_dim}")
    if start == end and shape:
        return input
    return _view_or_copy(
        input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])
    )


@operator()
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several."""
    dim, parts = wrap_dim("unflatten", dim, len(input._shape)), _sizes("unflatten", (), sizes)
    if not parts:
        raise errors.shape("unflatten", "sizes must not be empty")
    parts = shapes.infer_size("unflatten", parts, input.size(dim))
    return view(input, replaced(input._shape, dim, *parts))


@operator()
def ravel(input: Tensor) -> Tensor:
    """All the elements, in one contiguous dimension."""
    return view(input.contiguous(), math.prod(input._shape))


@operator()
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with a new dimension of size 1."""
    return unsqueeze_view(input, wrap_dim("unsqueeze", dim, len(input._shape) + 1))


@operator()
def squeeze(input: Tensor, dim: Dims = None, *more: int) -> Tensor:
    """A view without the dimensions of size 1, or without those of them that are named."""
    named = None if dim is None else shapes.integers("squeeze", "dim", [dim, *more])
    return _squeeze(input, _unsqueezed_dims(input._shape, named))


@shapes.remembered
def _unsqueezed_dims(shape: Shape, named: Shape | None) -> Shape:
    dims = range(len(shape)) if named is None else shapes.wrap_dims("squeeze", named, len(shape))
    return tuple([dim for dim, size in enumerate(shape) if size != 1 or dim not in dims])


def _pick(values: Shape, dims: Sequence[int]) -> Shape:
    return tuple([values[dim] for dim in dims])


@operator()
def permute(input: Tensor, *order: Sizes, dims: Sequence[int] | None = None) -> Tensor:
    """A view with the dimensions in a new order."""
    given = _sizes("permute", order, dims)
    if len(given) != len(input._shape):
        raise errors.shape("permute", f"got {len(given)} dimensions for shape {input._shape}")
    return _permute(input, shapes.wrap_dims("permute", given, len(input._shape)))


@operator("swapdims")
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with two dimensions swapped."""
    return _transpose(input, _swapped_dims(len(input._shape), dim0, dim1))


@shapes.remembered
def _swapped_dims(ndim: int, dim0: int, dim1: int) -> Shape:
    a, b = wrap_dim("transpose", dim0, ndim), wrap_dim("transpose", dim1, ndim)
    return tuple([b if dim == a else a if dim == b else dim for dim in range(ndim)])


@operator()
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`, under NumPy's name."""
    return transpose(input, axis0, axis1)


@operator()
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. Vectors and 0-d tensors stay as they are."""
    if len(input._shape) > 2:
        raise errors.shape("t", f"expected at most 2 dimensions, got shape {input._shape}")
    return _t(input, tuple(range(len(input._shape)))[::-1])


@attribute("T")
def _reversed_dims(self: Tensor) -> Tensor:
    """A view with all the dimensions reversed."""
    return _permute(self, tuple(range(len(self._shape)))[::-1])


@attribute("mT")
def _matrix_transpose(self: Tensor) -> Tensor:
    """A view with the last two dimensions swapped."""
    if len(self._shape) == 1:
        raise errors.shape("mT", "a vector has no matrix transpose")
    return transpose(self, -2 if self._shape else -1, -1)


@operator("moveaxis")
def movedim(input: Tensor, source: Sizes, destination: Sizes) -> Tensor:
    """A view with some dimensions moved. The others keep their order."""
    old, new = (
        shapes.wrap_dims("movedim", shapes.integers("movedim", "dim", [dims]), len(input._shape))
        for dims in (source, destination)
    )
    if len(old) != len(new):
        raise errors.runtime("movedim", f"got {len(old)} sources and {len(new)} destinations")
    order = [dim for dim in range(len(input._shape)) if dim not in old]
    for place, dim in sorted(zip(new, old)) if input._shape else ():
        order.insert(place, dim)
    return _permute(input, tuple(order))


@method()
def expand(self: Tensor, *sizes: Sizes, size: Sequence[int] | None = None) -> Tensor:
    """A view that repeats dimensions of size 1, or adds new ones in front. -1 keeps a size."""
    return _expand(self, _expanded_shape(self._shape, _sizes("expand", sizes, size)))


@shapes.remembered
def _expanded_shape(old_shape: Shape, wanted: Shape) -> Shape:
    added = len(wanted) - len(old_shape)
    shape = tuple(
        [old_shape[d - added] if n == -1 and d >= added >= 0 else n for d, n in enumerate(wanted)]
    )
    if min(shape, default=0) < 0 or not shapes.stretches_to(old_shape, shape):
        raise errors.shape("expand", f"shape {old_shape} can't be expanded to {wanted}")
    return shape


@method()
def expand_as(self: Tensor, other: Tensor) -> Tensor:
    """`expand`, to the shape of `other`."""
    return _expand(self, _expanded_shape(self._shape, other._shape))


@operator()
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """`expand`, under NumPy's name."""
    return expand(input, size)


@function()
def broadcast_shapes(*given: Sizes) -> shapes.Size:
    """The shape that all of these broadcast to."""
    all_shapes = [shapes.new_shape("broadcast_shapes", [shape]) for shape in given]
    return shapes.Size(shapes.broadcast_all("broadcast_shapes", all_shapes))


@function()
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all in the shape that they broadcast to."""
    shape = shapes.broadcast_all("broadcast_tensors", [tensor._shape for tensor in tensors])
    return tuple(tensor if tensor._shape == shape else expand(tensor, shape) for tensor in tensors)
