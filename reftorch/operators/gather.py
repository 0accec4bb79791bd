"""Reading and writing at positions that a tensor of integers chooses.

Everything here rests on one pair. `take` reads at the positions, `scatter_add` adds at them, and
each is the other's derivative. Both see a tensor as (outer, indexed, inner): a run of neighbouring
dimensions, from `first` on, is indexed by one tensor each.
"""

import math
from collections.abc import Sequence

from reftorch.base import dtypes, shapes
from reftorch.base.layout import Layout
from reftorch.base.shapes import Shape
from reftorch.compute import addressing
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core import transfer, writes
from reftorch.core.bounds import with_bounds_of
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap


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


def take(x: Tensor, indices: Sequence[Tensor], first: int, strides: Shape | None) -> Tensor:
    """`x[:, ..., indices[0], indices[1], ...]`. The indices are on x's device and in bounds."""
    return _take(x, first, strides, *indices)


def scatter_add(values: Tensor, indices: Sequence[Tensor], first: int, shape: Shape) -> Tensor:
    """Zeros of `shape`, plus each value at the position from which `take` would read it."""
    return _scatter_add(values, first, shape, *indices)


def put(x: Tensor, indices: Sequence[Tensor], first: int, values: Tensor) -> Tensor:
    """A copy of `x`, with `values` at the positions from which `take` would read them."""
    return _put(x, values, first, *indices)


def put_(x: Tensor, indices: Sequence[Tensor], first: int, values: Tensor) -> None:
    """`put`, in place."""
    _put_in_place(x, values, first, *indices)


@primitive(
    "index",
    conjugate=False,
    new_gradients=True,
    x=lambda grad, first, x_shape, *indices: scatter_add(grad, indices, first, x_shape),
)
def _take(x: Tensor, first: int, strides: Shape | None, *indices: Tensor) -> Tensor:
    """The elements at the positions that the indices choose."""
    xp = x._backend.xp
    outer, inner, index = _three_parts(x._shape, indices, first)
    size = math.prod(x._shape[first : first + len(indices)])
    rows = xp.reshape(x._array, (math.prod(outer), size, math.prod(inner)))
    taken = xp.take(rows, xp.reshape(index, (math.prod(index.shape),)), axis=1)
    out = wrap(xp.reshape(taken, (*outer, *index.shape, *inner)), x._dtype, x._backend, strides)
    return with_bounds_of(out, [x])


@primitive(conjugate=False, values=lambda grad, first, *indices: take(grad, indices, first, None))
def _scatter_add(values: Tensor, first: int, shape: Shape, *indices: Tensor) -> Tensor:
    """Zeros, plus the values at the positions that the indices choose."""
    backend, xp, dtype = values._backend, values._backend.xp, values._dtype
    outer, inner, index = _three_parts(shape, indices, first)
    count, size = math.prod(index.shape), math.prod(shape[first : first + len(indices)])
    wide = dtypes.int64 if dtype is dtypes.bool_ else dtype.computed_in
    rows = xp.reshape(transfer.array_as(values, wide), (math.prod(outer), count, math.prod(inner)))
    sums = backend.scatter_add(rows, xp.reshape(index, (count,)), size)
    return transfer.cast(wrap(xp.reshape(sums, shape), wide, backend), dtype)


@primitive(
    "index_put",
    conjugate=False,
    x=lambda grad, first, *indices: put(grad, indices, first, grad.new_zeros(())),
    values=lambda grad, first, *indices: take(grad, indices, first, None),
)
def _put(x: Tensor, values: Tensor, first: int, *indices: Tensor) -> Tensor:
    """A copy, with the values at the positions that the indices choose."""
    out = transfer.clone(x)
    _write_cells(out, values, first, indices)
    return out


@primitive("index_put_", decomposition=lambda x, *rest: writes.assign(x, _put(x, *rest)))
def _put_in_place(x: Tensor, values: Tensor, first: int, *indices: Tensor) -> Tensor:
    """`index_put`, touching only the chosen cells."""
    _write_cells(x, values, first, indices)
    x._counter.bump()
    return x


def _write_cells(x: Tensor, values: Tensor, first: int, indices: Sequence[Tensor]) -> None:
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
