"""Reading and writing by index with NumPy's own indexing, which needs no element's address."""

import functools

import numpy as np

from reftorch.compute.backend import Backend
from reftorch.compute.formula import Array
from reftorch.compute.indexing import Indices, flat_index, three_parts
from reftorch_numpy.accumulating import scatter

ALL = slice(None)
FEW = 1024  # elements, for which an index in every dimension costs less than their addresses


def key(first: int, indices: Indices) -> tuple[Array, ...] | None:
    """NumPy's spelling of the indices, or None where addresses are quicker."""
    arrays = []
    for dim, index in enumerate(indices):
        if index is None:
            (given,) = [other for other in indices if other is not None]
            if given.size > FEW:
                return None
            index = _own_places(given.shape[dim], given.ndim - dim)
        # NumPy goes through an index in its memory order, and the last write must win.
        arrays.append(np.ascontiguousarray(index) if index.ndim > 1 else index)
    return (ALL,) * first + (*arrays, ...)


@functools.lru_cache(maxsize=64)
def _own_places(size: int, ndim: int) -> Array:
    """0, 1, 2, ... along the first of `ndim` dimensions."""
    return np.arange(size).reshape(size, *[1] * (ndim - 1))


def add(backend: Backend, x: Array, first: int, indices: Indices, values: Array) -> None:
    """Add the values to a contiguous `x`, in place."""
    outer, size, inner = three_parts(x.shape, first, len(indices))
    only = indices[0] if len(indices) == 1 else None
    flat = flat_index(backend, x.shape, first, indices) if only is None else only.ravel() % size
    rows = values.reshape(outer, len(flat), inner)
    if np.may_share_memory(rows, x):
        rows = rows.copy()
    scatter(np.add, x.reshape(outer, size, inner), rows, flat)
