"""Writing a formula's results in place, unrecorded, for optimizers and running statistics."""

from collections.abc import Sequence
from typing import Any

from reftorch.compute.backend import Flags
from reftorch.compute.formula import Formula
from reftorch.core import transfer, writes
from reftorch.core.grad_mode import grad_mode
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.dispatch.operands import Operand


def update(destinations: Sequence[Tensor], formula: Formula, *given: Operand, **flags: Any) -> None:
    """Write the outputs of a pointwise `formula` to `destinations`, which may be its operands.

    The destinations share one shape, floating-point dtype and device.
    """
    is_recording = grad_mode.is_enabled
    for destination in destinations:
        if is_recording or destination._strides is not None:
            writes.check_write(formula.name, destination, ())
    _update(formula, given, flags, *destinations)


@primitive()
def _update(formula: Formula, given: Sequence[Any], flags: Flags, *tensors: Tensor) -> None:
    """The tensors get the outputs of a formula of what is `given`."""
    backend, dtype, arrays = tensors[0]._backend, tensors[0]._dtype, []
    for x in given:
        if type(x) is not float and isinstance(x, Tensor):
            x = x if x._backend is backend else transfer.move(x, backend)
            x = x._cached if x._memory is None else x._array
        arrays.append(x)
    offered = [x._cached if x._memory is None else x._array for x in tensors]
    results = backend.run(formula, arrays, dtype.computed_in, dtype, flags, offered)
    outputs = results if isinstance(results, tuple) else (results,)
    for destination, offer, output in zip(tensors, offered, outputs):
        if output is offer:  # only integers keep bounds, so there are none to drop
            (destination._writes or destination._counter).bump()
        else:
            writes.store(destination, output)


@primitive()
def increment(count: Tensor) -> float:
    """Add one to a 0-d cpu tensor, and return it. `add_` would cost as much as a small update."""
    array = count._array
    array[()] = value = array.item() + 1
    return float(value)
