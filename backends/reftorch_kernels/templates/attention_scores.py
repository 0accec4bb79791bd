"""What attention's kernels do to each score and each row, in both variants.

With the keys taken a block at a time, a row's softmax is computed online:

    new_top = max(top, the block's scores)
    total   = total * exp(top - new_top) + sum(exp(scores - new_top))
    sums    = sums  * exp(top - new_top) + exp(scores - new_top) @ v
    out     = sums / total, at the end

Forward saves a row for each query: `out` before it is rounded, then `top` and `total`. Those two
are the log-sum-exp, top + log(total). Kept apart, they lose nothing under a mask such as -1e9.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from reftorch.base import dtypes
from reftorch.compute.attention import QUERIES_IN_A_PART
from reftorch.compute.formula import Array, Namespace
from reftorch_kernels.device import each_item, split_index
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.symbols import SYMBOLS, Symbol
from reftorch_kernels.templates.formula import expression
from reftorch_kernels.trace import steps_to

Function = Callable[..., Any]

WIDEST_HEAD = 128  # a wider one's sums would not fit in a GPU's registers
SAVED_ROW = "(value_width + 2)"


class Matrix(NamedTuple):
    """One head of an array, by the names of the kernel's variables."""

    array: str
    head: str
    length: str
    width: str


Q, Q_GRAD = (Matrix(name, "head", "queries", "width") for name in ("q", "q_grad"))
K, K_GRAD = (Matrix(name, "shared_head", "keys", "width") for name in ("k", "k_grad"))
V, V_GRAD = (Matrix(name, "shared_head", "keys", "value_width") for name in ("v", "v_grad"))
OUT, GRAD = (Matrix(name, "head", "queries", "value_width") for name in ("out", "grad"))


def score(xp: Namespace, product: Array, scale: Array, mask: Array) -> Array:
    return product * scale + mask


def larger(xp: Namespace, top: Array, score: Array) -> Array:
    """A NaN needn't win, since it spoils the total anyway."""
    return xp.where(score > top, score, top)


def exp_below(xp: Namespace, x: Array, top: Array) -> Array:
    return xp.exp(x - top)


def times(xp: Namespace, x: Array, factor: Array) -> Array:
    return x * factor


def plus(xp: Namespace, x: Array, y: Array) -> Array:
    return x + y


def inverse(xp: Namespace, total: Array) -> Array:
    """A query that sees no key has the total 0, and gives zeros."""
    return 1 / xp.where(total == 0, 1.0, total)


def weight(xp: Namespace, score: Array, top: Array, inverse_total: Array) -> Array:
    return xp.exp(score - top) * inverse_total


def score_grad(xp: Namespace, weight: Array, grad: Array, mean: Array, scale: Array) -> Array:
    """`grad` is the weight's, and `mean` is sum(weight * grad) over the row."""
    return weight * (grad - mean) * scale


def emit(code: Dialect, function: Function, *operands: str, width: int = 1) -> str:
    """Write out one of the functions above, and return the variable that holds its result."""
    dtype = code.dtypes["scale"]
    names = {
        Symbol("operand", dtype): x if x.isidentifier() else declare(code, "operand", x, width)
        for x in operands
    }
    result = function(SYMBOLS, *names)
    for step in steps_to([result], names):
        value = expression(code, step, names, width)
        names[step] = code.let(f"{step.operation}_{len(code.lines)}", value, step.dtype, width)
    return names[result]


def declare(code: Dialect, noun: str, value: str | float, width: int = 1) -> str:
    """A new variable in the dtype of the arithmetic."""
    dtype = code.dtypes["scale"]
    start = value if isinstance(value, str) else code.literal(value, dtype, width)
    return code.var(f"{noun}_{len(code.lines)}", start, dtype, width)


def lowest(code: Dialect) -> float:
    """Where `top` starts. From -inf, a row of hidden keys would take exp(-inf + inf)."""
    return dtypes.finfo(code.dtypes["scale"]).min


def place(array: str, head: str, row: str, column: str | int) -> str:
    """Where an element is in one of the 4-d arrays, for the present `batch`."""
    matrix = f"batch * {array}_batch + {head} * {array}_head"
    return f"{matrix} + ({row}) * {array}_row + ({column}) * {array}_column"


