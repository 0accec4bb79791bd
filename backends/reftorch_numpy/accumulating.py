"""Scans and scatters, in which one element after another joins a running total."""

import itertools
from typing import Any

import numpy as np

from reftorch.compute.formula import Array

ADDRESSES_AT_ONCE = 64 * 1024
MANY_LINES = 256  # for which one step of `accumulate` takes as long as a call from Python
SHORT_LINE = 32


def accumulate(ufunc: np.ufunc, x: Array, axis: int, wide: np.dtype[Any]) -> Array:
    """`accumulate` uses no vectors, so many lines are better advanced together, step by step."""
    length = x.shape[axis]
    is_across_memory = x.strides[axis] >= MANY_LINES * x.itemsize
    if x.size < MANY_LINES * length or not (is_across_memory or length <= SHORT_LINE):
        return ufunc.accumulate(x, axis, wide)
    steps = x.swapaxes(0, axis).astype(wide, order="C")
    for before, step in itertools.pairwise(steps):
        ufunc(before, step, out=step)
    return steps.swapaxes(0, axis)


def scatter(ufunc: np.ufunc, totals: Array, values: Array, index: Array) -> Array:
    """Combine `values[:, i]` into `totals[:, index[i]]`, in place. `totals` is contiguous."""
    outer, size, inner = totals.shape
    if (
        ufunc is np.add
        and values.dtype == np.float32
        and inner % 2 == 0
        and values.flags.c_contiguous
    ):
        # As one complex number, two neighbours need only one address.
        scatter(ufunc, totals.view(np.complex64), values.view(np.complex64), index)
        return totals
    cells = totals.reshape(-1)
    if outer == inner == 1:
        ufunc.at(cells, index, values[0, :, 0])
        return totals
    # `at` is only fast on flat arrays. Their addresses are large, so they come in blocks.
    step = max(1, ADDRESSES_AT_ONCE // max(outer * inner, 1))
    for start in range(0, len(index), step):
        rows = index[start : start + step].astype(np.int64, copy=False)
        if outer != 1:
            rows = np.arange(outer)[:, None] * size + rows
        addresses = rows[..., None] * inner + np.arange(inner)
        ufunc.at(cells, addresses.ravel(), values[:, start : start + step].ravel())
    return totals


def scatter_add(values: Array, index: Array, size: int) -> Array:
    outer, _, inner = values.shape
    return scatter(np.add, np.zeros((outer, size, inner), values.dtype), values, index)
