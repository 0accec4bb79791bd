"""Sharing out work that comes in rows of neighbouring elements."""

import contextlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from reftorch_kernels.device import Device, Template, each_item, split_index
from reftorch_kernels.dialect import Dialect


def launch_rows(
    device: Device, template: Template, *static: Any, rows: int, columns: int, **named: Any
) -> None:
    """Launch a template that uses `each_row`. It gets the width of its vectors first."""
    width = device.width if 2 * columns >= device.width else 1
    items = rows * columns if device.is_gpu else rows if columns else 0
    device.launch(template, width, *static, items=items, cost=columns + 8, columns=columns, **named)


@contextlib.contextmanager
def each_row(code: Dialect) -> Iterator[None]:
    """On a CPU an item is a whole `row`. On a GPU it is one `column` of one."""
    with each_item(code):
        if code.group_size == 1:
            code.let("row", "item")
        else:
            split_index(code, "item", {"column": "columns"}, "row")
        yield


def each_column(code: Dialect, width: int) -> AbstractContextManager[None]:
    if code.group_size == 1:
        return code.loop("column", 0, "columns", width)
    return contextlib.nullcontext()


LANES = "columns - column"  # how many of a vector's lanes are within the row
