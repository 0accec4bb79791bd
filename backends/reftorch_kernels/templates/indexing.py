"""Reading and writing by index. Writes sort their indices first, so no two work-items ever race."""

from typing import Any

from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import each_item, split_index
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.templates.rows import LANES, each_column, each_row, launch_rows
from reftorch_kernels.templates.sorting import sort_rows


def take(x: DeviceArray, index: DeviceArray) -> DeviceArray:
    """`x[:, index]` for an (outer, size, inner) array and a contiguous index within bounds.

    A negative index counts from the end.
    """
    (outer, size, inner), count = x.shape, index.size
    out = x.device.empty((outer, count, inner), x.dtype)
    strides = dict(zip(("x_outer", "x_row", "x_column"), x.layout.strides))
    named = {"x": x.bits(), "index": index, "out": out.bits(), "count": count, **strides}
    launch_rows(x.device, take_rows, rows=outer * count, columns=inner, size=size, **named)
    return out


def take_rows(code: Dialect, width: int) -> None:
    with each_row(code):
        split_index(code, "row", {"i": "count"}, "outer")
        code.let("given", code.load_position("index", "i"))
        code.let("chosen", code.choose("given < 0", "given + size", "given"))
        code.let("source", "outer * x_outer + chosen * x_row")
        with each_column(code, width):
            value = code.load("x", "source + column * x_column", width, "x_column", LANES)
            code.store("out", "row * columns + column", value, width, 1, LANES)


def put(cells: DeviceArray, addresses: DeviceArray, values: DeviceArray) -> None:
    """`cells[addresses] = values`, for contiguous vectors."""
    keys, order = sort_rows(addresses)
    arrays: dict[str, Any] = {"cells": cells.bits(), "values": values.bits()}
    cells.device.launch(put_last, items=keys.size, cost=8, keys=keys, order=order, **arrays)


def put_last(code: Dialect) -> None:
    """Of the writes to one address, only the last takes place."""
    key, next_key = code.load_position("keys", "item"), code.load_position("keys", "item + 1")
    with each_item(code), code.when(f"item + 1 == items || {key} != {next_key}"):
        code.store("cells", key, code.load("values", code.load_position("order", "item")))
