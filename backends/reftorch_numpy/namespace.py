"""NumPy as formulas see it, with reductions that are quick to call and accurate on any axis."""

import math
from typing import Literal

import numpy as np

from reftorch.base.shapes import Shape
from reftorch.compute.backend import FormulaNamespace
from reftorch.compute.formula import Array

# NumPy adds pairwise only along memory. Across it, rounding errors pile up term by term.
LONGEST_PLAIN_SUM = 256


class NumpyFormulaNamespace(FormulaNamespace):
    def __init__(self) -> None:
        super().__init__(np)
        # np.max and its kin spend most of a small call on their way to these.
        self.max, self.min = np.maximum.reduce, np.minimum.reduce

    def sum(self, x: Array, axis: Shape, keepdims: Literal[True]) -> Array:
        if x.size > LONGEST_PLAIN_SUM and x.dtype == np.float32 and _sums_across_memory(x, axis):
            return np.add.reduce(x, axis, np.float64, keepdims=keepdims).astype(np.float32)
        return np.add.reduce(x, axis, keepdims=keepdims)

    def mean(self, x: Array, axis: Shape, keepdims: Literal[True]) -> Array:
        return self.sum(x, axis, keepdims) / math.prod([x.shape[dim] for dim in axis])


def _sums_across_memory(x: Array, axis: Shape) -> bool:
    """Whether many terms are left after NumPy has summed each unbroken run of memory."""
    terms, run = math.prod([x.shape[dim] for dim in axis]), 1
    for dim in sorted(axis, key=x.strides.__getitem__):
        if x.strides[dim] == run * x.itemsize:
            run *= x.shape[dim]
    return terms > run * LONGEST_PLAIN_SUM
