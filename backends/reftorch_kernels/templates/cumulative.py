"""Scans: cumulative sums, products, maxima, minima and log-sum-exps.

A CPU walks each line from start to end. A GPU cuts a long line into spans, and takes three steps:

    totals  = the total of each span
    earlier = the scan of those totals, in the same way if they are many
    out     = the scan of each span, going on from what comes before it

The order of the operations depends only on the length, so results repeat from run to run.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from reftorch.base.dtypes import DType
from reftorch.compute.formula import Array
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import split_index
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.templates.operations import OPERATIONS, SCALED_PRODUCT, Operation, Total
from reftorch_kernels.templates.rows import LANES, each_column, each_row, launch_rows

SPAN = 32  # elements, for each work-item of a GPU
ON_A_GPU = {  # for `Backend.departures`
    "long products": f"a cumprod of more than {SPAN} floats can come back from an overflow or "
    "an underflow, where PyTorch's stays at infinity or 0"
}

Arrays = dict[str, Array]  # a kernel's parameters: values, or the parts of totals


def scan(x: DeviceArray, name: str, wide: DType, result: DType) -> DeviceArray:
    """The scan along the middle of a contiguous (outer, length, inner) array, worked in `wide`."""
    is_scaled = name == "multiply" and wide.is_floating_point and _is_cut(x)
    out = x.device.empty(x.shape, result)
    _scan_into({"out": out}, {"x": x}, SCALED_PRODUCT if is_scaled else OPERATIONS[name], wide)
    return out


def _is_cut(x: DeviceArray) -> bool:
    return x.device.is_gpu and x.shape[1] > SPAN


def _scan_into(outputs: Arrays, inputs: Arrays, operation: Operation, wide: DType) -> None:
    x = next(iter(inputs.values()))
    device, (outer, length, inner) = x.device, x.shape
    spans = -(-length // SPAN) if _is_cut(x) else 1
    sizes = {"rows": outer * spans, "columns": inner, "length": length}
    if spans > 1:
        totals, earlier = (
            [device.empty((outer, spans, inner), wide) for _ in range(operation.parts)]
            for _ in range(2)
        )
        sizes |= {"span": SPAN, "spans": spans}
        launch_rows(device, span_totals, operation, wide, **inputs, **_as("out", totals), **sizes)
        _scan_into(_as("out", earlier), _as("x", totals), operation, wide)
        inputs = inputs | _as("earlier", earlier)
    launch_rows(device, running_totals, operation, wide, **inputs, **outputs, **sizes)


def _as(name: str, parts: Sequence[DeviceArray]) -> Arrays:
    """Totals come as the arrays x0, x1 and so on, where plain values would come as x."""
    return {f"{name}{n}": part for n, part in enumerate(parts)}


def span_totals(code: Dialect, width: int, operation: Operation, wide: DType) -> None:
    with each_row(code), each_column(code, width):
        total = Total(code, operation, wide, width)
        with _along_span(code):
            _include(code, total, "x", "at")
        _store(code, total, "row * columns + column")


def running_totals(code: Dialect, width: int, operation: Operation, wide: DType) -> None:
    with each_row(code), each_column(code, width):
        total = Total(code, operation, wide, width)
        if "spans" in code.dtypes:
            with code.when("row % spans > 0"):
                _include(code, total, "earlier", "(row - 1) * columns + column")
        with _along_span(code):
            _include(code, total, "x", "at")
            _store(code, total, "at")


def _along_span(code: Dialect) -> AbstractContextManager[None]:
    """The loop over the addresses `at` of the span that `row` counts, or of the whole line."""
    if "spans" in code.dtypes:
        split_index(code, "row", {"number": "spans"}, "line")
        start, count = "line * length + number * span", "min(span, length - number * span)"
    else:
        start, count = "row * length", "length"
    code.let("first", f"({start}) * columns + column")
    return code.loop("at", "first", f"first + {count} * columns", "columns")


def _include(code: Dialect, total: Total, array: str, at: str) -> None:
    if array in code.dtypes:
        total.include(code.load(array, at, total.width, 1, LANES), code.dtypes[array])
    else:
        arrays = [f"{array}{n}" for n in range(total.operation.parts)]
        total.include_total([code.load(part, at, total.width, 1, LANES) for part in arrays])


def _store(code: Dialect, total: Total, at: str) -> None:
    if "out" in code.dtypes:
        code.store("out", at, total.value(code.dtypes["out"]), total.width, 1, LANES)
    else:
        for n, part in enumerate(total.parts):
            code.store(f"out{n}", at, part, total.width, 1, LANES)
