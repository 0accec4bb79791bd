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
    product = product.copy()  # each later product takes its place, so one view serves them all
    gates, order = _stacked(product, width), -1 if step.reverse else 1
    rows = zip(*[_stacked(x, width)[::order] for x in inputs])
    multiply = None if weight is None else _multiplier(weight, length, batch)
    function, last = step.function, range(length)[::order][-1]
    for t, row in zip(range(length)[::order], rows):
        result, memory, saved = function(XP, gates, *row, memory)
        for target, value in zip(targets, result + saved):
            target[t] = value
        if multiply is not None and t != last:
            multiply(results[t], product)
    return results, memory.copy(), all_saved if step.saved else None


def _stacked(x: Array, width: int) -> Array:
    """A view of (..., batch, gates * width) as (..., gates, batch, width), if there are several."""
    *rows, columns = x.shape
    return x if columns == width else x.reshape(*rows, columns // width, width).swapaxes(-3, -2)


def _multiplier(weight: Array, length: int, batch: int) -> Callable[[Array, Array], object]:
    """A function that writes `rows @ weight` to `out`."""
    if weight.size <= CACHED and length * batch >= MANY_ROWS:
        weight = np.ascontiguousarray(weight)
    if max(batch, products.LOADING) * weight.size <= products.SMALL:
        return lambda rows, out: rows.dot(weight, out)
    return lambda rows, out: np.copyto(out, products.matmul(rows, weight))
