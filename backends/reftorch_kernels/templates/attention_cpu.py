"""The CPU variant of attention: each lane of a vector is a row, so a softmax crosses no lanes.

A work-item owns two vectors of rows, and walks along the columns a step at a time. As on a GPU,
the rows are queries and the columns keys, but for the gradients of k and v. Its scratch arrays
hold the owned rows transposed, and the other operand is read in place, a number at a time.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager

from reftorch.base import dtypes
from reftorch_kernels.device import each_item
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.templates import attention_scores as scores
from reftorch_kernels.templates.attention_scores import (
    GRAD,
    K_GRAD,
    OUT,
    Q_GRAD,
    SAVED_ROW,
    V_GRAD,
    WIDEST_HEAD,
    K,
    Matrix,
    Q,
    V,
    declare,
    emit,
    place,
)
from reftorch_kernels.templates.matmul_cpu import Tile

STEP = 64  # columns


def cpu_attention(code: Dialect, tile: Tile) -> None:
    width, dtype = tile.width, code.dtypes["scale"]
    with _each_block(code, tile, Q, ["q_rows", "scores", "sums", "tops", "totals"]):
        _pack(code, tile, Q)
        _fill(code, tile, "sums", "value_width")
        _fill(code, tile, "tops", 1, scores.lowest(code))
        _fill(code, tile, "totals", 1)
        with _each_step(code, 0, "keys_seen"):
            _dots(code, tile, "scores", Q, K)
            with _each_vector(code, tile):
                _online_softmax(code, tile)
            _accumulate(code, tile, "sums", "scores", V)
        with code.loop("r", 0, "row_count"):
            total = code.let("total", code.load("totals", "r"), dtype)
            factor = emit(code, scores.inverse, total)
            code.let("start", f"{scores.query_number('first_row + r')} * {SAVED_ROW}")
            with code.loop("d", 0, "value_width"):
                out = emit(code, scores.times, code.load("sums", f"d * {2 * width} + r"), factor)
                code.store("out", place("out", OUT.head, "first_row + r", "d"), out)
                code.store("saved", "start + d", out)
            code.store("saved", "start + value_width", code.load("tops", "r"))
            code.store("saved", "start + value_width + 1", total)


def cpu_attention_query_grad(code: Dialect, tile: Tile) -> None:
    with _each_block(code, tile, Q, ["q_rows", "grad_rows", "scores", "grads", "sums"]):
        _pack(code, tile, Q)
        _pack(code, tile, GRAD)
        _fill(code, tile, "sums", "width")
        with _each_step(code, 0, "keys_seen"):
            _dots(code, tile, "scores", Q, K)
            _dots(code, tile, "grads", GRAD, V)
            with _each_vector(code, tile):
                places = scores.places_of_facts("first_row + lane")
                loads = [code.load("rows", at, tile.width, 1, "row_count - lane") for at in places]
                facts = [declare(code, "fact", x, tile.width) for x in loads]
                with code.loop("c", 0, "count"):
                    _backward(code, tile, Q, facts)
            _accumulate(code, tile, "sums", "grads", K)
        _unpack(code, tile, "sums", Q_GRAD)


def cpu_attention_key_grads(code: Dialect, tile: Tile) -> None:
    arrays = ["k_rows", "v_rows", "scores", "grads", "key_sums", "value_sums"]
    with _each_block(code, tile, K, arrays):
        _pack(code, tile, K)
        _pack(code, tile, V)
        _fill(code, tile, "key_sums", "width")
        _fill(code, tile, "value_sums", "value_width")
        with (
            code.loop("head", "shared_head * group", "shared_head * group + group"),
            _each_step(code, "first_query", "queries"),
        ):
            _dots(code, tile, "scores", K, Q)
            _dots(code, tile, "grads", V, GRAD)
            with _each_vector(code, tile), code.loop("c", 0, "count"):
                places = scores.places_of_facts("first_column + c")
                facts = [_spread(code, tile, code.load("rows", at)) for at in places]
                _backward(code, tile, K, facts)
            _accumulate(code, tile, "value_sums", "scores", GRAD)
            _accumulate(code, tile, "key_sums", "grads", Q)
        _unpack(code, tile, "key_sums", K_GRAD)
        _unpack(code, tile, "value_sums", V_GRAD)


# Scores


def _score(code: Dialect, tile: Tile, rows: Matrix) -> str:
    """The vector of scores at column `c`."""
    width, dtype = tile.width, code.dtypes["scale"]
    row, column = "(first_row + lane)", "(first_column + c)"
    added, hidden = code.literal(0, dtype, width), code.literal(-math.inf, dtype, width)
    if "mask" in code.dtypes:
        pair, stride = ((row, column), "mask_row") if rows is Q else ((column, row), "mask_column")
        given = code.load("mask", place("mask", "head", *pair), width, stride, "row_count - lane")
        added = declare(code, "given", scores.mask_term(code, given, width), width)
    if rows is Q:  # the first queries come before the key
        lanes, terms = f"{column} - reach - {row}", [hidden, added]
    else:  # the first keys come no later than the query
        lanes, terms = f"{column} + reach + 1 - {row}", [added, hidden]
    code.let("lanes", code.choose(f"{lanes} > 0", lanes, 0))
    is_first = code.let("is_first", code.first_lanes("lanes", width), dtypes.bool_, width)
    added = code.apply("where", [is_first, *terms], dtype, width)
    product, scale = code.load("scores", _cell(tile), width), _spread(code, tile, "scale")
    return emit(code, scores.score, product, scale, added, width=width)


def _online_softmax(code: Dialect, tile: Tile) -> None:
    width, cell = tile.width, _cell(tile)
    top = declare(code, "top", code.load("tops", "lane", width), width)
    with code.loop("c", 0, "count"):
        score = _score(code, tile, Q)
        code.store("scores", cell, score, width)
        code.assign(top, emit(code, scores.larger, top, score, width=width))
    factor = emit(code, scores.exp_below, code.load("tops", "lane", width), top, width=width)
    total = emit(code, scores.times, code.load("totals", "lane", width), factor, width=width)
    total = declare(code, "total", total, width)
    with code.loop("c", 0, "count"):
        weight = emit(code, scores.exp_below, code.load("scores", cell, width), top, width=width)
        code.store("scores", cell, weight, width)
        code.assign(total, emit(code, scores.plus, total, weight, width=width))
    with code.loop("c", 0, "value_width"):
        sums = emit(code, scores.times, code.load("sums", cell, width), factor, width=width)
        code.store("sums", cell, sums, width)
    code.store("tops", "lane", top, width)
    code.store("totals", "lane", total, width)


def _backward(code: Dialect, tile: Tile, rows: Matrix, facts: list[str]) -> None:
    """Turn a vector of products into weights, and of the weights' gradients into the scores'."""
    width, cell, (top, inverse_total, mean) = tile.width, _cell(tile), facts
    weight = emit(code, scores.weight, _score(code, tile, rows), top, inverse_total, width=width)
    grad, scale = code.load("grads", cell, width), _spread(code, tile, "scale")
    grad = emit(code, scores.score_grad, weight, grad, mean, scale, width=width)
    code.store("scores", cell, weight, width)
    code.store("grads", cell, grad, width)


# Products


def _dots(code: Dialect, tile: Tile, target: str, rows: Matrix, columns: Matrix) -> None:
    """target[c] = the sum over i of columns[c, i] * rows[i]."""
    with code.loop("c", 0, "count", tile.rows):
        # Past the edge, the last one repeats. Those results are never used.
        chosen = [f"first_column + min(c + {n}, count - 1)" for n in range(tile.rows)]
        starts = [place(columns.array, columns.head, row, 0) for row in chosen]
        step, panel = f"{columns.array}_column", f"{rows.array}_rows"
        _multiply(code, tile, target, columns.array, starts, step, panel, rows.width, adds=False)


def _accumulate(code: Dialect, tile: Tile, target: str, factors: str, matrix: Matrix) -> None:
    """target[c] += the sum over i of matrix[i, c] * factors[i]."""
    with code.loop("c", 0, matrix.width, tile.rows):
        chosen = [f"min(c + {n}, {matrix.width} - 1)" for n in range(tile.rows)]
        starts = [place(matrix.array, matrix.head, "first_column", column) for column in chosen]
        step = f"{matrix.array}_row"
        _multiply(code, tile, target, matrix.array, starts, step, factors, "count", adds=True)


def _multiply(
    code: Dialect,
    tile: Tile,
    target: str,
    array: str,
    starts: list[str],
    step: str,
    panel: str,
    terms: str,
    adds: bool,
) -> None:
    """A tile of `target` in registers. From each start, `array` has a number every `step`."""
    width = tile.width
    readers = [code.reader(f"line{n}", array, start) for n, start in enumerate(starts)]
    cells = [f"c * {2 * width} + {n * width}" for n in range(2 * tile.rows)]
    sums = [
        declare(code, "sum", code.load(target, at, width) if adds else 0, width) for at in cells
    ]
    with code.loop("i", 0, terms):
        halves = [code.load(panel, f"i * {2 * width} + {lane}", width) for lane in (0, width)]
        vectors = [declare(code, "b", half, width) for half in halves]
        numbers = [_spread(code, tile, read(f"i * {step}")) for read in readers]
        for total, (a, b) in zip(sums, itertools.product(numbers, vectors)):
            code.assign(total, f"{a} * {b} + {total}")
    for at, total in zip(cells, sums):
        code.store(target, at, total, width)


# Places


@contextlib.contextmanager
def _each_block(code: Dialect, tile: Tile, owned: Matrix, arrays: list[str]) -> Iterator[None]:
    for name in arrays:
        code.scratch(name, code.dtypes["scale"], max(STEP, WIDEST_HEAD) * tile.columns)
    with each_item(code):
        scores.locate(code, owned, tile.columns)
        code.let("row_count", f"min(first_row + {tile.columns}, {owned.length}) - first_row")
        yield


@contextlib.contextmanager
def _each_step(code: Dialect, start: str | int, end: str) -> Iterator[None]:
    with code.loop("first_column", start, end, STEP):
        code.let("count", f"min(first_column + {STEP}, {end}) - first_column")
        yield


def _each_vector(code: Dialect, tile: Tile) -> AbstractContextManager[None]:
    return code.loop("lane", 0, "row_count", tile.width)


def _cell(tile: Tile) -> str:
    return f"c * {tile.columns} + lane"


def _spread(code: Dialect, tile: Tile, number: str) -> str:
    return declare(code, "a", code.spread(number, code.dtypes["scale"], tile.width), tile.width)


def _fill(code: Dialect, tile: Tile, array: str, count: str | int, value: float = 0) -> None:
    with code.loop("at", 0, f"{count} * {tile.columns}", tile.width):
        code.store(array, "at", code.literal(value, code.dtypes["scale"], tile.width), tile.width)


def _pack(code: Dialect, tile: Tile, matrix: Matrix) -> None:
    with code.loop("r", 0, tile.columns), code.loop("d", 0, matrix.width):
        at = place(matrix.array, matrix.head, "first_row + min(r, row_count - 1)", "d")
        code.store(f"{matrix.array}_rows", f"d * {tile.columns} + r", code.load(matrix.array, at))


def _unpack(code: Dialect, tile: Tile, array: str, matrix: Matrix) -> None:
    with code.loop("r", 0, "row_count"), code.loop("d", 0, matrix.width):
        at = place(matrix.array, matrix.head, "first_row + r", "d")
        code.store(matrix.array, at, code.load(array, f"d * {tile.columns} + r"))
