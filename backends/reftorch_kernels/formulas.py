"""Running a formula on a device: trace it, plan its loops, and launch the kernel."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from reftorch.base import dtypes
from reftorch.base.dtypes import DType, Number
from reftorch.base.shapes import Shape
from reftorch.compute import selection
from reftorch.compute.backend import NO_FLAGS, Flags, quietly
from reftorch.compute.formula import Formula, identity
from reftorch_kernels import stages
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import Device
from reftorch_kernels.fallback import on_host
from reftorch_kernels.plans import Plan, plan_for, which_vary, whole_shape
from reftorch_kernels.symbols import COUNT
from reftorch_kernels.trace import Program, trace

Operand = DeviceArray | Number

_COMPLEX = frozenset(dtypes.COMPLEX)


class Call(NamedTuple):
    """All that a call needs and that follows from its operands' dtypes and layouts."""

    program: Program
    is_tuple: bool
    numbers: list[tuple[int, DType]]  # the position and dtype of each operand that is one
    row_size: list[int]  # if the program takes it as an operand
    axis: Shape
    plan: Plan | None


class Fallback(NamedTuple):
    """A call that the host must make."""

    reason: str
    result: DType | None


def run(
    device: Device,
    formula: Formula,
    operands: Sequence[Any],
    compute: DType,
    result: DType | None,
    flags: Flags = NO_FLAGS,
    out: Sequence[DeviceArray] | None = None,
) -> Any:
    """`Backend.run`. With no `result` dtype, the outputs stay as the formula leaves them."""
    forms = [
        (x.dtype, x.shape, x.layout.strides)
        if type(x) is DeviceArray
        else dtypes.dtype_of_number(x)
        for x in operands
    ]
    call = _prepare(
        device, formula, compute, result, (*flags.items(),), out and _layouts(out), *forms
    )
    if isinstance(call, Fallback):
        return _run_on_host(device, call.reason, formula, operands, compute, call.result, flags)
    values = [*operands, *call.row_size]
    for position, dtype in call.numbers:
        values[position] = dtypes.convert(values[position], dtype)
    if call.plan is None:
        outputs = _run_in_stages(device, call.program, values, call.axis)
    else:
        outputs = _launch(device, call.program, call.plan, values, None if call.axis else out)
    return tuple(outputs) if call.is_tuple else outputs[0]


@functools.lru_cache(maxsize=4096)
def _prepare(
    device: Device,
    formula: Formula,
    compute: DType,
    result: DType | None,
    flags: tuple[tuple[str, Any], ...],
    destinations: tuple[Any, ...] | None,
    *forms: Any,
) -> Call | Fallback:
    """The form of an array is its dtype, shape and strides, and that of a number is its dtype."""
    numbers = {
        n: x if n in formula.kept else compute for n, x in enumerate(forms) if type(x) is DType
    }
    kinds = tuple([numbers[n] if n in numbers else form[0] for n, form in enumerate(forms)])
    layouts = [None if n in numbers else form[1:] for n, form in enumerate(forms)]
    if not _COMPLEX.isdisjoint((compute, result, *kinds)):
        return Fallback("complex", result)
    # Which axes are reduced decides the loops and not the program, so any axes stand for all.
    static = tuple([(name, (0,) if name == "axis" and v else v) for name, v in flags])
    program, is_tuple = trace(formula, kinds, compute, result, static, device.emulated)
    if not program.dtypes.isdisjoint(device.driver.lacks):
        return Fallback("float64", result or program.outputs[0].dtype)
    axis, count = dict(flags)["axis"] if program.reduces else (), []
    if program.operands and program.operands[-1] is COUNT:
        count.append(math.prod([whole_shape(layouts)[dim] for dim in axis]))
        layouts.append(None)
    # A row's output may hold other things while its operands are still being read.
    plan = plan_for(device, program, tuple(layouts), axis, None if axis else destinations, False)
    return Call(program, is_tuple, list(numbers.items()), count, axis, plan)


def _run_on_host(
    device: Device,
    reason: str,
    formula: Formula,
    operands: Sequence[Operand],
    compute: DType,
    result: DType | None,
    flags: Flags,
) -> Any:
    def call(*arrays: Any) -> Any:
        host = selection.host()
        if result is None:  # one of the namespace's own functions
            return quietly(formula.function)(host.xp, *arrays, **flags)
        return host.run(formula, arrays, compute, result, flags)

    return on_host(device, reason, call, *operands)


def copy_into(destination: DeviceArray, source: DeviceArray) -> DeviceArray:
    """Copy between arrays of one dtype that don't overlap. The source may be broadcast."""
    if source.dtype.is_complex:
        copy_into(destination.parts(), source.parts())
        return destination
    bits = source.bits()
    run(source.device, identity, [bits], bits.dtype, None, out=[destination.bits()])
    return destination


def _run_program(
    device: Device, program: Program, operands: Sequence[Operand], axis: Shape
) -> Sequence[DeviceArray]:
    plan = plan_for(device, program, _layouts(operands), axis, None, False)
    if plan is None:
        return _run_in_stages(device, program, operands, axis)
    return _launch(device, program, plan, operands)


def _run_in_stages(
    device: Device, program: Program, operands: Sequence[Operand], axis: Shape
) -> Sequence[DeviceArray]:
    passes, finishes = stages.split(program, which_vary(_layouts(operands), axis))
    known: dict[Any, Any] = dict(zip(program.operands, operands))
    for spans, combine in passes:
        inputs = [known[source] for source in spans.sources]
        plan = plan_for(device, spans.program, _layouts(inputs), axis, None, True)
        assert plan is not None
        known.update(zip(spans.results, _launch(device, spans.program, plan, inputs)))
        inputs = [known[source] for source in combine.sources]
        combined = _run_program(device, combine.program, inputs, (0,))
        known.update(zip(combine.results, [x[0, ...] for x in combined]))
    for stage in finishes:
        inputs = [known[source] for source in stage.sources]
        known[stage.results[0]] = _run_program(device, stage.program, inputs, ())[0]
    return [known[output] for output in program.outputs]


def _launch(
    device: Device,
    program: Program,
    plan: Plan,
    operands: Sequence[Operand],
    out: Sequence[DeviceArray] | None = None,
) -> Sequence[DeviceArray]:
    if out is None:
        out = []
        for layout, output in zip(plan.outputs, program.outputs):
            out.append(device.allocate(layout, output.dtype))
    arguments: list[Any] = []
    for value in (*operands, *out):
        arguments += (value.buffer, value.layout.offset) if type(value) is DeviceArray else (value,)
    device.start(plan.kernel, plan.items, plan.cost, arguments + plan.sizes)
    return out


def _layouts(operands: Sequence[Operand]) -> tuple[Any, ...]:
    """The shape and strides of each array, and None for each number."""
    return tuple([x.layout[:2] if type(x) is DeviceArray else None for x in operands])
