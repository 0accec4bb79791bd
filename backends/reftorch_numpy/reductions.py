"""Sums, maxima and their kin, arranged so that NumPy's inner loop is long.

NumPy starts that loop anew for each run of memory, which takes as long as adding 200 numbers. And
it adds pairwise only along memory: across it, rounding errors pile up term by term. So an array is
seen as (outer, length, inner), and its middle is reduced in whatever way suits those sizes.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from reftorch.base.layout import Layout, dimension_order, view_strides
from reftorch.base.shapes import Shape, inverse_permutation, reduced_shape, remembered
from reftorch.compute.formula import Array

LONGEST_PLAIN_SUM = 256  # in terms that are added one after another
SMALL = 4096  # up to so many elements, rearranging them is not worth its own cost
WIDE = 256  # a run of memory for which the inner loop is worth starting
SHORT = 32  # up to this length, rows are better turned into columns
PIECE = 1024  # the longest row that `einsum` adds up about as accurately as pairwise
# Without one, NumPy starts from each row's first number, and the rest no longer fill its vectors.
_STARTS = {np.maximum: -math.inf, np.minimum: math.inf}


class Plan(NamedTuple):
    order: Shape  # the dimensions as they lie in memory, from the outermost in
    steps: list[Shape]  # (outer, length, inner), for each run of reduced dimensions; or none
    shape: Shape  # the result's, in that order
    back: Shape  # the inverse of `order`
    is_long: bool  # whether a plain sum would add too many terms one after another


def reduce(ufunc: np.ufunc, x: Array, axis: Shape, keepdims: bool = True) -> Array:
    """`ufunc.reduce`, always keeping the dimensions."""
    if x.size <= LONGEST_PLAIN_SUM:
        return ufunc.reduce(x, axis, keepdims=True)
    plan = _plan(x.shape, x.strides, axis)
    if plan.steps:
        x = x.transpose(plan.order)
        for sizes in plan.steps:
            x = _reduce_middle(ufunc, x.reshape(sizes))
        return x.reshape(plan.shape).transpose(plan.back)
    if plan.is_long and ufunc is np.add and x.dtype == np.float32:
        return np.add.reduce(x, axis, np.float64, keepdims=True).astype(np.float32)
    return ufunc.reduce(x, axis, keepdims=True)


@remembered
def _plan(shape: Shape, strides: Shape, axis: Shape) -> Plan:
    """It has no steps for a small array, nor for one that would have to be copied."""
    order = dimension_order(tuple(map(abs, strides)))
    reduced = reduced_shape(shape, axis, True)
    dims = [dim for dim in order if shape[dim] > 1]
    steps: list[Shape] = []
    outer, inner = 1, math.prod(shape)
    for is_reduced, run in itertools.groupby(dims, lambda dim: dim in axis):
        length = math.prod([shape[dim] for dim in run])
        inner //= length
        if is_reduced:
            steps.append((outer, length, inner))
        else:
            outer *= length
    layout = Layout(tuple([shape[dim] for dim in dims]), tuple([strides[dim] for dim in dims]))
    is_long = math.prod([shape[dim] for dim in axis]) > LONGEST_PLAIN_SUM
    if steps and view_strides(layout, steps[0]) is None:
        steps = []
    elif math.prod(shape) <= SMALL:
        is_along_memory = len(steps) == 1 and steps[0][2] == 1 and 0 not in layout.strides
        steps, is_long = [], is_long and not is_along_memory
    in_order = tuple([reduced[dim] for dim in order])
    return Plan(order, steps, in_order, inverse_permutation(order), is_long)


def _reduce_middle(ufunc: np.ufunc, x: Array) -> Array:
    """(outer, length, inner) to (outer, inner)."""
    outer, length, inner = x.shape
    is_sum = ufunc is np.add and x.dtype.kind == "f"
    if outer > WIDE and length * inner <= (SHORT // 4 if is_sum else SHORT):
        return ufunc.reduce(x.transpose(1, 2, 0).copy(), 0).T
    if inner == 1 and x.strides[1] == x.itemsize and ufunc is not np.multiply:
        if x.dtype.kind == "f" and ufunc in _STARTS:
            return ufunc.reduce(x[..., 0], 1, initial=_STARTS[ufunc])[:, None]
        return (_row_sums(x[..., 0]) if is_sum else ufunc.reduce(x[..., 0], 1))[:, None]
    if length > (2 * SHORT if inner < WIDE else LONGEST_PLAIN_SUM):
        return _reduce_middle(ufunc, _folded(ufunc, x))
    return np.einsum("ijk->ik", x) if is_sum else ufunc.reduce(x, 1)


def _folded(ufunc: np.ufunc, x: Array) -> Array:
    """The middle cut into equal pieces, and those combined. Each is one long run of memory."""
    outer, length, inner = x.shape
    # With many outer rows, more passes cost less than more pieces.
    pieces = 4 if outer > SHORT else min(math.isqrt(length), 2 * SHORT)
    piece, spare = divmod(length, pieces)
    folded = ufunc.reduce(x[:, spare:].reshape(outer, pieces, piece, inner), 1)
    if spare:
        ufunc(folded[:, :spare], x[:, :spare], out=folded[:, :spare])
    return folded


def _row_sums(rows: Array) -> Array:
    """`einsum` adds with vectors, three times as fast as `sum`, but not pairwise."""
    count, length = rows.shape
    if length <= PIECE:
        return np.einsum("ij->i", rows)
    if rows.size <= 32 * PIECE:
        return np.add.reduce(rows, 1)
    pieces = math.ceil(length / PIECE)
    spare = length % pieces
    sums = np.add.reduce(np.einsum("ijk->ij", rows[:, spare:].reshape(count, pieces, -1)), 1)
    return sums + np.add.reduce(rows[:, :spare], 1) if spare else sums
