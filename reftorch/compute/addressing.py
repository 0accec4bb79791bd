"""Reference kernels that read and write by address, using only the Array API standard.

The standard has no strides, and promises no mutation. So a read gathers, and a write builds
a new array.
"""

import math

from reftorch.base.layout import Layout
from reftorch.compute.formula import Array, Namespace


def addresses(xp: Namespace, layout: Layout) -> Array:
    """The cell of each element, in reading order."""
    cells = xp.asarray(layout.offset, dtype=xp.int64)
    for size, stride in zip(layout.shape, layout.strides):
        cells = xp.expand_dims(cells, axis=-1) + xp.arange(size, dtype=xp.int64) * stride
    return xp.reshape(cells, (math.prod(layout.shape),))


def read(xp: Namespace, cells: Array, layout: Layout) -> Array:
    if 0 in layout.shape:
        return xp.zeros(layout.shape, dtype=cells.dtype)
    if layout.is_contiguous():
        return xp.reshape(cells[layout.offset : layout.end], layout.shape)
    return xp.reshape(xp.take(cells, addresses(xp, layout)), layout.shape)


def put(xp: Namespace, cells: Array, addresses: Array, values: Array) -> Array:
    """Turn the write around: each cell in the touched span looks for its last writer."""
    if addresses.shape[0] == 0:
        return cells
    order = xp.argsort(addresses, stable=True)
    ordered = xp.take(addresses, order)
    start, stop = int(ordered[0]), int(ordered[-1]) + 1
    last, found = _last_match(xp, ordered, xp.arange(start, stop, dtype=xp.int64))
    span = xp.where(found, xp.take(values, xp.take(order, last)), cells[start:stop])
    after = [cells[stop:]] if stop < cells.shape[0] else []
    return xp.concat([cells[:start], span, *after])


def scatter_add(xp: Namespace, values: Array, index: Array, size: int) -> Array:
    """Sort by index, so that each destination's values form a run, and add up each run.

    Differencing one cumulative sum would be shorter, but a large value in one run would
    swallow the small ones in the next.
    """
    outer, count, inner = values.shape
    if count == 0:
        return xp.zeros((outer, size, inner), dtype=values.dtype)
    order = xp.argsort(index, stable=True)
    ordered = xp.take(index, order)
    sums = _sums_within_runs(xp, xp.take(values, order, axis=1), ordered)
    last, found = _last_match(xp, ordered, xp.arange(size, dtype=xp.int64))
    totals = xp.take(sums, last, axis=1)
    return xp.where(found[:, None], totals, xp.zeros_like(totals))


def _sums_within_runs(xp: Namespace, values: Array, keys: Array) -> Array:
    """Running sums along axis 1 that restart with each key. Each step doubles their reach."""
    reach = 1
    while reach < keys.shape[0]:
        same_run = keys[reach:] == keys[:-reach]
        if not xp.any(same_run):
            break
        later, earlier = values[:, reach:, :], values[:, :-reach, :]
        extended = xp.where(same_run[:, None], earlier + later, later)
        values = xp.concat([values[:, :reach, :], extended], axis=1)
        reach *= 2
    return values


def _last_match(xp: Namespace, ordered: Array, wanted: Array) -> tuple[Array, Array]:
    """Where each wanted key last occurs in `ordered`, and whether it occurs at all."""
    after = xp.searchsorted(ordered, wanted, side="right")
    last = xp.where(after > 0, after - 1, after)
    return last, xp.take(ordered, last) == wanted
