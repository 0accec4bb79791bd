"""Random numbers that a device can make for itself, all at once.

Threefry (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3", 2011) is a
small cipher. Encrypting the counters 0, 1, 2, ... under a key gives a stream of random bits, of
which no part depends on another. This is its form with two 32-bit words and 20 rounds. It needs
only addition, rotation and exclusive or, which every backend has for int32.
"""

import math
from collections.abc import Sequence

from reftorch.base.dtypes import DType, Number
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Array, Formula, Namespace, formula_keeping

ROUNDS = 20
ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
KEY_PARITY = 0x1BD11BDA

# The two words of a counter are a row and a column of a grid this wide. They broadcast, so the
# counters are never written out.
COLUMNS = 256


def threefry(xp: Namespace, a: Array, b: Array, key_a: Array, key_b: Array) -> tuple[Array, Array]:
    """Two random words for the counter (a, b). Sums wrap around."""
    key_a, key_b = xp.astype(key_a, xp.int32), xp.astype(key_b, xp.int32)
    keys = (key_a, key_b, key_a ^ key_b ^ KEY_PARITY)
    a, b = a + key_a, b + key_b
    for turn in range(ROUNDS):
        a = a + b
        b = _rotated(b, ROTATIONS[turn % 8]) ^ a
        if turn % 4 == 3:
            injection = turn // 4 + 1
            a, b = a + keys[injection % 3], b + (keys[(injection + 1) % 3] + injection)
    return a, b


def _rotated(word: Array, by: int) -> Array:
    # The mask removes the copies of the sign bit that a right shift brings in.
    return (word << by) | ((word >> (32 - by)) & (2**by - 1))


def _fraction(xp: Namespace, word: Array, bits: int, like: Array) -> Array:
    """The low `bits` of `word` as a number in [0, 1), in the dtype of `like`."""
    return xp.astype(word & (2**bits - 1), like.dtype) * 2.0**-bits


def _unit(xp: Namespace, a: Array, b: Array, like: Array) -> Array:
    """A number in [0, 1), with as many random bits as the dtype of `like` can hold."""
    if like.dtype == xp.float32:
        return _fraction(xp, a, 24, like)
    return _fraction(xp, a, 24, like) + _fraction(xp, b, 29, like) * 2.0**-24


_sampler = formula_keeping("row", "column", "key_a", "key_b")


@_sampler
def uniform(
    xp: Namespace, row: Array, column: Array, key_a: Array, key_b: Array, low: Array, high: Array
) -> Array:
    return _unit(xp, *threefry(xp, row, column, key_a, key_b), low) * (high - low) + low


@_sampler
def bernoulli(
    xp: Namespace, row: Array, column: Array, key_a: Array, key_b: Array, p: Array
) -> Array:
    return _unit(xp, *threefry(xp, row, column, key_a, key_b), p) < p


@_sampler
def normal(
    xp: Namespace, row: Array, column: Array, key_a: Array, key_b: Array, mean: Array, std: Array
) -> Array:
    """The Box-Muller transform: one word gives a radius, and the other an angle."""
    a, b = threefry(xp, row, column, key_a, key_b)
    bits = 24 if mean.dtype == xp.float32 else 31
    radius = xp.sqrt(-2 * xp.log(1 - _fraction(xp, a, bits, mean)))
    return radius * xp.cos(2 * math.pi * _fraction(xp, b, bits, mean)) * std + mean


def draw(
    backend: Backend,
    sampler: Formula,
    count: int,
    key: Sequence[int],
    parameters: Sequence[Number],
    compute: DType,
    result: DType,
) -> Array:
    """A flat array of `count` draws. The key is two signed 32-bit words."""
    xp = backend.xp
    rows = max(2, -(-count // COLUMNS))  # a single row would need a kernel of its own
    row = xp.broadcast_to(xp.arange(rows, dtype=xp.int32)[:, None], (rows, COLUMNS))
    column = xp.arange(COLUMNS, dtype=xp.int32)
    grid = backend.run(sampler, [row, column, *key, *parameters], compute, result)
    return xp.reshape(grid, (rows * COLUMNS,))[:count]
