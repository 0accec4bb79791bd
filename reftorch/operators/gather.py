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


def add_(x: Tensor, indices: Sequence[Tensor], first: int, values: Tensor) -> None:
    """Add each value to `x` at the position from which `take` would read it. Repeats add up."""
    _add_in_place(x, values, first, *indices)


def fill_(x: Tensor, index: Tensor, dim: int, value: Tensor) -> None:
    """Write one value throughout the slices that `index` names."""
    _fill_in_place(x, value, dim, index)


def _is_small_part(count: int, whole: int) -> bool:
    """Whether to visit `count` places one by one, which costs more each than a pass over all."""
    return 8 * count < whole


@primitive(
    "index",
    conjugate=False,
    new_gradients=True,
    x=lambda grad, first, x_shape, *indices: scatter_add(grad, indices, first, x_shape),
)
def _take(x: Tensor, first: int, strides: Shape | None, *indices: Tensor) -> Tensor:
    """The elements at the positions that the indices choose."""
    xp, shape = x._backend.xp, taken_shape(x._shape, indices, first)
    if x._strides is not None and 0 not in shape and _is_small_part(math.prod(shape), x.numel()):
        taken = xp.take(x._storage.cells(), _addresses(x, first, indices))  # reshape would copy x
    else:
        outer, inner, index = _three_parts(x._shape, indices, first)
        size = math.prod(x._shape[first : first + len(indices)])
        rows = xp.reshape(x._array, (math.prod(outer), size, math.prod(inner)))
        taken = xp.take(rows, xp.reshape(index, (math.prod(index.shape),)), axis=1)
    out = wrap(xp.reshape(taken, shape), x._dtype, x._backend, strides)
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


def _filled(x: Tensor, value: Tensor, dim: int, index: Tensor) -> Tensor:
    """By way of a mask, so that a repeated index doesn't count twice in the value's gradient."""
    nowhere = x.new_zeros(shapes.replaced((1,) * x.ndim, dim, x._shape[dim]), dtype=dtypes.bool_)
    mask = put(nowhere, [index], dim, nowhere.new_ones(()))
    return writes.assign(x, x.masked_fill(mask, value))


@primitive("index_fill_", decomposition=_filled)
def _fill_in_place(x: Tensor, value: Tensor, dim: int, index: Tensor) -> Tensor:
    """`index_put_` of one value."""
    return _put_in_place(x, value, dim, index)


def _added(x: Tensor, values: Tensor, first: int, *indices: Tensor) -> Tensor:
    return writes.assign(x, scatter_add(values, indices, first, x._shape) + x)


@primitive("index_add_", decomposition=_added)
def _add_in_place(x: Tensor, values: Tensor, first: int, *indices: Tensor) -> Tensor:
    """`x += scatter_add(values)`, touching only the chosen cells if they are few."""
    if not _is_small_part(values.numel(), x.numel()) or not values.numel():
        return _added(x, values, first, *indices)
    xp = x._backend.xp
    outer, inner, index = _three_parts(x._shape, indices, first)
    flat = xp.reshape(index, (math.prod(index.shape),))
    # Equal positions share a slot, where their values add up. Then each writes the same total.
    found = xp.searchsorted(xp.take(flat, xp.argsort(flat, stable=True)), flat)
    slots = wrap(xp.reshape(xp.astype(found, xp.int64), index.shape), dtypes.int64, x._backend)
    sums = scatter_add(values, [slots], first, (*outer, slots.numel(), *inner))
    totals = take(sums, [slots], first, None) + take(x, indices, first, None)
    return _put_in_place(x, totals, first, *indices)


def _write_cells(x: Tensor, values: Tensor, first: int, indices: Sequence[Tensor]) -> None:
    xp, wanted = x._backend.xp, taken_shape(x._shape, indices, first)
    if 0 not in wanted:
        # A copy, since the values may be a view of the cells that they are about to overwrite.
        spread = xp.reshape(xp.broadcast_to(values._array, wanted), (-1,), copy=True)
        x._storage.put(_addresses(x, first, indices), spread)


def _addresses(x: Tensor, first: int, indices: Sequence[Tensor]) -> Array:
    """The cell of each chosen element, in reading order."""
    xp, last = x._backend.xp, first + len(indices)
    shape, strides, offset = x._layout
    outer = addressing.addresses(xp, Layout(shape[:first], strides[:first], offset))
    chosen = xp.reshape(_offsets(indices, shape[first:last], strides[first:last]), (-1,))
    inner = addressing.addresses(xp, Layout(shape[last:], strides[last:]))
    return xp.reshape(outer[:, None, None] + chosen[None, :, None] + inner[None, None, :], (-1,))
