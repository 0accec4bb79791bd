"""Unrecorded work on many tensors at once, for optimizers, clipping and running statistics."""

from collections.abc import Iterable, Sequence
from typing import Any

from reftorch.compute.backend import Flags
from reftorch.compute.formula import Array, Formula, Namespace
from reftorch.core import transfer, writes
from reftorch.core.grad_mode import grad_mode
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.operands import Operand

# The destinations, a pointwise formula with an output for each, its operands and its flags.
# The destinations share one shape, floating-point dtype and device, and may be among the operands.
Update = tuple[Sequence[Tensor], Formula, Sequence[Operand], Flags]


def update(destinations: Sequence[Tensor], formula: Formula, *given: Operand, **flags: Any) -> None:
    """Write the outputs of a pointwise `formula` to `destinations`."""
    update_all([(destinations, formula, given, flags)])


def update_all(updates: Iterable[Update]) -> None:
    """Make the updates in order. Neighbours that are alike go to the backend together."""
    tensors: list[Tensor] = []
    operands: list[Sequence[Operand]] = []
    kind: Any = None
    storages: set[object] = set()
    is_recording = grad_mode.is_enabled
    for destinations, formula, given, flags in updates:
        for destination in destinations:
            if is_recording or destination._strides is not None:
                writes.check_write(formula.name, destination, ())
        first = destinations[0]
        own_kind, storage = (formula, flags, first._dtype, first._backend), first._storage
        if operands and (
            own_kind != kind or storage in storages
        ):  # one may need the other's result
            _update(kind[0], kind[1], operands, *tensors)
            tensors, operands, storages = [], [], set()
        kind = own_kind
        tensors += destinations
        operands.append(given)
        storages.add(storage)
    if operands:
        _update(kind[0], kind[1], operands, *tensors)


@primitive()
def _update(formula: Formula, flags: Flags, operands: Sequence[Any], *tensors: Tensor) -> None:
    """The tensors get the outputs of a formula, which runs once for each list of operands."""
    backend, dtype = tensors[0]._backend, tensors[0]._dtype
    calls = [list(given) for given in operands]
    for call in calls:
        for position, x in enumerate(call):
            if type(x) is not float and isinstance(x, Tensor):
                call[position] = (x if x._backend is backend else transfer.move(x, backend))._array
    offered, width = [x._array for x in tensors], len(tensors) // len(calls)
    outs = [offered[start : start + width] for start in range(0, len(offered), width)]
    outputs: list[Any] = []
    for results in backend.run_each(formula, calls, dtype.computed_in, dtype, flags, outs):
        outputs += results if isinstance(results, tuple) else (results,)
    for destination, offer, output in zip(tensors, offered, outputs):
        if output is offer:  # only integers keep bounds, so there are none to drop
            (destination._writes or destination._counter).bump()
        else:
            writes.store(destination, output)


@Formula
def _root(xp: Namespace, x: Array) -> Array:
    return xp.sqrt(x)


@primitive()
def joint_norm(*tensors: Tensor) -> Tensor:
    """The length of the vector that holds all their elements. They have one real float dtype."""
    backend, dtype = tensors[0]._backend, tensors[0]._dtype
    squares = backend.sum_of_squares([x._array for x in tensors], dtype.computed_in)
    return wrap(backend.run(_root, [squares], dtype.computed_in, dtype), dtype, backend)


@primitive()
def increment(count: Tensor) -> float:
    """Add one to a 0-d cpu tensor, and return it. `add_` would cost as much as a small update."""
    array = count._array
    array[()] = value = array.item() + 1
    return float(value)
