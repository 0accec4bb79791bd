"""`Backend.scan`. A CPU takes one launch for all the steps, and a GPU two for each."""

from collections.abc import Sequence
from typing import Any

from reftorch.compute.scan import Scanned, Step, gates_of, scan_step
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.manipulation import contiguous
from reftorch_kernels.plans import plan_for
from reftorch_kernels.templates import matmul, scan_cpu
from reftorch_kernels.trace import Program, trace


def scan(
    step: Step,
    product: DeviceArray,
    inputs: Sequence[DeviceArray],
    memory: DeviceArray,
    weight: DeviceArray | None,
) -> Scanned:
    device, dtype, (batch, width) = memory.device, memory.dtype, memory.shape
    results = device.empty((inputs[0].shape[0], batch, step.results * width), dtype)
    saved = device.empty((step.saved, inputs[0].shape[0], batch, width), dtype)
    counts = tuple(x.shape[-1] // width for x in (product, *inputs, memory))
    flags = (("step", step), ("counts", counts))
    program, _ = trace(scan_step, (dtype,) * sum(counts), dtype, dtype, flags)
    if weight is None or device.is_gpu:
        memory = _step_by_step(step, program, product, inputs, memory, weight, results, saved)
    else:
        memory = scan_cpu.run(step, program, product, inputs, memory, weight, results, saved)
    return results, memory, saved if step.saved else None


def _step_by_step(
    step: Step,
    program: Program,
    product: DeviceArray,
    inputs: Sequence[DeviceArray],
    memory: DeviceArray,
    weight: DeviceArray | None,
    results: DeviceArray,
    saved: DeviceArray,
) -> DeviceArray:
    """A formula and a product for each step. The formula is planned once, and needs no views."""
    device, width = memory.device, memory.shape[1]
    product, memory = contiguous(product), contiguous(memory)
    new_memory = device.empty(memory.shape, memory.dtype)
    read = gates_of(inputs, width)
    written = [*gates_of([results], width), *[saved[n] for n in range(step.saved)]]
    operands = [*gates_of([product], width), *read, memory]
    plan = plan_for(device, program, _rows(operands), (), _rows([memory, *written]), False)
    assert plan is not None
    times = range(results.shape[0])[:: -1 if step.reverse else 1]
    for t in times:
        arguments: list[Any] = []
        for column in range(0, product.shape[1], width):
            arguments += product.buffer, product.layout.offset + column
        arguments += *_at(read, t), memory.buffer, memory.layout.offset
        arguments += new_memory.buffer, 0, *_at(written, t)
        device.start(plan.kernel, plan.items, plan.cost, arguments + plan.sizes)
        memory = new_memory
        if weight is not None and t != times[-1]:
            product = contiguous(matmul.matmul(results[t], weight))
    return memory


def _rows(arrays: Sequence[DeviceArray]) -> tuple[Any, ...]:
    """The shape and strides of one step of each array."""
    return tuple((x.shape[-2:], x.layout.strides[-2:]) for x in arrays)


def _at(sequences: Sequence[DeviceArray], t: int) -> list[Any]:
    """A kernel's arguments for step `t` of each sequence."""
    arguments: list[Any] = []
    for x in sequences:
        _, strides, offset = x.layout
        arguments += x.buffer, offset + t * strides[0]
    return arguments
