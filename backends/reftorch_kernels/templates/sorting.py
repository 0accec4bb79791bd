"""Sorting, searching and scans (cumulative sums and products)."""

from typing import Any

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import each_item, split_index
from reftorch_kernels.dialect import Dialect, Expression
from reftorch_kernels.templates.rows import LANES, each_column, each_row, launch_rows

SCAN_SPAN = 1024  # the longest running sum that is left to one lane of a GPU


def sort_rows(keys: DeviceArray, descending: bool = False) -> tuple[DeviceArray, DeviceArray]:
    """A stable sort of a contiguous array's last dimension: the keys, and where each came from."""
    device, length = keys.device, keys.shape[-1]
    order, run = device.empty(keys.shape, dtypes.int64), 1
    while run == 1 or run < length:
        merged, moved = device.empty(keys.shape, keys.dtype), device.empty(keys.shape, order.dtype)
        piece = min(2 * run, 4 if device.is_gpu else 512)
        pieces = -(-length // piece)
        arrays = {"keys": keys, "order": order, "merged": merged, "moved": moved}
        sizes = {"length": length, "run": run, "piece": piece, "pieces": pieces}
        items = keys.size // max(length, 1) * pieces
        device.launch(
            merge_runs, descending, items=items, cost=8 * piece, team=0, **arrays, **sizes
        )
        keys, order, run = merged, moved, 2 * run
    return keys, order


def merge_runs(code: Dialect, descending: bool) -> None:
    """Merge sorted runs in pairs. Each item makes one piece of the output.

    A binary search tells it how many keys of either run come before its piece.
    """

    def right_first(right: str, left: str) -> str:
        a, b = code.load("keys", f"base + {right}"), code.load("keys", f"base + {left}")
        return before(code, *((b, a) if descending else (a, b)), code.dtypes["keys"])

    with each_item(code):
        split_index(code, "item", {"number": "pieces"}, "row")
        code.let("base", "row * length")
        code.let("first", "number * piece")
        code.let("start", "first / (2 * run) * (2 * run)")
        code.let("split", "min(start + run, length)")
        code.let("end", "min(split + run, length)")
        too_low = f"!{right_first('split + first - middle - 1', 'middle')}"
        search(code, "left", "max(start, first - (end - split))", "min(split, first)", too_low)
        code.var("right", "split + first - left")
        with code.loop("to", "first", "min(first + piece, end)"):
            code.var("chosen", "left")
            with code.when(f"left == split || (right < end && {right_first('right', 'left')})"):
                code.assign("chosen", "right")
                code.assign("right", "right + 1")
            with code.otherwise():
                code.assign("left", "left + 1")
            code.store("merged", "base + to", code.load("keys", "base + chosen"))
            unmoved = code.as_element("chosen", code.dtypes["order"])
            origin = code.choose("run == 1", unmoved, code.load("order", "base + chosen"))
            code.store("moved", "base + to", origin)


def before(code: Dialect, a: str, b: str, dtype: DType) -> str:
    """Whether `a` sorts strictly before `b`. NaN sorts last."""
    less = code.apply("less", [a, b], dtype)
    if not dtype.is_floating_point:
        return f"({less})"
    a_is_nan, b_is_nan = (code.apply("isnan", [x], dtype) for x in (a, b))
    return f"(!({a_is_nan}) && ({b_is_nan} || {less}))"


def search(code: Dialect, name: str, low: Expression, high: Expression, too_low: str) -> None:
    """Declare `name` as the first position at which `too_low`, a test of `middle`, is false."""
    code.var(name, low)
    code.var(f"{name}_limit", high)
    with code.repeat_while(f"{name} < {name}_limit"):
        code.let("middle", f"({name} + {name}_limit) / 2")
        with code.when(too_low):
            code.assign(name, "middle + 1")
        with code.otherwise():
            code.assign(f"{name}_limit", "middle")


def searchsorted(keys: DeviceArray, wanted: DeviceArray, right: bool) -> DeviceArray:
    """Where each element of `wanted` would go among sorted `keys`. Both are contiguous."""
    out = keys.device.empty(wanted.shape, dtypes.int64)
    arrays = {"keys": keys, "wanted": wanted, "out": out}
    keys.device.launch(
        find_places, right, items=out.size, cost=32, length=keys.size, team=0, **arrays
    )
    return out


def find_places(code: Dialect, right: bool) -> None:
    dtype = code.dtypes["keys"]
    with each_item(code):
        key, value = code.load("keys", "middle"), code.load("wanted", "item")
        too_low = (
            f"!{before(code, value, key, dtype)}" if right else before(code, key, value, dtype)
        )
        search(code, "place", 0, "length", too_low)
        code.store("out", "item", code.as_element("place", code.dtypes["out"]))


def scan(x: DeviceArray, operation: str) -> DeviceArray:
    """Running sums or products along the middle of a contiguous (outer, length, inner) array."""
    outer, length, inner = x.shape
    if x.device.is_gpu and operation == "add" and length > SCAN_SPAN:
        return _sum_in_spans(x)
    out = x.device.empty(x.shape, x.dtype)
    for start, stop in x.device.loop_chunks(length):
        named = {"x": x, "out": out, "length": length, "start": start, "stop": stop}
        launch_rows(x.device, running_total, operation, rows=outer, columns=inner, **named)
    return out


def _sum_in_spans(x: DeviceArray) -> DeviceArray:
    """Spans are summed side by side, and then each gets the total of those before it.

    Products can't do so: a span that overflows would turn an earlier zero into NaN.
    """
    xp, (outer, length, inner) = x.device.xp, x.shape
    spans = -(-length // SCAN_SPAN)

    def zeros(count: int) -> Any:
        return xp.zeros((outer, count, inner), dtype=x.dtype)

    padded = xp.concat([x, zeros(spans * SCAN_SPAN - length)], axis=1)
    within = scan(xp.reshape(padded, (outer * spans, SCAN_SPAN, inner)), "add")
    within = xp.reshape(within, (outer, spans, SCAN_SPAN, inner))
    earlier = scan(xp.concat([zeros(1), within[:, :-1, -1]], axis=1), "add")
    totals = xp.reshape(within + earlier[:, :, None], padded.shape)
    out: DeviceArray = xp.contiguous(totals[:, :length])
    return out


def running_total(code: Dialect, width: int, operation: str) -> None:
    """From `start` to `stop`, going on from the total that an earlier launch left."""
    dtype = code.dtypes["x"]
    with each_row(code), each_column(code, width):
        code.var("total", code.literal(int(operation == "multiply"), dtype, width), dtype, width)
        with code.when("start > 0"):
            last = "(row * length + start - 1) * columns + column"
            code.assign("total", code.load("out", last, width, 1, LANES))
        with code.loop("i", "start", "stop"):
            code.let("at", "(row * length + i) * columns + column")
            code.let("term", code.load("x", "at", width, 1, LANES), dtype, width)
            code.assign("total", code.apply(operation, ["total", "term"], dtype, width))
            code.store("out", "at", "total", width, 1, LANES)