def query_number(query: str) -> str:
    """Counts the queries of all heads."""
    return f"((batch * heads + head) * queries + {query})"


def places_of_facts(query: str) -> list[str]:
    """Where `attention_rows` leaves its three numbers for a query."""
    return [f"{n} * batches * heads * queries + {query_number(query)}" for n in range(3)]


def locate(code: Dialect, owned: Matrix, rows: int) -> None:
    """Declare the block of so many rows that `item` stands for, and the columns it needs."""
    blocks = f"(({owned.length} + {rows - 1}) / {rows})"
    heads = "heads" if owned is Q else "(heads / group)"
    split_index(code, "item", {"block": blocks, owned.head: heads, "batch": "batches"}, "part")
    code.let("first_row", f"block * {rows}")
    # A causal kernel skips the very blocks that the reference does, so a hidden NaN reaches as far.
    part = QUERIES_IN_A_PART
    if owned is Q:
        code.let("shared_head", "head / group")
        last_query = f"min((first_row + {rows + part - 1}) / {part} * {part}, queries)"
        code.let("keys_seen", f"min({last_query} + reach, keys)")
    else:
        code.let("first_query", code.choose("reach == 0", f"first_row / {part} * {part}", 0))


def mask_term(code: Dialect, value: str, width: int = 1) -> str:
    """What an element of the mask adds to its score."""
    dtype, kind = code.dtypes["scale"], code.dtypes["mask"]
    if kind is not dtypes.bool_:
        return value if kind is dtype else code.cast(value, kind, dtype, width)
    is_visible = code.let(f"is_visible_{len(code.lines)}", value, kind, width)
    terms = [code.literal(term, dtype, width) for term in (0, -math.inf)]
    return code.apply("where", [is_visible, *terms], dtype, width)


def attention_merge(code: Dialect) -> None:
    """Join the rows that the spans of the keys gave, as the blocks within a span were joined."""

    def of_part(column: str) -> str:
        return code.load("partial", f"(part * rows + row) * {SAVED_ROW} + {column}")

    with each_item(code):
        split_index(code, "item", {"column": "value_width"}, "row")
        split_index(code, "row", {"query": "queries", "head": "heads"}, "batch")
        top = declare(code, "top", lowest(code))
        total, mixed = declare(code, "total", 0), declare(code, "mixed", 0)
        with code.loop("part", 0, "parts"):
            code.assign(top, emit(code, larger, top, of_part("value_width")))
        with code.loop("part", 0, "parts"):
            share = emit(code, weight, of_part("value_width"), top, of_part("value_width + 1"))
            code.assign(total, emit(code, plus, total, share))
            code.assign(
                mixed, code.multiply_add(share, of_part("column"), mixed, code.dtypes["scale"])
            )
        out = emit(code, times, mixed, emit(code, inverse, total))
        code.store("out", place("out", "head", "query", "column"), out)
        code.store("saved", f"row * {SAVED_ROW} + column", out)
        with code.when("column == 0"):
            code.store("saved", f"row * {SAVED_ROW} + value_width", top)
            code.store("saved", f"row * {SAVED_ROW} + value_width + 1", total)


def attention_rows(code: Dialect) -> None:
    """What backward needs of each query: `top`, 1 / `total`, and the `mean` of `score_grad`.

    That takes no pass over the keys, since sum(weights * (grad @ v.mT)) = sum(grad * out).
    """
    with each_item(code):
        split_index(code, "item", {"query": "queries", "head": "heads"}, "batch")
        code.let("start", f"item * {SAVED_ROW}")
        mean = declare(code, "mean", 0)
        with code.loop("column", 0, "value_width"):
            grad = code.load("grad", place("grad", "head", "query", "column"))
            out = code.load("saved", "start + column")
            code.assign(mean, code.multiply_add(grad, out, mean, code.dtypes["scale"]))
        top, total = (code.load("saved", f"start + value_width + {n}") for n in (0, 1))
        for n, value in enumerate([top, emit(code, inverse, total), mean]):
            code.store("rows", f"{n} * items + item", value)
