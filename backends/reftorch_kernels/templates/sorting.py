"""Sorting and searching.

A merge sort makes longer and longer sorted runs, in a launch for each pass. Merging in pairs is the
least work. A GPU can instead merge many runs at once, which takes fewer launches, and can drop
what is too far down a run to be among the first few. That is `topk`.
"""

from typing import Any

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import FULL_GPU, each_item, split_index
from reftorch_kernels.dialect import Dialect, Expression

COMPARISONS = 128  # for each work-item, in a merge of many runs

Sorted = tuple[DeviceArray, DeviceArray]  # keys in sorted runs, and where each came from


def argsort(keys: DeviceArray, descending: bool, ranks: range) -> DeviceArray:
    """`Backend.argsort`, along the last dimension."""
    xp, length = keys.device.xp, keys.shape[-1]
    if keys.device.is_gpu and 0 < length - ranks.start < ranks.stop // 2:
        # The last few are the first few of the opposite order. Flipping keeps ties in theirs.
        mirrored = range(length - ranks.stop, length - ranks.start)
        from_the_end = argsort(keys[..., ::-1], not descending, mirrored)[..., ::-1]
        order: DeviceArray = xp.subtract(length - 1, from_the_end)
        return order
    _, order = sort_rows(xp.contiguous(keys), descending, max(ranks.stop, 1))
    if len(ranks) < order.shape[-1]:
        order = xp.contiguous(order[..., ranks.start : ranks.stop], copy=True)
    return order


def sort_rows(keys: DeviceArray, descending: bool = False, wanted: int | None = None) -> Sorted:
    """A stable sort of a contiguous array's last dimension: the keys, and where each came from.

    If only the first few are `wanted`, the rows that it returns may end after those.
    """
    device, wanted = keys.device, wanted or keys.shape[-1]
    order, run, is_first = device.empty(keys.shape, dtypes.int64), 1, True
    while keys.size and (is_first or run < keys.shape[-1]):
        drops_keys = wanted < min(2 * run, keys.shape[-1])
        if device.is_gpu and (is_first or drops_keys or keys.size <= FULL_GPU):
            ways = COMPARISONS // run.bit_length()
            keys, order = _merge_many(keys, order, descending, run, ways, wanted, is_first)
            run = min(ways * run, wanted)
        else:
            keys, order = _merge_pairs(keys, order, descending, run)
            run *= 2
        is_first = False
    return keys, order


def _merge_many(
    keys: DeviceArray,
    order: DeviceArray,
    descending: bool,
    run: int,
    ways: int,
    wanted: int,
    is_first: bool,
) -> Sorted:
    device, (*lines, length), group = keys.device, keys.shape, ways * run
    kept = min(group, wanted)
    shape = (*lines, length // group * kept + min(length % group, kept))
    merged, moved = device.empty(shape, keys.dtype), device.empty(shape, order.dtype)
    arrays: dict[str, Any] = {"keys": keys, "order": order, "merged": merged, "moved": moved}
    sizes = {"length": length, "run": run, "group": group, "kept": kept, "new_length": shape[-1]}
    named = {**arrays, **sizes, "is_first": int(is_first)}
    device.launch(merge_by_rank, descending, items=keys.size, cost=COMPARISONS, **named)
    return merged, moved


def merge_by_rank(code: Dialect, descending: bool) -> None:
    """Merge the runs within each `group` of keys, and keep the first `kept` of each result.

    An item is one key. Its rank is its place in its own run, plus the number of keys that come
    before it in each other run, which a binary search finds. Of equal keys the earlier is first.
    """
    dtype = code.dtypes["keys"]
    with each_item(code):
        split_index(code, "item", {"place": "length"}, "row")
        code.let("key", code.load("keys", "item"), dtype)
        other = code.load("keys", "row * length + middle")
        a, b = ("key", other) if descending else (other, "key")
        is_ahead = code.choose(
            "middle < place", f"!{before(code, b, a, dtype)}", before(code, a, b, dtype)
        )
        code.var("start", "place / group * group")
        code.let("end", "min(start + group, length)")
        code.var("rank", "place % run")
        with code.repeat_while("start < end && rank < kept"):
            with code.when("place < start || place >= start + run"):
                search(code, "behind", "start", "min(start + run, end)", is_ahead)
                code.assign("rank", "rank + behind - start")
            code.assign("start", "start + run")
        with code.when("rank < kept"):
            code.let("to", "row * new_length + place / group * kept + rank")
            code.store("merged", "to", "key")
            unmoved = code.as_element("place", code.dtypes["order"])
            origin = code.choose("is_first == 1", unmoved, code.load("order", "item"))
            code.store("moved", "to", origin)


def _merge_pairs(keys: DeviceArray, order: DeviceArray, descending: bool, run: int) -> Sorted:
    device, length = keys.device, keys.shape[-1]
    merged, moved = device.empty(keys.shape, keys.dtype), device.empty(keys.shape, order.dtype)
    piece = min(2 * run, 4 if device.is_gpu else 512)
    pieces = -(-length // piece)
    arrays: dict[str, Any] = {"keys": keys, "order": order, "merged": merged, "moved": moved}
    sizes: dict[str, Any] = {"length": length, "run": run, "piece": piece, "pieces": pieces}
    items = keys.size // length * pieces
    device.launch(merge_runs, descending, items=items, cost=8 * piece, **arrays, **sizes)
    return merged, moved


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
    arrays: dict[str, Any] = {"keys": keys, "wanted": wanted, "out": out}
    keys.device.launch(find_places, right, items=out.size, cost=32, length=keys.size, **arrays)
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
