"""Reading and writing at positions that a tensor of integers chooses.

Everything here rests on one pair. `take` reads at the positions, `scatter_add` adds at them, and
each is the other's derivative. Both see a tensor as (outer, indexed, inner): a run of neighbouring
dimensions, from `first` on, is indexed by one tensor each.
"""

import math
from collections.abc import Callable, Sequence

from reftorch.base import dtypes, errors, shapes
from reftorch.base.layout import Layout
from reftorch.base.shapes import Shape
from reftorch.compute import addressing
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core import transfer, writes
from reftorch.core.history import will_record
from reftorch.core.primitive import differentiable
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.evaluate import evaluate


@formula
def _extremes(xp: Namespace, index: Array, *, axis: Shape) -> Array:
    return xp.min(index, axis=axis, keepdims=True), xp.max(index, axis=axis, keepdims=True)


def check_bounds(
    name: str,
    index: Tensor,
    dim: int,
    size: int,
    from_end: bool = False,
    error: Callable[[str, str], Exception] = errors.index,
) -> None:
    """Kernels trust their indices, so no index may reach one without passing through here."""
    if index.numel():
        for extreme in evaluate(_extremes, index, axis=tuple(range(index.ndim))):
            if not (-size if from_end else 0) <= (position := extreme.item()) < size:
                raise error(name, errors.out_of_bounds(position, dim, size))


@formula
def _advance(xp: Namespace, total: Array, index: Array, size: Array, stride: Array) -> Array:
    return total + xp.where(index < 0, index + size, index) * stride


def _offsets(indices: Sequence[Tensor], sizes: Shape, strides: Sequence[int]) -> Array:
    """`sum(index * stride)`, in the shape that the indices broadcast to."""
    total: Array = 0
    for index, size, stride in zip(indices, sizes, strides):
        operands = [total, index._array, size, stride]
        total = index._backend.run(_advance, operands, dtypes.int64, dtypes.int64)
    return total


def _three_parts(shape: Shape, indices: Sequence[Tensor], first: int) -> tuple[Shape, Shape, Array]:
    """The outer shape, the inner shape, and the one index that stands for all the `indices`."""
    last = first + len(indices)
    strides = [math.prod(shape[dim + 1 : last]) for dim in range(first, last)]
    return shape[:first], shape[last:], _offsets(indices, shape[first:last], strides)


def taken_shape(shape: Shape, indices: Sequence[Tensor], first: int) -> Shape:
    chosen = shapes.broadcast_all("index", [index._shape for index in indices])
    return (*shape[:first], *chosen, *shape[first + len(indices) :])


@differentiable(
    "Index",
    new_gradients=True,
    x=lambda grad, indices, first, x_shape: scatter_add(grad, indices, first, x_shape),  # type: ignore[has-type]
)
def take(x: Tensor, indices: list[Tensor], first: int, strides: Shape | None) -> Tensor:
    """`x[:, ..., indices[0], indices[1], ...]`. The indices are on x's device and in bounds."""
    xp = x._backend.xp
    outer, inner, index = _three_parts(x._shape, indices, first)
    size = math.prod(x._shape[first : first + len(indices)])
    rows = xp.reshape(x._array, (math.prod(outer), size, math.prod(inner)))
    taken = xp.take(rows, xp.reshape(index, (math.prod(index.shape),)), axis=1)
    return wrap(xp.reshape(taken, (*outer, *index.shape, *inner)), x.dtype, x._backend, strides)


@differentiable("ScatterAdd", values=lambda grad, indices, first: take(grad, indices, first, None))
def scatter_add(values: Tensor, indices: list[Tensor], first: int, shape: Shape) -> Tensor:
    """Zeros of `shape`, plus each value at the position from which `take` would read it."""
    backend, xp, dtype = values._backend, values._backend.xp, values.dtype
    outer, inner, index = _three_parts(shape, indices, first)
    count, size = math.prod(index.shape), math.prod(shape[first : first + len(indices)])
    wide = dtypes.int64 if dtype is dtypes.bool_ else dtype.computed_in
    terms = transfer.converted_array(values, wide, backend)
    rows = xp.reshape(terms, (math.prod(outer), count, math.prod(inner)))
    sums = backend.scatter_add(rows, xp.reshape(index, (count,)), size)
    return transfer.cast(wrap(xp.reshape(sums, shape), wide, backend), dtype)


@differentiable(
    "IndexPut",
    x=lambda grad, indices, first: put(grad, indices, first, grad.new_zeros(())),  # type: ignore[has-type]
    values=lambda grad, indices, first: take(grad, indices, first, None),
)
def put(x: Tensor, indices: list[Tensor], first: int, values: Tensor) -> Tensor:
    """A copy of `x`, with `values` at the positions from which `take` would read them."""
    out = x.clone()
    _write_cells(out, indices, first, values)
    return out


def put_(x: Tensor, indices: list[Tensor], first: int, values: Tensor) -> None:
    """`put`, in place. With no history to record, it touches only the chosen cells."""
    if will_record(x, values):
        writes.assign(x, put(x, indices, first, values))
    else:
        _write_cells(x, indices, first, values)
        x._counter.bump()


def _write_cells(x: Tensor, indices: list[Tensor], first: int, values: Tensor) -> None:
    xp, last = x._backend.xp, first + len(indices)
    shape, strides, offset = x._layout
    wanted = taken_shape(shape, indices, first)
    if 0 in wanted:
        return
    outer = addressing.addresses(xp, Layout(shape[:first], strides[:first], offset))
    chosen = xp.reshape(_offsets(indices, shape[first:last], strides[first:last]), (-1,))
    inner = addressing.addresses(xp, Layout(shape[last:], strides[last:]))
    addresses = outer[:, None, None] + chosen[None, :, None] + inner[None, None, :]
    # A copy, since the values may be a view of the cells that they are about to overwrite.
    spread = xp.reshape(xp.broadcast_to(values._array, wanted), (-1,), copy=True)
    x._storage.put(xp.reshape(addresses, (-1,)), spread)
