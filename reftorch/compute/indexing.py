"""Reference kernels that read and write at positions that arrays of integers choose.

They see an array as (outer, indexed, inner): a run of neighbouring dimensions, from `first` on, is
indexed by one array each, and those broadcast together. A negative index counts from the end.

`gather` and `scatter` have one index, with all of the array's dimensions and no negative values.
For the other dimensions they give None, which stands for each element's own place.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from reftorch.base import dtypes, shapes
from reftorch.base.dtypes import DType
from reftorch.base.layout import Layout, contiguous_strides
from reftorch.base.shapes import Shape, remembered
from reftorch.compute import addressing
from reftorch.compute.formula import Array, Namespace, formula, plus

if TYPE_CHECKING:
    from reftorch.compute.backend import Backend

Indices = Sequence[Array | None]

# What a visit to one element costs, and a place in a sort, beside an element of a pass over all.
VISIT, SORTING = 8, 128


@remembered
def three_parts(shape: Shape, first: int, count: int) -> Shape:
    """The sizes (outer, indexed, inner), if `count` dimensions are indexed."""
    last = first + count
    return math.prod(shape[:first]), math.prod(shape[first:last]), math.prod(shape[last:])


@remembered
def taken_shape(shape: Shape, first: int, *chosen: Shape | None) -> Shape:
    """The shape of what is read, by indices of the `chosen` shapes."""
    middle: Shape = ()
    for index in chosen:
        if index is not None and index != middle:
            middle = shapes.broadcast("index", middle, index)
    return shape[:first] + middle + shape[first + len(chosen) :]


def flat_index(backend: Backend, shape: Shape, first: int, indices: Indices) -> Array:
    """The one vector of positions in the indexed part that stands for all the `indices`."""
    sizes = shape[first : first + len(indices)]
    return _offsets(backend, indices, sizes, contiguous_strides(sizes))


def index_take(
    backend: Backend, cells: Array, layout: Layout, first: int, indices: Indices
) -> Array:
    xp = backend.xp
    shape = taken_shape(
        layout.shape, first, *[None if x is None else tuple(x.shape) for x in indices]
    )
    if not layout.is_contiguous() and 0 < VISIT * math.prod(shape) < math.prod(layout.shape):
        taken = xp.take(
            cells, _addresses(backend, layout, first, indices)
        )  # reshape would copy all
    else:
        rows = xp.reshape(
            backend.read(cells, layout), three_parts(layout.shape, first, len(indices))
        )
        taken = xp.take(rows, flat_index(backend, layout.shape, first, indices), axis=1)
    return xp.reshape(taken, shape)


def index_put(
    backend: Backend, cells: Array, layout: Layout, first: int, indices: Indices, values: Array
) -> Array:
    # A copy, since the values may be a view of the cells that they are about to overwrite.
    values = backend.xp.reshape(values, (-1,), copy=True)
    return backend.put(cells, _addresses(backend, layout, first, indices), values)


def index_add(
    backend: Backend,
    cells: Array,
    layout: Layout,
    first: int,
    indices: Indices,
    values: Array,
    dtype: DType,
) -> Array:
    xp, wide = backend.xp, dtypes.int64 if dtype is dtypes.bool_ else dtype.computed_in
    outer, size, inner = three_parts(layout.shape, first, len(indices))
    flat = flat_index(backend, layout.shape, first, indices)
    count = flat.shape[0]
    rows = xp.reshape(backend.load(values, wide), (outer, count, inner))
    if VISIT * outer * count * inner + SORTING * count >= outer * size * inner:
        sums = xp.reshape(backend.scatter_add(rows, flat, size), layout.shape)
        totals = backend.run(plus, [backend.read(cells, layout), sums], wide, dtype)
        return backend.write(cells, layout, totals)
    # Equal positions share a slot, where their values add up. Then each writes the same total.
    found = xp.searchsorted(xp.take(flat, xp.argsort(flat, stable=True)), flat)
    slots = xp.astype(found, xp.int64)
    sums = xp.reshape(xp.take(backend.scatter_add(rows, slots, count), slots, axis=1), (-1,))
    addresses = _addresses(backend, layout, first, indices)
    totals = backend.run(plus, [xp.take(cells, addresses), sums], wide, dtype)
    return backend.put(cells, addresses, totals)


@formula
def _from_start(xp: Namespace, index: Array, size: Array) -> Array:
    return index + (size & (index >> 63))  # the shift gives all ones if it is negative


@formula
def _advance(xp: Namespace, total: Array, index: Array, size: Array, stride: Array) -> Array:
    return total + _from_start.function(xp, index, size) * stride


def _offsets(backend: Backend, indices: Indices, sizes: Shape, strides: Shape) -> Array:
    """`sum(index * stride)` over the indices, which broadcast together, as a vector."""
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    (dim, index), int64 = given[0], dtypes.int64
    if len(given) < len(indices):
        total = addressing.addresses_along(backend.xp, backend.load(index, int64), dim, strides)
    elif strides == (1,):
        total = backend.run(_from_start, [index, sizes[0]], int64, int64)
    else:
        total = 0
        for dim, index in given:
            total = backend.run(_advance, [total, index, sizes[dim], strides[dim]], int64, int64)
    return backend.xp.reshape(total, (math.prod(total.shape),))


def _addresses(backend: Backend, layout: Layout, first: int, indices: Indices) -> Array:
    """The cell of each chosen element, in reading order."""
    xp, last = backend.xp, first + len(indices)
    shape, strides, offset = layout
    cells = _offsets(backend, indices, shape[first:last], strides[first:last])
    if last < len(shape):
        cells = cells[:, None] + addressing.addresses(xp, Layout(shape[last:], strides[last:]))
    if first or offset:
        outer = addressing.addresses(xp, Layout(shape[:first], strides[:first], offset))
        cells = outer[:, None] + xp.reshape(cells, (-1,))
    return xp.reshape(cells, (-1,))
