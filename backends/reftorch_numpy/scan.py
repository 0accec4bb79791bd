"""`Backend.scan`. With few rows a step costs what its calls of NumPy do, so the loop adds few."""

from collections.abc import Callable, Sequence

import numpy as np

from reftorch.compute.formula import Array
from reftorch.compute.scan import Scanned, Step, gates_of
from reftorch_numpy import products
from reftorch_numpy.formula_namespace import NumpyFormulaNamespace
from reftorch_numpy.formulas import constant

# BLAS is quicker with a contiguous weight, if it fits in the cache. So many rows repay the copy.
CACHED, MANY_ROWS = 256 * 1024, 64


class StepNamespace(NumpyFormulaNamespace):
    def sigmoid(self, gates: Array) -> Array:
        denominator = np.exp(-gates)
        denominator += constant(1.0, gates.dtype)  # NumPy would convert a number at every step
        return np.reciprocal(denominator)


XP = StepNamespace()


def scan(
    step: Step,
    product: Array,
    inputs: Sequence[Array],
    memory: Array,
    weight: Array | None,
) -> Scanned:
    length, (batch, width) = len(inputs[0]), memory.shape
    results = np.empty((length, batch, step.results * width), memory.dtype)
    all_saved = np.empty((step.saved, length, batch, width), memory.dtype)
    targets = [*gates_of([results], width), *all_saved]
    multiply = None if weight is None else _multiplier(weight, length, batch, width)
    order, function, gates = -1 if step.reverse else 1, step.function, _stacked(product, width)
    times, rows = range(length)[::order], zip(*[_stacked(x, width)[::order] for x in inputs])
    for t, row in zip(times, rows):
        if multiply is not None and t != times.start:
            gates = multiply(results[t - order])
        result, memory, saved = function(XP, gates, *row, memory)
        for target, value in zip(targets, result + saved):
            target[t] = value
    return results, memory.copy(), all_saved if step.saved else None


def _stacked(x: Array, width: int) -> Array:
    """A view of (..., batch, gates * width) as (..., gates, batch, width), if there are several."""
    *rows, columns = x.shape
    return x if columns == width else x.reshape(*rows, columns // width, width).swapaxes(-3, -2)


def _multiplier(weight: Array, length: int, batch: int, width: int) -> Callable[[Array], Array]:
    """`rows @ weight` as a stack in which each gate is contiguous, since NumPy is quickest so."""
    is_copied = weight.size <= CACHED and length * batch >= MANY_ROWS
    if batch == 1 and products.LOADING * weight.size <= products.SMALL:  # `dot` starts soonest
        matrix = np.ascontiguousarray(weight) if is_copied else weight
        shape = _stacked(weight[:1], width).shape
        return lambda row: row.dot(matrix).reshape(shape)
    stack = np.ascontiguousarray(_stacked(weight, width)) if is_copied else _stacked(weight, width)
    return lambda rows: products.matmul(rows, stack)
