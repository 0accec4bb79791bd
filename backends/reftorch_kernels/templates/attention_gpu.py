"""The GPU variant of attention (as in FlashAttention): scores live only in registers.

A group owns a block of rows, and walks along the columns a slab at a time. The rows are queries
and the columns keys, but for the gradients of k and v, where they swap. So each result has one
owner, and nothing needs an atomic sum. Every product goes through the same two shared slabs:

    _dots:        tile  = left @ right.mT     left and right are slabs of q and k, or grad and v
    _accumulate:  sums += left @ right        left is a tile of weights, or of their gradients
"""

import itertools
import math
from typing import NamedTuple

from reftorch_kernels.device import split_index
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.templates import attention_scores as scores
from reftorch_kernels.templates.attention_scores import (
    GRAD,
    K_GRAD,
    OUT,
    Q_GRAD,
    SAVED_ROW,
    V_GRAD,
    K,
    Matrix,
    Q,
    V,
    declare,
    emit,
    place,
)

TEAM = 128  # work-items in a group
SLAB = 32  # columns in a step, and numbers of a head in a product
PITCH = SLAB + 1  # an odd pitch avoids bank conflicts in shared memory

Grid = list[list[str]]  # a work-item's variables, by row and column


class Tile(NamedTuple):
    """A work-item has `side` x `side` scores. With 4, a group shares under 16 KiB of float32."""

    side: int
    slabs: int  # in a head of q or k
    value_slabs: int

    def slabs_of(self, matrix: Matrix) -> int:
        return self.slabs if matrix.width == "width" else self.value_slabs

    @property
    def across(self) -> int:
        """How many work-items share a row."""
        return SLAB // self.side

    @property
    def block(self) -> int:
        """A group's rows."""
        return TEAM // self.across * self.side

    @property
    def rows(self) -> list[str]:
        """A work-item's rows within the block."""
        return [f"(y + {row})" for row in range(0, self.block, TEAM // self.across)]

    def columns(self, slabs: int = 1) -> list[str]:
        return [f"(x + {column})" for column in range(0, slabs * SLAB, self.across)]


def turns_of_a_step(tile: Tile, passes: int) -> int:
    """A work-item's loop iterations for a slab of columns, with so many passes over each head."""
    products = passes * (tile.slabs + tile.value_slabs)
    loads = (tile.block + SLAB) * SLAB // TEAM
    return products * (loads + SLAB + 4) + tile.across + 2


def gpu_attention(code: Dialect, tile: Tile) -> None:
    """With several `parts`, each takes a span of the keys, and `attention_merge` follows."""
    _start(code, tile, Q)
    code.scratch("row_values", code.dtypes["scale"], tile.block * (tile.across + 1), shared=True)
    tops = [declare(code, "top", scores.lowest(code)) for _ in tile.rows]
    totals = [declare(code, "total", 0) for _ in tile.rows]  # of this work-item's columns alone
    sums = _zeros(code, tile, tile.value_slabs)
    code.let("end", "min(part * span + span, keys_seen)")
    with code.loop("first_column", "part * span", "end", SLAB):
        block = _scores(code, tile, Q, K)
        new_tops = _along_rows(code, tile, scores.larger, tops, block)
        weights = []
        for row, top, new_top, total, row_sums in zip(block, tops, new_tops, totals, sums):
            factor = emit(code, scores.exp_below, top, new_top)
            code.assign(top, new_top)
            for value in (total, *row_sums):
                code.assign(value, emit(code, scores.times, value, factor))
            weights.append([emit(code, scores.exp_below, score, top) for score in row])
            for weight in weights[-1]:
                code.assign(total, emit(code, scores.plus, total, weight))
        _accumulate(code, tile, sums, weights, V)
    zeros = [declare(code, "zero", 0) for _ in tile.rows]
    totals = _along_rows(code, tile, scores.plus, zeros, [[total] for total in totals])
    for row_sums, total in zip(sums, totals):
        factor = emit(code, scores.inverse, total)
        for value in row_sums:
            code.assign(value, emit(code, scores.times, value, factor))
    _save(code, tile, sums, tops, totals)
    with code.when("parts == 1"):
        _store(code, tile, OUT, sums)


def gpu_attention_query_grad(code: Dialect, tile: Tile) -> None:
    """q_grad = scores_grad @ k."""
    _start(code, tile, Q)
    sums = _zeros(code, tile, tile.slabs)
    facts = [_facts_of(code, f"first_row + {row}") for row in tile.rows]
    with code.loop("first_column", 0, "keys_seen", SLAB):
        block, grads = _scores(code, tile, Q, K), _dots(code, tile, GRAD, V)
        _, scores_grad = _backward(code, block, grads, [[row] * tile.side for row in facts])
        _accumulate(code, tile, sums, scores_grad, K)
    _store(code, tile, Q_GRAD, sums)


def gpu_attention_key_grads(code: Dialect, tile: Tile) -> None:
    """k_grad = scores_grad.mT @ q and v_grad = weights.mT @ grad, over all of a group's heads."""
    _start(code, tile, K)
    key_sums, value_sums = _zeros(code, tile, tile.slabs), _zeros(code, tile, tile.value_slabs)
    code.let("steps", f"(queries - min(first_query, queries) + {SLAB - 1}) / {SLAB}")
    # One loop for heads and queries, since PoCL is slow to compile barriers in nested ones.
    with code.loop("step", 0, "group * steps"):
        code.let("head", "shared_head * group + step / steps")
        code.let("first_column", f"first_query + step % steps * {SLAB}")
        block, grads = _scores(code, tile, K, Q), _dots(code, tile, V, GRAD)
        facts = [_facts_of(code, f"first_column + {column}") for column in tile.columns()]
        weights, scores_grad = _backward(code, block, grads, [facts] * tile.side)
        _accumulate(code, tile, value_sums, weights, GRAD)
        _accumulate(code, tile, key_sums, scores_grad, Q)
    _store(code, tile, K_GRAD, key_sums)
    _store(code, tile, V_GRAD, value_sums)


# Scores


def _scores(code: Dialect, tile: Tile, rows: Matrix, columns: Matrix) -> Grid:
    """The tile of scores, with -inf past the edges."""
    block = _dots(code, tile, rows, columns)
    for values, row in zip(block, tile.rows):
        for value, column in zip(values, tile.columns()):
            pair = f"first_row + {row}", f"first_column + {column}"
            query, key = pair if rows is Q else reversed(pair)
            score = emit(code, scores.score, value, "scale", _added(code, query, key))
            code.assign(
                value,
                code.choose(
                    f"{query} < queries && {key} < keys",
                    score,
                    code.literal(-math.inf, code.dtypes["scale"]),
                ),
            )
    return block


def _added(code: Dialect, query: str, key: str) -> str:
    dtype = code.dtypes["scale"]
    term = code.literal(0, dtype)
    if "mask" in code.dtypes:
        at = place("mask", "head", f"min({query}, queries - 1)", f"min({key}, keys - 1)")
        term = f"({scores.mask_term(code, code.load('mask', at))})"
    return code.choose(f"{key} <= {query} + reach", term, code.literal(-math.inf, dtype))


def _along_rows(
    code: Dialect, tile: Tile, combine: scores.Function, starts: list[str], block: Grid
) -> list[str]:
    """Reduce each row, through shared memory. All who share the row get the result."""
    pitch = tile.across + 1
    for row, (own, *others) in zip(tile.rows, block):
        for value in others:
            own = emit(code, combine, own, value)
        code.store("row_values", f"{row} * {pitch} + x", own)
    code.barrier()
    results = [declare(code, "reduced", start) for start in starts]
    with code.loop("other", 0, tile.across):
        for row, result in zip(tile.rows, results):
            value = code.load("row_values", f"{row} * {pitch} + other")
            code.assign(result, emit(code, combine, result, value))
    return results


def _facts_of(code: Dialect, query: str) -> list[str]:
    """What `attention_rows` found. Past the edge, any query's will do."""
    places = scores.places_of_facts(f"min({query}, queries - 1)")
    return [declare(code, "fact", code.load("rows", at)) for at in places]


def _backward(code: Dialect, block: Grid, grads: Grid, facts: list[Grid]) -> tuple[Grid, Grid]:
    """Turn scores into weights, and the weights' gradients into the scores'."""
    for row in zip(block, grads, facts):
        for value, grad, (top, inverse_total, mean) in zip(*row):
            code.assign(value, emit(code, scores.weight, value, top, inverse_total))
            code.assign(grad, emit(code, scores.score_grad, value, grad, mean, "scale"))
    return block, grads


# Products


def _dots(code: Dialect, tile: Tile, rows: Matrix, columns: Matrix) -> Grid:
    products = _zeros(code, tile, 1)
    for depth in range(0, tile.slabs_of(rows) * SLAB, SLAB):
        _load_slab(code, "left", rows, "first_row", tile.block, depth)
        _load_slab(code, "right", columns, "first_column", SLAB, depth)
        _multiply(code, tile, products, _count(code, depth, SLAB, rows.width), transposed=True)
    return products


def _accumulate(code: Dialect, tile: Tile, sums: Grid, factors: Grid, matrix: Matrix) -> None:
    for row, values in zip(tile.rows, factors):
        for column, value in zip(tile.columns(), values):
            code.store("left", f"{row} * {PITCH} + {column}", value)
    terms = _count(code, "first_column", SLAB, matrix.length)
    for slab, first in enumerate(range(0, len(sums[0]), tile.side)):
        _load_slab(code, "right", matrix, "first_column", SLAB, slab * SLAB)
        _multiply(code, tile, [row[first : first + tile.side] for row in sums], terms)


def _multiply(code: Dialect, tile: Tile, sums: Grid, terms: str, transposed: bool = False) -> None:
    """Add the product of the slabs, of which so many `terms` lie within the matrices."""
    places = [f"{j} * {PITCH} + i" if transposed else f"i * {PITCH} + {j}" for j in tile.columns()]
    code.barrier()
    with code.loop("i", 0, terms):
        lefts = [declare(code, "a", code.load("left", f"{r} * {PITCH} + i")) for r in tile.rows]
        rights = [declare(code, "b", code.load("right", at)) for at in places]
        for (a, b), total in zip(itertools.product(lefts, rights), itertools.chain(*sums)):
            code.assign(total, code.multiply_add(a, b, total, code.dtypes["scale"]))
    code.barrier()


def _load_slab(code: Dialect, slab: str, matrix: Matrix, first: str, rows: int, depth: int) -> None:
    """Neighbours read neighbouring numbers. What lies past an edge reaches no stored result."""
    column = f"min({depth} + member % {SLAB}, {matrix.width} - 1)"
    with code.loop("i", f"member / {SLAB}", _count(code, first, rows, matrix.length), TEAM // SLAB):
        value = code.load(matrix.array, place(matrix.array, matrix.head, f"{first} + i", column))
        code.store(slab, f"i * {PITCH} + member % {SLAB}", value)


def _count(code: Dialect, first: str | int, most: int, end: str) -> str:
    left = f"{end} - {first}"
    return code.let(f"count_{len(code.lines)}", code.choose(f"{left} < {most}", left, most))


# Places


def _start(code: Dialect, tile: Tile, owned: Matrix) -> None:
    """Declare the slabs, the group's block of rows, and the work-item's place in it."""
    for slab, rows in (("left", tile.block), ("right", SLAB)):
        code.scratch(slab, code.dtypes["scale"], rows * PITCH, shared=True)
    code.let("item", code.work_id("group"))
    code.let("member", code.work_id("local"))
    split_index(code, "member", {"x": tile.across}, "y")
    scores.locate(code, owned, tile.block)


def _zeros(code: Dialect, tile: Tile, slabs: int) -> Grid:
    return [[declare(code, "sum", 0) for _ in tile.columns(slabs)] for _ in tile.rows]


def _store(code: Dialect, tile: Tile, matrix: Matrix, sums: Grid) -> None:
    for row, values in zip(tile.rows, sums):
        for column, value in zip(tile.columns(len(values) // tile.side), values):
            with code.when(f"first_row + {row} < {matrix.length} && {column} < {matrix.width}"):
                at = place(matrix.array, matrix.head, f"first_row + {row}", column)
                code.store(matrix.array, at, value)


def _save(code: Dialect, tile: Tile, outs: Grid, tops: list[str], totals: list[str]) -> None:
    for row, values, top, total in zip(tile.rows, outs, tops, totals):
        with code.when(f"first_row + {row} < queries"):
            number = scores.query_number(f"first_row + {row}")
            code.let("start", f"(part * batches * heads * queries + {number}) * {SAVED_ROW}")
            for column, value in zip(tile.columns(len(values) // tile.side), values):
                with code.when(f"{column} < value_width"):
                    code.store("saved", f"start + {column}", value)
            with code.when("x == 0"):
                code.store("saved", "start + value_width", top)
                code.store("saved", "start + value_width + 1", total)
