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
from reftorch.base.shapes import Shape
from reftorch.compute.formula import Array
from reftorch_numpy.parallel import in_parallel

BLOCK_SIZE = 128 * 1024  # elements

Block = tuple[slice, ...]


class Blocks:
    """Numbered blocks that cover the operands. Each lies together in memory and has whole rows."""

    def __init__(self, operands: Sequence[Array], reduced: Shape) -> None:
        self.shape = shape = np.broadcast_shapes(*[operand.shape for operand in operands])
        largest = np.broadcast_to(max(operands, key=lambda operand: operand.size), shape)
        self.starts: dict[int, range] = {}  # for each dimension that is cut
        size = math.prod(shape)
        for dim in dimension_order(largest.strides):
            if size <= BLOCK_SIZE or (dim in reduced and shape[dim] > 1):
                break
            length = math.ceil(shape[dim] / math.ceil(size / BLOCK_SIZE))
            self.starts[dim] = range(0, shape[dim], length)
            size = size // shape[dim] * length
            if length > 1:
                break
        self.count = math.prod(map(len, self.starts.values()))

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

    def compute_block(block: Block) -> Array:
        return compute([_part(operand, block) for operand in operands])

    # Only the first block's results reveal how many outputs there are, and their shapes.
    first = compute_block(blocks[0])
    if out is None:
        out = [_whole(piece, blocks[0], blocks.shape, dtype) for piece in _as_tuple(first)]
    store(out, first, blocks[0])

    def work(share: Sequence[int]) -> None:
        for number in share:
            block = blocks[number]
            store(out, compute_block(block), block)

    in_parallel(work, range(1, blocks.count))
    return tuple(out) if isinstance(first, tuple) else out[0]


def partial_sums(
    compute: Callable[[Sequence[Array]], Array], operands: Sequence[Array], blocks: Blocks
) -> Array:
    """`compute` of each block, stacked in the blocks' order so that their total repeats."""
    sums: dict[int, Array] = {}

    def work(share: Sequence[int]) -> None:
        for number in share:
            block = blocks[number]
            sums[number] = compute([_part(operand, block) for operand in operands])

    in_parallel(work, range(blocks.count))
    return np.stack([sums[number] for number in range(blocks.count)])


def store(out: Sequence[Array], results: Array, block: Block = ()) -> None:
    pieces = _as_tuple(results)
    if len(pieces) > 1:
        # A result that is simply an operand may be about to be overwritten by another result.
        pieces = tuple(
            p.copy() if any(np.may_share_memory(p, o) for o in out) else p for p in pieces
        )
    for whole, piece in zip(out, pieces):
        whole[(*block, ...)] = piece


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


def _as_tuple(results: Array) -> tuple[Array, ...]:
    return results if isinstance(results, tuple) else (results,)
