"""Reading and writing at positions that a tensor of integers chooses.

Everything here rests on one pair. `take` reads at the positions, `scatter_add` adds at them, and
each is the other's derivative. Both see a tensor as (outer, indexed, inner): a run of neighbouring
dimensions, from `first` on, is indexed by one tensor each. A negative index counts from the end.

`gather` and `scatter` have one index, with all of the tensor's dimensions and no negative values.
For the other dimensions they give None, which stands for each element's own place.
"""

import math
from collections.abc import Sequence

from reftorch.base import dtypes, shapes
from reftorch.base.layout import Layout, contiguous_strides
from reftorch.base.shapes import Shape, remembered
from reftorch.compute import addressing
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core import transfer, writes
from reftorch.core.bounds import with_bounds_of
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap

Indices = Sequence[Tensor | None]

# What a visit to one element costs, and a place in a sort, beside an element of a pass over all.
VISIT, SORTING = 8, 128


def coordinates(index: Tensor, dim: int) -> list[Tensor | None]:
    """An index for each dimension: `index` for `dim`, and the element's own place for the rest."""
    indices: list[Tensor | None] = [None] * len(index._shape)
    indices[dim] = index
    return indices


@formula
def _from_start(xp: Namespace, index: Array, size: Array) -> Array:
    return index + (size & (index >> 63))  # the shift gives all ones if it is negative


@formula
def _advance(xp: Namespace, total: Array, index: Array, size: Array, stride: Array) -> Array:
    return total + _from_start.function(xp, index, size) * stride


def _offsets(indices: Indices, sizes: Shape, strides: Shape) -> Array:
    """`sum(index * stride)`, in the shape that the indices broadcast to."""
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    dim, index = given[0]
    backend, int64 = index._backend, dtypes.int64
    if len(given) < len(indices):
        return addressing.addresses_along(backend.xp, transfer.array_as(index, int64), dim, strides)
    if strides == (1,):
        return backend.run(_from_start, [index._array, sizes[0]], int64, int64)
    total: Array = 0
    for dim, index in given:
        total = backend.run(_advance, [total, index._array, sizes[dim], strides[dim]], int64, int64)
    return total


@remembered
def three_parts(shape: Shape, first: int, count: int) -> Shape:
    """The sizes (outer, indexed, inner), if `count` dimensions are indexed."""
    last = first + count
    return math.prod(shape[:first]), math.prod(shape[first:last]), math.prod(shape[last:])


def flat_index(shape: Shape, indices: Indices, first: int) -> Array:
    """The one index that stands for all the `indices`, in the shape that they broadcast to."""
    sizes = shape[first : first + len(indices)]
    return _offsets(indices, sizes, contiguous_strides(sizes))


def taken_shape(shape: Shape, indices: Indices, first: int) -> Shape:
    chosen: Shape = ()
    for index in indices:
        if index is not None:
            chosen = shapes.broadcast("index", chosen, index._shape)
    return shape[:first] + chosen + shape[first + len(indices) :]


def take(x: Tensor, indices: Indices, first: int, strides: Shape | None) -> Tensor:
    """`x[:, ..., indices[0], indices[1], ...]`. The indices are on x's device and in bounds."""
    return _take(x, first, strides, *indices)


def scatter_add(values: Tensor, indices: Indices, first: int, shape: Shape) -> Tensor:
    """Zeros of `shape`, plus each value at the position from which `take` would read it."""
    return _scatter_add(values, first, shape, *indices)


def put(x: Tensor, indices: Indices, first: int, values: Tensor) -> Tensor:
    """A copy of `x`, with `values` at the positions from which `take` would read them."""
    return _put(x, values, first, *indices)


def put_(x: Tensor, indices: Indices, first: int, values: Tensor) -> None:
    """`put`, in place."""
    _put_in_place(x, values, first, *indices)


def add_(x: Tensor, indices: Indices, first: int, values: Tensor) -> None:
    """Add each value to `x` at the position from which `take` would read it. Repeats add up."""
    _add_in_place(x, values, first, *indices)


def fill_(x: Tensor, index: Tensor, dim: int, value: Tensor) -> None:
    """Write one value throughout the slices that `index` names."""
    _fill_in_place(x, value, dim, index)


