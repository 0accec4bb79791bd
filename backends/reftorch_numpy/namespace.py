"""NumPy as the core and formulas see it: the same functions, quicker or more accurate."""

import functools
import math
from typing import Any, Literal

import numpy as np

from reftorch.base.shapes import Shape
from reftorch.compute.backend import FormulaNamespace
from reftorch.compute.formula import Array
from reftorch_numpy import arrays, products
from reftorch_numpy.reductions import reduce

# Up to so many elements, a trick is not worth its own cost.
LONGEST_PLAIN_WHERE, LONGEST_PLAIN_MAXIMUM = 1024, 8192
_BITS = {np.dtype("f4"): np.dtype("i4"), np.dtype("f8"): np.dtype("i8")}


class NumpyNamespace:
    matmul = staticmethod(products.matmul)
    # np.reshape and its kin spend most of a call on their way to these.
    take, searchsorted = staticmethod(np.ndarray.take), staticmethod(np.ndarray.searchsorted)
    reshape, permute_dims = staticmethod(np.ndarray.reshape), staticmethod(np.ndarray.transpose)
    full, broadcast_to = staticmethod(arrays.full), staticmethod(arrays.broadcast_to)
    concat, stack = staticmethod(arrays.concat), staticmethod(arrays.stack)

    def __getattr__(self, name: str) -> Any:
        member = getattr(np, name)
        setattr(self, name, member)  # so that the next look-up is an ordinary one
        return member


class NumpyFormulaNamespace(FormulaNamespace):
    def __init__(self) -> None:
        super().__init__(np)
        self.sum, self.prod, self.max, self.min, self.any, self.all = (
            functools.partial(reduce, ufunc)
            for ufunc in (
                np.add,
                np.multiply,
                np.maximum,
                np.minimum,
                np.logical_or,
                np.logical_and,
            )
        )

    def astype(self, x: Array, dtype: Any) -> Array:
        return x.astype(dtype)

    def mean(self, x: Array, axis: Shape, keepdims: Literal[True]) -> Array:
        return self.sum(x, axis, keepdims) / math.prod([x.shape[dim] for dim in axis])

    def maximum(self, a: Array, b: Array) -> Array:
        """np.maximum uses vectors only for two whole arrays, but `clip` does for a number too."""
        return a.clip(b, math.inf) if _is_long_beside_number(a, b) else np.maximum(a, b)

    def minimum(self, a: Array, b: Array) -> Array:
        return a.clip(-math.inf, b) if _is_long_beside_number(a, b) else np.minimum(a, b)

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


def _is_long_beside_number(a: Array, b: Array) -> bool:
    return getattr(a, "size", 1) > LONGEST_PLAIN_MAXIMUM and a.dtype in _BITS and np.ndim(b) == 0
