"""Reading and writing by index with NumPy's own indexing, which needs no element's address."""

import numpy as np

from reftorch.compute.backend import Backend
from reftorch.compute.formula import Array
from reftorch.compute.indexing import Indices, flat_index, three_parts
from reftorch_numpy.accumulating import scatter

ALL = slice(None)


def key(first: int, indices: Indices) -> tuple[Array, ...] | None:
    """NumPy's spelling of the indices. It has none for "each element's own place"."""
    arrays = []
    for index in indices:
        if index is None:
            return None
        # NumPy goes through an index in its memory order, and the last write must win.
        arrays.append(np.ascontiguousarray(index) if index.ndim > 1 else index)
    return (*(ALL,) * first, *arrays, ...)


def add(backend: Backend, x: Array, first: int, indices: Indices, values: Array) -> None:
    """Add the values to a contiguous `x`, in place."""
    outer, size, inner = three_parts(x.shape, first, len(indices))
    only = indices[0] if len(indices) == 1 else None
    flat = flat_index(backend, x.shape, first, indices) if only is None else only.ravel() % size
    rows = values.reshape(outer, len(flat), inner)
    if np.may_share_memory(rows, x):
        rows = rows.copy()
    scatter(np.add, x.reshape(outer, size, inner), rows, flat)
