"""Resampling as a product with a banded matrix.

NumPy gathers an element in the time that BLAS takes for dozens of multiplications. So it pays to
write the weights out as a matrix, zeros and all, and to multiply by the band that they lie in.
"""

import contextlib
import functools
from typing import Any, NamedTuple

import numpy as np

from reftorch.base.layout import dimension_order
from reftorch.base.shapes import inverse_permutation, replaced
from reftorch.compute.formula import Array
from reftorch.compute.resampling import Taps, around
from reftorch_numpy import products
from reftorch_numpy.blocks import LARGE
from reftorch_numpy.parallel import in_parallel

BLOCK = 32  # rows of the matrix that are multiplied together
SMALL = 2**12  # elements, up to which a trick is not worth its own cost
LONGEST_BAND = 2**14  # in pixels, old or new
LARGEST_BAND = 2**20  # in elements
FEWEST_LINES = 16  # that repay the time to read a long band


class Block(NamedTuple):
    """Some rows of the matrix, without the columns on either side that hold only zeros."""

    rows: slice
    columns: slice
    weights: Array


def resample(array: Array, axis: int, taps: Taps, transposed: bool) -> Array | None:
    """None where the reference kernel is quicker, or is the only one that is right."""
    if not array.flags.c_contiguous:
        order = dimension_order(array.strides)
        packed = np.ascontiguousarray(array.transpose(order))
        out = resample(packed, order.index(axis), taps, transposed)
        return None if out is None else out.transpose(inverse_permutation(order))
    if taps.weights is None and not transposed:
        return _copied(array, axis, taps)
    longest = max(taps.old, taps.new)
    has_few_lines = array.size < FEWEST_LINES * array.shape[axis]
    if not array.size or longest > (16 * BLOCK if has_few_lines else LONGEST_BAND):
        return None
    # BLAS has no integers. Those of an 8-bit image are exact in float64.
    exact = array.astype(np.float64) if array.dtype.kind == "i" else array
    band = _band(taps, transposed, exact.dtype)
    if band is None:
        return None
    out = _multiplied(exact, axis, band, taps.old if transposed else taps.new)
    if exact is not array:
        return out.astype(array.dtype)
    # The matrix's zeros would turn an infinite pixel's neighbours into NaN.
    return out if np.isfinite(array if array.size < out.size else out).all() else None


def _multiplied(array: Array, axis: int, band: list[Block], height: int) -> Array:
    outer, length, inner = around(array.shape, axis)
    lines, out = array.reshape(outer, length, inner), np.empty((outer, height, inner), array.dtype)

    def multiply(block: Block) -> None:
        rows, columns, weights = block
        if inner == 1:
            np.matmul(lines[:, columns, 0], weights.T, out[:, rows, 0])
        else:
            np.matmul(weights, lines[:, columns], out[:, rows])

    with products.blas_on_one_thread() if array.size > SMALL else contextlib.nullcontext():
        if max(array.size, out.size) > LARGE:
            in_parallel(multiply, band)
        else:
            for block in band:
                multiply(block)
    return out.reshape(replaced(array.shape, axis, height))


@functools.lru_cache(maxsize=32)
def _band(taps: Taps, transposed: bool, dtype: np.dtype[Any]) -> list[Block] | None:
    """The matrix in blocks of equal width, or None if its weights are too scattered."""
    rows, columns = np.arange(taps.pixels.size) % taps.new, taps.pixels.ravel()
    height, length = taps.new, taps.old
    if transposed:
        rows, columns, height, length = columns, rows, length, height
    step = BLOCK if height > 2 * BLOCK else height
    block, lefts = rows // step, np.full(-(-height // step), length)
    np.minimum.at(lefts, block, columns)
    width = int((columns - lefts[block]).max()) + 1
    if height * width > LARGEST_BAND:
        return None
    lefts = np.minimum(lefts, length - width)
    weights = None if taps.weights is None else taps.weights.ravel()
    cells = np.bincount(rows * width + columns - lefts[block], weights, height * width)
    matrix = cells.astype(dtype).reshape(height, width)
    # In Fortran's order, since BLAS is quickest with a right-hand operand that isn't transposed.
    return [
        Block(
            slice(top, top + step),
            slice(left, left + width),
            np.asfortranarray(matrix[top : top + step]),
        )
        for top, left in zip(range(0, height, step), lefts.tolist())
    ]


def _copied(array: Array, axis: int, taps: Taps) -> Array:
    """`take` copies an element at a time along the last axis. But padding leaves a row whole."""
    (pixels,) = taps.pixels
    is_worth_it = array.size > SMALL and axis == array.ndim - 1 and taps.new > taps.old
    start = _start_of_whole_row(taps) if is_worth_it else None
    if start is None:
        return array.take(pixels, axis)
    out, stop = np.empty((*array.shape[:-1], taps.new), array.dtype), start + taps.old
    out[..., start:stop] = array
    if taps.new - taps.old > BLOCK // 2:
        out[..., :start], out[..., stop:] = array[..., pixels[:start]], array[..., pixels[stop:]]
        return out
    for place in (*range(start), *range(stop, taps.new)):  # which keeps NumPy's inner loop long
        out[..., place] = array[..., pixels[place]]
    return out


def _start_of_whole_row(taps: Taps) -> int | None:
    """Where the old pixels lie in order in the middle of the new ones, if they do."""
    (pixels,), middle = taps.pixels, taps.new // 2
    start = middle - int(pixels[middle])
    is_whole = start >= 0 and np.array_equal(pixels[start : start + taps.old], np.arange(taps.old))
    return start if is_whole else None
