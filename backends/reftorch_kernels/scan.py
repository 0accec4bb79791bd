"""`Backend.scan`, in two launches a step: the product, and the step as one formula.

Both are planned once. From step to step only their offsets change, so the loop makes no views.
"""

from collections.abc import Callable, Sequence
from typing import Any

from reftorch.compute.scan import Scanned, Step, gates_of, scan_step
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.manipulation import contiguous
from reftorch_kernels.plans import plan_for
from reftorch_kernels.templates import matmul, matmul_cpu
from reftorch_kernels.trace import trace


def scan(
    step: Step,
    product: DeviceArray,
    inputs: Sequence[DeviceArray],
    memory: DeviceArray,
    weight: DeviceArray | None,
) -> Scanned:
    device, dtype, length = memory.device, memory.dtype, inputs[0].shape[0]
    product, memory, (batch, width) = contiguous(product), contiguous(memory), memory.shape
    results = device.empty((length, batch, step.results * width), dtype)
    saved = device.empty((step.saved, length, batch, width), dtype)
    new_memory = device.empty(memory.shape, dtype)

    counts = tuple(x.shape[-1] // width for x in (product, *inputs, memory))
    flags = (("step", step), ("counts", counts))
    program, _ = trace(scan_step, (dtype,) * sum(counts), dtype, dtype, flags)
    read, written = gates_of(inputs, width), gates_of([results], width)
    written += [saved[n] for n in range(step.saved)]
    operands = [*gates_of([product], width), *read, memory]
    plan = plan_for(device, program, _rows(operands), (), _rows([memory, *written]), False)
    assert plan is not None

    multiply = None if weight is None else _multiplier(results, weight)
    times = range(length)[:: -1 if step.reverse else 1]
    for t in times:
        arguments: list[Any] = []
        for gate in range(counts[0]):
            arguments += product.buffer, product.layout.offset + gate * width
        arguments += _at(read, t)
        arguments += memory.buffer, memory.layout.offset, new_memory.buffer, 0
        device.start(plan.kernel, plan.items, plan.cost, arguments + _at(written, t) + plan.sizes)
        memory = new_memory
        if multiply is not None and t != times[-1]:
            product = multiply(t)
    return results, memory, saved if step.saved else None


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


def _multiplier(results: DeviceArray, weight: DeviceArray) -> Callable[[int], DeviceArray]:
    """A function from t to `results[t] @ weight`, contiguous. A CPU packs the weight only once."""
    device, shape = results.device, (results.shape[1], weight.shape[1])
    if device.is_gpu:
        return lambda t: contiguous(matmul.matmul(results[t], weight))
    first = results[None, :1]
    spans, arguments = matmul_cpu.prepare(first, weight[None, None])
    tile = matmul_cpu.tile_for(first)

    def multiply(t: int) -> DeviceArray:
        arguments["a"] = first.view(*first.layout[:2], t * results.layout.strides[0])
        device.launch(matmul_cpu.cpu_matmul, tile, False, **arguments)
        return matmul.of_spans(spans, shape)

    return multiply
