"""Products of 16-bit floats, which BLAS lacks. They are widened to float32, and so is the result.

A language model multiplies each large weight by a single row. There the weight is widened a block
at a time, so that the float32 numbers never leave the cache.
"""

import contextlib
import functools

import numpy as np

from reftorch.base import dtypes
from reftorch.compute.backend import NO_FLAGS
from reftorch.compute.formula import Array, identity
from reftorch_numpy import formulas, halves, products
from reftorch_numpy.blocks import BLOCK_SIZE
from reftorch_numpy.parallel import in_parallel

_WIDE = np.dtype("float32")


def matmul(a: Array, b: Array) -> Array:
    if a.ndim == b.ndim == 2:
        if b.size > BLOCK_SIZE and a.shape[0] <= products.FEW_ROWS:
            return _by_blocks(widened(a), b)
        if a.size > BLOCK_SIZE and b.shape[1] <= products.FEW_ROWS:
            return _by_blocks(widened(b.T), a.T).T
    return products.matmul(widened(a), widened(b))


def widened(x: Array) -> Array:
    if x.size <= BLOCK_SIZE:
        return halves.astype(x, _WIDE)
    return formulas.run(identity, [x], dtypes.float32, dtypes.float32, NO_FLAGS, None)


def _by_blocks(rows: Array, weight: Array) -> Array:
    """Each block lies together in memory. It gives some whole columns, or some terms of all."""
    by_columns = weight.strides[1] > weight.strides[0]
    length = weight.shape[by_columns]
    step = max(1, BLOCK_SIZE * length // weight.size // products.TILE) * products.TILE

    def multiply(start: int) -> Array:
        cut = slice(start, start + step)
        left, block = (rows, weight[:, cut]) if by_columns else (rows[:, cut], weight[cut])
        return products.matmul(left, halves.astype(block, _WIDE))

    with products.blas_on_one_thread() if products.shares_out() else contextlib.nullcontext():
        parts = in_parallel(multiply, range(0, length, step))
    return np.concat(parts, axis=1) if by_columns else functools.reduce(np.add, parts)
