"""NumPy as the core and formulas see it: the same functions, quicker or more accurate."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from reftorch.base.layout import dimension_order
from reftorch.base.shapes import Shape, replaced
from reftorch.compute.backend import FormulaNamespace
from reftorch.compute.formula import Array
from reftorch_numpy import products
from reftorch_numpy.blocks import BLOCK_SIZE
from reftorch_numpy.parallel import in_parallel

# NumPy adds pairwise only along memory. Across it, rounding errors pile up term by term.
LONGEST_PLAIN_SUM = 256
# Up to so many elements, a trick is not worth its own cost.
LONGEST_PLAIN_WHERE, LONGEST_PLAIN_MAXIMUM = 1024, 8192
_BITS = {np.dtype("f4"): np.dtype("i4"), np.dtype("f8"): np.dtype("i8")}


class NumpyNamespace:
    matmul = staticmethod(products.matmul)
    # np.reshape and np.permute_dims spend most of a call on their way to these.
    reshape, permute_dims = staticmethod(np.ndarray.reshape), staticmethod(np.ndarray.transpose)

    def concat(self, arrays: Sequence[Array], *, axis: int = 0) -> Array:
        if not all(x.size > BLOCK_SIZE // 8 and x.flags.c_contiguous for x in arrays):
            return np.concat(arrays, axis=axis)
        stops = list(itertools.accumulate(x.shape[axis] for x in arrays))
        shape = replaced(arrays[0].shape, axis % arrays[0].ndim, stops[-1])
        out = np.empty(shape, np.result_type(*{x.dtype for x in arrays}))
        places = np.split(out, stops[:-1], axis)
        in_parallel(lambda pair: np.copyto(*pair), list(zip(places, arrays)))
        return out

    def __getattr__(self, name: str) -> Any:
        member = getattr(np, name)
        setattr(self, name, member)  # so that the next look-up is an ordinary one
        return member


class NumpyFormulaNamespace(FormulaNamespace):
    def __init__(self) -> None:
        super().__init__(np)
        # np.max and its kin spend most of a small call on their way to these.
        self.max, self.min = np.maximum.reduce, np.minimum.reduce

    def astype(self, x: Array, dtype: Any) -> Array:
        return x.astype(dtype)

    def sum(self, x: Array, axis: Shape, keepdims: Literal[True]) -> Array:
        may_be_long = x.size > LONGEST_PLAIN_SUM and (
            len(axis) != 1 or x.shape[axis[0]] > LONGEST_PLAIN_SUM
        )
        if may_be_long and x.dtype == np.float32 and _sums_across_memory(x, axis):
            return _long_sum(x, axis).astype(np.float32)
        return np.add.reduce(x, axis, keepdims=keepdims)

    def mean(self, x: Array, axis: Shape, keepdims: Literal[True]) -> Array:
        return self.sum(x, axis, keepdims) / math.prod([x.shape[dim] for dim in axis])

    def maximum(self, a: Array, b: Array) -> Array:
        """np.maximum uses vectors only for two whole arrays, which is worth filling one for."""
        if getattr(a, "size", 1) > LONGEST_PLAIN_MAXIMUM and np.ndim(b) == 0:
            filled = np.full_like(a, b, np.result_type(a, b))
            return np.maximum(a, filled, out=filled)
        return np.maximum(a, b)

    def where(self, condition: Array, a: Array, b: Array) -> Array:
        """np.where branches on each element, and a branch that is guessed wrong is slow.

        Arithmetic on the bits is ten times faster, and as exact: `a ^ b ^ b` is `a`.
        """
        if getattr(condition, "size", 1) <= LONGEST_PLAIN_WHERE:
            return np.where(condition, a, b)
        if _is_zero(a):
            condition, a, b = ~condition, b, a
        if _is_zero(b) and getattr(a, "dtype", None) in _BITS:  # as in relu's gradient
            return (a.view(_BITS[a.dtype]) * condition).view(a.dtype)
        dtype = np.result_type(a, b)
        if dtype.kind not in "fi":
            return np.where(condition, a, b)
        a, b = (np.asarray(x, dtype).view(f"i{dtype.itemsize}") for x in (a, b))
        if a.ndim == 0 and a == 0:
            condition, a, b = ~condition, b, a
        if b.ndim == 0 and b == 0:
            return (a * condition).view(dtype)
        return ((a ^ b) * condition ^ b).view(dtype)


def _is_zero(x: Array) -> bool:
    return type(x) is float and x == 0 and math.copysign(1, x) > 0


def _sums_across_memory(x: Array, axis: Shape) -> bool:
    """Whether many terms are left after NumPy has summed each unbroken run of memory."""
    terms, run = math.prod([x.shape[dim] for dim in axis]), 1
    for dim in sorted(axis, key=x.strides.__getitem__):
        if x.strides[dim] == run * x.itemsize:
            run *= x.shape[dim]
    return terms > run * LONGEST_PLAIN_SUM


def _long_sum(x: Array, axis: Shape) -> Array:
    """The sum in float64. Short outer dimensions are summed in float32 first, which is fast."""
    for dim in [dim for dim in dimension_order(x.strides) if x.shape[dim] > 1][:-1]:
        if dim not in axis or x.shape[dim] > LONGEST_PLAIN_SUM // 4:
            break
        x = np.add.reduce(x, dim, keepdims=True)
    return np.add.reduce(x, axis, np.float64, keepdims=True)
