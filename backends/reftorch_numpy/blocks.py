"""Running a formula on large arrays, a block at a time.

NumPy makes a temporary array for each step of a formula. On a whole large array each of them
travels to main memory and back; on a block they all stay in the cache. NumPy also releases the
interpreter's lock while it works, so blocks can go to several threads.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from reftorch.base.layout import dimension_order
from reftorch.base.shapes import Shape, inverse_permutation, remembered
from reftorch.compute.formula import Array
from reftorch_numpy.parallel import in_parallel

BLOCK_SIZE = 256 * 1024  # elements
LARGE = 192 * 1024  # up to this, a second thread would cost more than it saves
LONG_RUN = 1024  # of neighbouring elements, over which NumPy's inner loop is worth starting

Block = tuple[slice, ...]


class Blocks:
    """Numbered blocks that cover the operands. Each lies together in memory and has whole rows."""

    def __init__(self, shape: Shape, order: Shape, reduced: Shape, uncut: int) -> None:
        """Up to `uncut` elements make one block."""
        self.shape, self.order = shape, order
        self.starts: dict[int, range] = {}  # for each dimension that is cut
        size = math.prod(shape)
        for dim in self.order:
            if size <= (BLOCK_SIZE if self.starts else uncut) or (
                dim in reduced and shape[dim] > 1
            ):
                break
            pairs = math.ceil(size / BLOCK_SIZE / 2)  # since threads mostly come in even numbers
            length = math.ceil(shape[dim] / (2 * pairs))
            self.starts[dim] = range(0, shape[dim], length)
            size = size // shape[dim] * length
            if length > 1:
                break
        self.count = math.prod(map(len, self.starts.values()))

    def in_long_runs(self, operand: Array) -> Array:
        """A small operand, repeated along the innermost dimensions.

        NumPy starts its inner loop anew wherever an operand begins to repeat. With a value for
        each of 32 channels, that takes three times as long as the arithmetic.
        """
        if operand.size == 1 or operand.shape == self.shape:
            return operand
        sizes = [1] * (len(self.shape) - operand.ndim) + list(operand.shape)
        run = 1
        for dim in reversed(self.order):
            if run >= LONG_RUN or dim in self.starts:
                break
            sizes[dim], run = self.shape[dim], run * self.shape[dim]
        if operand.size == math.prod(sizes) or math.prod(sizes) > BLOCK_SIZE // 8:
            return operand
        repeated = empty_in_order(sizes, operand.dtype, self.order)
        repeated[...] = operand
        return repeated

    def empty(self, sample_shape: Shape, dtype: np.dtype[Any]) -> Array:
        """Room for a result, which has the operands' sizes except where its sample has 1."""
        padded = (1,) * (len(self.shape) - len(sample_shape)) + sample_shape
        sizes = [1 if sample == 1 else size for sample, size in zip(padded, self.shape)]
        return empty_in_order(sizes, dtype, self.order)

    def map(self, function: Callable[..., Array], *groups: Sequence[Array]) -> list[Array]:
        """`function` of each block's part of some lists of arrays, in the blocks' order."""

        def work(number: int) -> Array:
            block = self[number]
            return function(*[[_part(array, block) for array in group] for group in groups])

        return in_parallel(work, range(self.count)) if self.starts else [function(*groups)]

    def __getitem__(self, number: int) -> Block:
        block = [slice(None)] * len(self.shape)
        for dim, starts in reversed(self.starts.items()):
            number, position = divmod(number, len(starts))
            block[dim] = slice(starts[position], starts[position] + starts.step)
        return tuple(block)


def covering(operands: Sequence[Array], reduced: Shape, uncut: int) -> Blocks:
    return _remembered(np.broadcast(*operands).shape, _order_of_result(operands), reduced, uncut)


_remembered = remembered(Blocks)


def _order_of_result(operands: Sequence[Array]) -> Shape:
    """How NumPy would lay a result out in memory. Their corners are enough to ask with."""
    if all(x.flags.c_contiguous for x in operands):
        return tuple(range(max([x.ndim for x in operands])))
    corners = [x[(slice(2),) * x.ndim] for x in operands]
    return dimension_order(np.nditer([*corners, None], ["zerosize_ok"]).operands[-1].strides)


def _part(operand: Array, block: Block) -> Array:
    """What `block` needs of an operand that may be broadcast."""
    if operand.ndim == 0:
        return operand
    if operand.ndim == len(block) and 1 not in operand.shape:
        return operand[block]
    cuts = zip(block[-operand.ndim :], operand.shape)
    return operand[tuple([cut if size > 1 else slice(None) for cut, size in cuts])]


def empty_in_order(shape: Sequence[int], dtype: np.dtype[Any], order: Sequence[int]) -> Array:
    """An array whose dimensions lie in memory in this order, from the outermost in."""
    return np.empty([shape[dim] for dim in order], dtype).transpose(
        inverse_permutation(tuple(order))
    )
