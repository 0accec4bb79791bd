"""Running a formula on large arrays, a block at a time.

NumPy makes a temporary array for each step of a formula. On a whole large array each of them
travels to main memory and back; on a block they all stay in the cache. NumPy also releases the
interpreter's lock while it works, so blocks can go to several threads.
"""

import itertools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from reftorch.base.layout import dimension_order
from reftorch.base.shapes import Shape
from reftorch.compute.formula import Array
from reftorch_numpy.parallel import in_parallel

BLOCK_SIZE = 256 * 1024  # elements
LARGE = 192 * 1024  # up to this, a second thread would cost more than it saves
LONG_RUN = 1024  # of neighbouring elements, over which NumPy's inner loop is worth starting

Block = tuple[slice, ...]


class Blocks:
    """Numbered blocks that cover the operands. Each lies together in memory and has whole rows."""

    def __init__(self, operands: Sequence[Array], reduced: Shape) -> None:
        self.shape = shape = np.broadcast_shapes(*[operand.shape for operand in operands])
        largest = np.broadcast_to(max(operands, key=lambda operand: operand.size), shape)
        # Where the largest is broadcast, NumPy keeps a dimension next to the one before it.
        steps = itertools.accumulate(largest.strides, lambda last, x: x or last, initial=math.inf)
        self.order = dimension_order(tuple(steps)[1:])
        self.starts: dict[int, range] = {}  # for each dimension that is cut
        size = math.prod(shape)
        for dim in self.order:
            if size <= (BLOCK_SIZE if self.starts else LARGE) or (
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
        sizes = [1] * (len(self.shape) - operand.ndim) + list(operand.shape)
        run = 1
        for dim in reversed(self.order):
            if run >= LONG_RUN or dim in self.starts:
                break
            sizes[dim], run = self.shape[dim], run * self.shape[dim]
        if operand.size in (1, math.prod(sizes)) or math.prod(sizes) > BLOCK_SIZE // 8:
            return operand
        repeated = empty_in_order(sizes, operand.dtype, self.order)
        repeated[...] = operand
        return repeated

    def __getitem__(self, number: int) -> Block:
        block = [slice(None)] * len(self.shape)
        for dim, starts in reversed(self.starts.items()):
            number, position = divmod(number, len(starts))
            block[dim] = slice(starts[position], starts[position] + starts.step)
        return tuple(block)


def run(
    compute: Callable[[Sequence[Array]], Array],
    operands: Sequence[Array],
    blocks: Blocks,
    dtype: np.dtype[Any],
    out: Sequence[Array] | None,
) -> Array:
    """`compute(operands)`, worked out block by block into `out` or into new arrays."""
    wholes, making_room = list(out or ()), threading.Lock()

    def work(number: int) -> bool:
        block = blocks[number]
        results = compute([_part(operand, block) for operand in operands])
        with (
            making_room
        ):  # only a block's results reveal how many outputs there are, and their shapes
            if not wholes:
                wholes.extend(_whole(x, block, blocks.shape, dtype) for x in _as_tuple(results))
        store(wholes, results, block)
        return isinstance(results, tuple)

    is_tuple = in_parallel(work, range(blocks.count))[0]
    return tuple(wholes) if is_tuple else wholes[0]


def partial_sums(
    compute: Callable[[Sequence[Array]], Array], operands: Sequence[Array], blocks: Blocks
) -> list[Array]:
    """`compute` of each block, in the blocks' order so that their total repeats."""

    def work(number: int) -> Array:
        block = blocks[number]
        return compute([_part(operand, block) for operand in operands])

    return in_parallel(work, range(blocks.count))


def store(out: Sequence[Array], results: Array, block: Block = ()) -> None:
    pieces: Sequence[Array] = _as_tuple(results)
    place = (*block, ...)
    if len(pieces) > 1:
        # A result that is simply an operand may be about to be overwritten by another result.
        owners = [id(array if array.base is None else array.base) for array in out]
        pieces = [p if p.base is None and id(p) not in owners else _apart(p, out) for p in pieces]
    for whole, piece in zip(out, pieces):
        whole[place] = piece


def _apart(piece: Array, arrays: Sequence[Array]) -> Array:
    return piece.copy() if any(np.may_share_memory(piece, array) for array in arrays) else piece


def _part(operand: Array, block: Block) -> Array:
    """What `block` needs of an operand that may be broadcast."""
    if operand.ndim == 0:
        return operand
    cuts = zip(block[-operand.ndim :], operand.shape)
    return operand[tuple([cut if size > 1 else slice(None) for cut, size in cuts])]


def _whole(piece: Array, block: Block, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Room for a whole output, laid out in memory like its first piece."""
    sizes = [part if cut == slice(None) else n for part, cut, n in zip(piece.shape, block, shape)]
    return np.empty_like(piece, dtype=dtype, shape=sizes)


def empty_in_order(shape: Sequence[int], dtype: np.dtype[Any], order: Sequence[int]) -> Array:
    """An array whose dimensions lie in memory in this order, from the outermost in."""
    array = np.empty([shape[dim] for dim in order], dtype)
    return array.transpose([order.index(dim) for dim in range(len(shape))])


def _as_tuple(results: Array) -> tuple[Array, ...]:
    return results if isinstance(results, tuple) else (results,)