@primitive(
    "index",
    conjugate=False,
    new_gradients=True,
    x=lambda grad, first, x_shape, *indices: scatter_add(grad, indices, first, x_shape),
)
def _take(x: Tensor, first: int, strides: Shape | None, *indices: Tensor | None) -> Tensor:
    """The elements at the positions that the indices choose."""
    xp, shape = x._backend.xp, taken_shape(x._shape, indices, first)
    if x._strides is not None and 0 < VISIT * math.prod(shape) < x.numel():
        taken = xp.take(x._storage.cells(), _addresses(x, first, indices))  # reshape would copy x
    else:
        only = indices[0] if len(indices) == 1 else None  # which `xp.take` understands as it is
        index = flat_index(x._shape, indices, first) if only is None else only._array
        rows = xp.reshape(x._array, three_parts(x._shape, first, len(indices)))
        taken = xp.take(rows, xp.reshape(index, (-1,)), axis=1)
    out = wrap(xp.reshape(taken, shape), x._dtype, x._backend, strides)
    return with_bounds_of(out, [x])


@primitive(conjugate=False, values=lambda grad, first, *indices: take(grad, indices, first, None))
def _scatter_add(values: Tensor, first: int, shape: Shape, *indices: Tensor | None) -> Tensor:
    """Zeros, plus the values at the positions that the indices choose."""
    backend, xp, dtype = values._backend, values._backend.xp, values._dtype
    outer, size, inner = three_parts(shape, first, len(indices))
    index = xp.reshape(flat_index(shape, indices, first), (-1,))
    wide = dtypes.int64 if dtype is dtypes.bool_ else dtype.computed_in
    rows = xp.reshape(transfer.array_as(values, wide), (outer, index.shape[0], inner))
    sums = backend.scatter_add(rows, index, size)
    return transfer.cast(wrap(xp.reshape(sums, shape), wide, backend), dtype)


@primitive(
    "index_put",
    conjugate=False,
    x=lambda grad, first, *indices: put(grad, indices, first, grad.new_zeros(())),
    values=lambda grad, first, *indices: take(grad, indices, first, None),
)
def _put(x: Tensor, values: Tensor, first: int, *indices: Tensor | None) -> Tensor:
    """A copy, with the values at the positions that the indices choose."""
    out = transfer.clone(x)
    _write_cells(out, values, first, indices)
    return out


@primitive("index_put_", decomposition=lambda x, *rest: writes.assign(x, _put(x, *rest)))
def _put_in_place(x: Tensor, values: Tensor, first: int, *indices: Tensor | None) -> Tensor:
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


def _added(x: Tensor, values: Tensor, first: int, *indices: Tensor | None) -> Tensor:
    return writes.assign(x, scatter_add(values, indices, first, x._shape) + x)


@primitive("index_add_", decomposition=_added)
def _add_in_place(x: Tensor, values: Tensor, first: int, *indices: Tensor | None) -> Tensor:
    """`x += scatter_add(values)`, touching only the chosen cells if they are few."""
    outer, _, inner = three_parts(x._shape, first, len(indices))
    count = values.numel()
    if not count or VISIT * count + SORTING * count // (outer * inner) >= x.numel():
        return _added(x, values, first, *indices)
    xp, index = x._backend.xp, flat_index(x._shape, indices, first)
    flat = xp.reshape(index, (-1,))
    # Equal positions share a slot, where their values add up. Then each writes the same total.
    found = xp.searchsorted(xp.take(flat, xp.argsort(flat, stable=True)), flat)
    slots = wrap(xp.reshape(xp.astype(found, xp.int64), index.shape), dtypes.int64, x._backend)
    shape = (*x._shape[:first], slots.numel(), *x._shape[first + len(indices) :])
    sums = scatter_add(values, [slots], first, shape)
    totals = take(sums, [slots], first, None) + take(x, indices, first, None)
    return _put_in_place(x, totals, first, *indices)


def _write_cells(x: Tensor, values: Tensor, first: int, indices: Indices) -> None:
    xp, wanted = x._backend.xp, taken_shape(x._shape, indices, first)
    if 0 not in wanted:
        spread = (
            values._array if values._shape == wanted else xp.broadcast_to(values._array, wanted)
        )
        # A copy, since the values may be a view of the cells that they are about to overwrite.
        spread = xp.reshape(spread, (-1,), copy=True)
        x._storage.put(_addresses(x, first, indices), spread)


def _addresses(x: Tensor, first: int, indices: Indices) -> Array:
    """The cell of each chosen element, in reading order."""
    xp, last = x._backend.xp, first + len(indices)
    shape, strides, offset = x._layout
    cells = xp.reshape(_offsets(indices, shape[first:last], strides[first:last]), (-1,))
    if last < len(shape):
        cells = cells[:, None] + addressing.addresses(xp, Layout(shape[last:], strides[last:]))
    if first or offset:
        outer = addressing.addresses(xp, Layout(shape[:first], strides[:first], offset))
        cells = outer[:, None] + xp.reshape(cells, (-1,))
    return xp.reshape(cells, (-1,))
