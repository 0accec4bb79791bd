"""Work on many arrays in one launch, as an optimizer has it. Only the GPU variant needs that.

A kernel can't follow a table of pointers, so each array is a parameter. It has a fixed number of
slots for them, counts through their elements as if they lay end to end, and finds an element's slot
by bisection. The slots that a launch doesn't need are empty.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.compute.backend import Flags
from reftorch.compute.formula import Formula, total
from reftorch_kernels import formulas
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import Device, each_item
from reftorch_kernels.dialect import Dialect, Parameter
from reftorch_kernels.templates.formula import expression
from reftorch_kernels.trace import Program, trace

Row = Sequence[DeviceArray]  # the arrays of one slot, whose elements correspond one to one

MOST_ELEMENTS = 2**28  # in one launch, which keeps positions within 32 bits
TERMS = 32  # that one work-item adds up


def run_each(
    device: Device,
    formula: Formula,
    calls: Sequence[Sequence[Any]],
    compute: DType,
    result: DType,
    flags: Flags,
    outs: Sequence[Sequence[DeviceArray]],
) -> list[Any]:
    """`Backend.run_each`. Calls of one pattern share launches, and the others go alone."""
    alike: dict[Any, list[int]] = {}
    for number, (operands, out) in enumerate(zip(calls, outs)):
        alike.setdefault(_pattern(operands, out) or number, []).append(number)
    results: list[Any] = [tuple(out) for out in outs]
    for numbers in alike.values():
        first, out = calls[numbers[0]], outs[numbers[0]]
        columns = [n for n, x in enumerate(first) if _is_column(x, out)]
        slots = _slots(device, len(columns), spare=sum(type(x) is DeviceArray for x in first))
        if len(numbers) == 1 or slots < 2:
            for n in numbers:
                results[n] = formulas.run(
                    device, formula, calls[n], compute, result, flags, outs[n]
                )
            continue
        kinds = tuple([x.dtype if type(x) is DeviceArray else compute for x in first])
        program, _ = trace(formula, kinds, compute, result, (*flags.items(),), device.emulated)
        written = tuple([[first[n] is x for n in columns].index(True) for x in out])
        shared = {n: x for n, x in enumerate(first) if n not in columns}
        for rows in _batches([[calls[n][c] for c in columns] for n in numbers], slots):
            static = (program, tuple(columns), written)
            _launch_slots(device, foreach, static, rows, slots, _named(shared, compute))
    return results


def sum_of_squares(device: Device, arrays: Sequence[DeviceArray], compute: DType) -> DeviceArray:
    """`Backend.sum_of_squares`, for arrays without gaps."""
    slots = _slots(device, 1, spare=1)
    batches = list(_batches([[x] for x in arrays], slots))
    counts = [-(-sum(x.size for (x,) in rows) // TERMS) for rows in batches]
    sums = device.empty((sum(counts),), compute)
    for rows, count, start in zip(batches, counts, itertools.accumulate(counts, initial=0)):
        named = [(Parameter("sums", compute, True), sums[start : start + count])]
        _launch_slots(device, squares, (), rows, slots, named, count)
    whole: DeviceArray = formulas.run(device, total, [sums], compute, compute, {"axis": (0,)})[0]
    return whole


def _is_column(x: Any, out: Row) -> bool:
    """Any other operand is the same for all elements: a number, or a 0-d array."""
    return type(x) is DeviceArray and (bool(x.shape) or not out[0].shape)


def _position(array: DeviceArray, operands: Sequence[Any]) -> int | None:
    return next((n for n, x in enumerate(operands) if x is array), None)


def _pattern(operands: Sequence[Any], out: Row) -> tuple[Any, ...] | None:
    """What calls must have in common, or None unless it is in place on arrays that lie alike."""
    layout, written = out[0].layout, [_position(x, operands) for x in out]
    if None in written or not layout.is_dense() or out[0].size > MOST_ELEMENTS:
        return None
    pattern: list[Any] = []
    for x in operands:
        if not _is_column(x, out):
            pattern.append((id(x),) if type(x) is DeviceArray else x)
        elif x.layout[:2] == layout[:2] or (
            x.shape == layout.shape and x.layout.is_contiguous() and layout.is_contiguous()
        ):
            pattern.append(x.dtype)
        else:
            return None
    return (*pattern, *written)


def _slots(device: Device, columns: int, spare: int) -> int:
    return (device.driver.most_arrays - spare) // max(columns, 1)


def _batches(rows: Sequence[Row], slots: int) -> Iterator[list[Row]]:
    batch: list[Row] = []
    elements = 0
    for row in rows:
        if batch and (len(batch) == slots or elements + row[0].size > MOST_ELEMENTS):
            yield batch
            batch, elements = [], 0
        batch.append(row)
        elements += row[0].size
    yield batch


def _named(shared: dict[int, Any], compute: DType) -> list[tuple[Parameter, Any]]:
    return [
        (Parameter(f"in{n}", x.dtype, True), x)
        if type(x) is DeviceArray
        else (Parameter(f"in{n}", compute, False), dtypes.convert(x, compute))
        for n, x in shared.items()
    ]


def _launch_slots(
    device: Device,
    template: Callable[..., None],
    static: tuple[Any, ...],
    rows: list[Row],
    slots: int,
    named: list[tuple[Parameter, Any]],
    items: int | None = None,
) -> None:
    """By default there is an item for each element."""
    starts = list(itertools.accumulate([row[0].size for row in rows], initial=0))
    starts += [starts[-1]] * (slots - len(rows))
    named = named + [(Parameter(f"start{n}", device.index, False), x) for n, x in enumerate(starts)]
    for slot, row in enumerate(rows + [rows[0]] * (slots - len(rows))):
        named += [(Parameter(f"slot{slot}_{n}", x.dtype, True), x) for n, x in enumerate(row)]
    arguments: list[Any] = []
    for parameter, value in named:
        arguments += (value.buffer, value.layout.offset) if parameter.is_array else (value,)
    kernel = device.kernel(template, tuple([each for each, _ in named]), (slots, *static))
    device.start(kernel, starts[-1] if items is None else items, 1, arguments)


def foreach(
    code: Dialect, slots: int, program: Program, columns: tuple[int, ...], written: tuple[int, ...]
) -> None:
    """A pointwise program. `columns` are the operands that vary, of which some are `written`."""
    with each_item(code):
        names = {}
        for n, operand in enumerate(program.operands):
            is_shared_array = Parameter(f"in{n}", operand.dtype, True) in code.parameters
            if n in columns:
                names[operand] = code.var(
                    f"value{n}", code.literal(0, operand.dtype), operand.dtype
                )
            else:
                names[operand] = code.load(f"in{n}", 0) if is_shared_array else f"in{n}"
        for slot, at in _in_its_slot(code, "item", range(slots)):
            for column, n in enumerate(columns):
                code.assign(f"value{n}", code.load(f"slot{slot}_{column}", at))
        for n, step in enumerate(program.steps):
            names[step] = code.let(f"step{n}", expression(code, step, names, 1), step.dtype)
        for slot, at in _in_its_slot(code, "item", range(slots)):
            for column, output in zip(written, program.outputs):
                code.store(f"slot{slot}_{column}", at, names[output])


def squares(code: Dialect, slots: int) -> None:
    """Each item adds up every `items`-th square, so that neighbours read neighbouring elements."""
    dtype = code.dtypes["sums"]
    with each_item(code):
        code.var("sum", code.literal(0, dtype), dtype)
        with code.loop("element", "item", f"start{slots}", "items"):
            code.var("value", code.literal(0, dtype), dtype)
            for slot, at in _in_its_slot(code, "element", range(slots)):
                code.assign("value", code.load(f"slot{slot}_0", at))
            code.assign("sum", code.multiply_add("value", "value", "sum", dtype))
        code.store("sums", "item", "sum")


def _in_its_slot(code: Dialect, element: str, slots: range) -> Iterator[tuple[int, str]]:
    """Each slot, within the branch that its elements take, and the element's position there."""
    if len(slots) == 1:
        yield slots[0], f"{element} - start{slots[0]}"
        return
    middle = len(slots) // 2
    with code.when(f"{element} < start{slots[middle]}"):
        yield from _in_its_slot(code, element, slots[:middle])
    with code.otherwise():
        yield from _in_its_slot(code, element, slots[middle:])
