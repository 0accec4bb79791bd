"""Scatters that combine their values. They use no atomics, so results repeat from run to run.

Sorting the indices puts the values for each target in a run, which one work-item combines. On a
GPU a run may be too long for that. So the totals of whole spans are found first, then the totals
of spans of those, and so on up. A run then takes only its ragged ends from each level:

    level 2    [       ][   9   ][       ]
    level 1    [ ][ ][3][ ][ ][ ][3][ ][ ]      a run of 18 ones, in spans of three
    values         11               1
"""

from collections.abc import Callable

from reftorch.base.shapes import Shape
from reftorch.compute.formula import Array, Namespace, formula_keeping
from reftorch_kernels import formulas
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import split_index
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.symbols import neutral
from reftorch_kernels.templates.operations import OPERATIONS, Operation, Total
from reftorch_kernels.templates.rows import LANES, each_column, each_row, launch_rows
from reftorch_kernels.templates.sorting import search, sort_rows

SPAN = 32  # values, or totals of the level below
FEW_RESULTS = 128  # for so many, reading every index once for each costs less than a sort


def scatter(values: DeviceArray, index: DeviceArray, size: int, name: str) -> DeviceArray:
    """Identity elements, with `values[:, i]` combined at `[:, index[i]]`. Both are contiguous."""
    device, (outer, count, inner), operation = values.device, values.shape, OPERATIONS[name]
    has_long_runs = device.is_gpu and count > SPAN
    if has_long_runs and 0 < outer * size * inner <= FEW_RESULTS:
        return _without_sorting(values, index, size, operation.reduction)
    keys, order = sort_rows(index)
    named = {"values": values, "keys": keys, "order": order, "count": count}
    if has_long_runs:
        named |= _levels(values, operation, named)
    out = device.empty((outer, size, inner), values.dtype)
    named |= {"out": out, "size": size}
    launch_rows(device, combine_runs, operation, rows=outer * size, columns=inner, **named)
    return out


@formula_keeping("index", "target")
def _masked_reduction(
    xp: Namespace,
    values: Array,
    index: Array,
    target: Array,
    identity: Array,
    *,
    axis: Shape,
    reduction: str,
) -> Array:
    terms = xp.where(index == target, values, identity)
    return getattr(xp, reduction)(terms, axis=axis, keepdims=True)


def _without_sorting(
    values: DeviceArray, index: DeviceArray, size: int, reduction: str
) -> DeviceArray:
    """A reduction along the third dimension of (outer, size, count, inner), as for a histogram."""
    device, wide = values.device, values.dtype.computed_in
    targets = device.xp.arange(size, dtype=index.dtype)[:, None, None]
    operands = [values[:, None], index[:, None], targets, neutral(reduction, wide)]
    flags = {"axis": (2,), "reduction": reduction}
    out: DeviceArray = formulas.run(device, _masked_reduction, operands, wide, values.dtype, flags)
    return out[:, :, 0]


def _levels(values: DeviceArray, operation: Operation, named: dict[str, Array]) -> dict[str, Array]:
    """The totals of all levels, one after another, as parameters for `combine_runs`."""
    device, (outer, count, inner) = values.device, values.shape
    stored = count // (SPAN - 1)  # no less than count / SPAN + count / SPAN² + ...
    totals = device.empty((outer, stored, inner), values.dtype.computed_in)
    levels = {"totals": totals, "stored": stored, "span": SPAN}
    below, level, reach = 0, 0, SPAN
    while spans := count // reach:
        place = {"below": below, "level": level, "reach": reach, "spans": spans}
        given = named | levels | place
        launch_rows(device, level_totals, operation, rows=outer * spans, columns=inner, **given)
        below, level, reach = level, level + spans, reach * SPAN
    return levels


def level_totals(code: Dialect, width: int, operation: Operation) -> None:
    """One level of totals, each of `reach` values. Only those within a single run are needed.

    This level starts at `level` among the totals, and the one before it at `below`.
    """
    with each_row(code):
        split_index(code, "row", {"number": "spans"}, "outer")
        first = code.load_position("keys", "number * reach")
        last = code.load_position("keys", "(number + 1) * reach - 1")
        with code.when(f"{first} == {last}"), each_column(code, width):
            total = Total(code, operation, code.dtypes["totals"], width)
            with code.loop("i", "number * span", "(number + 1) * span"):
                with code.when("reach == span"):
                    _include_value(code, total, "i")
                with code.otherwise():
                    _include_total(code, total, "below + i")
            at = "(outer * stored + level + number) * columns + column"
            code.store("totals", at, total.value(code.dtypes["totals"]), width, 1, LANES)


def combine_runs(code: Dialect, width: int, operation: Operation) -> None:
    """Each row of the result finds its run of the sorted indices, and combines those values."""
    dtype, key = code.dtypes["out"], code.load_position("keys", "middle")
    with each_row(code):
        split_index(code, "row", {"target": "size"}, "outer")
        search(code, "first", 0, "count", f"{key} < target")
        search(code, "end", "first", "count", f"{key} <= target")
        with each_column(code, width):
            total = Total(code, operation, dtype.computed_in, width)
            if "totals" in code.dtypes:
                _climb_levels(code, total)
            else:
                with code.loop("i", "first", "end"):
                    _include_value(code, total, "i")
            code.store("out", "row * columns + column", total.value(dtype), width, 1, LANES)


def _climb_levels(code: Dialect, total: Total) -> None:
    _take_ragged_ends(code, lambda: _include_value(code, total, "i"))
    code.var("level", 0)
    code.var("spans", "count / span")
    with code.repeat_while("first < end"):
        _take_ragged_ends(code, lambda: _include_total(code, total, "level + i"))
        code.assign("level", "level + spans")
        code.assign("spans", "spans / span")


def _take_ragged_ends(code: Dialect, include: Callable[[], None]) -> None:
    """Include each `i` from `first` to `end` that is in no whole span, and go up a level."""
    with code.block(""):
        code.let("head_end", "min((first + span - 1) / span * span, end)")
        for start, stop in [("first", "head_end"), ("max(end / span * span, head_end)", "end")]:
            with code.loop("i", start, stop):
                include()
    code.assign("first", "(first + span - 1) / span")
    code.assign("end", "end / span")


def _include_value(code: Dialect, total: Total, place: str) -> None:
    """The value at a place in the sorted order."""
    at = f"(outer * count + {code.load_position('order', place)}) * columns + column"
    total.include(code.load("values", at, total.width, 1, LANES), code.dtypes["values"])


def _include_total(code: Dialect, total: Total, place: str) -> None:
    at = f"(outer * stored + {place}) * columns + column"
    total.include(code.load("totals", at, total.width, 1, LANES), code.dtypes["totals"])
