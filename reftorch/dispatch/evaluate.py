"""Running a formula on tensors."""

import inspect
from collections.abc import Sequence
from typing import Any

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Formula
from reftorch.core import transfer, writes
from reftorch.core.grad_mode import mode
from reftorch.core.history import will_record
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.declare import FUNCTIONS, check_write
from reftorch.dispatch.operands import Operand


def evaluate(
    formula: Formula,
    *operands: Operand,
    dtype: DType | None = None,
    compute: DType | None = None,
    **flags: Any,
) -> Any:
    """The tensor, or tuple of tensors, that `formula` makes of its operands.

    The result has the first operand's dtype unless `dtype` says otherwise. Normally this is one
    fused call. If an operand needs a gradient, as in a backward pass with `create_graph=True`,
    the formula runs operator by operator instead, so that each step is recorded.
    """
    arrays: list[Any] = []
    first = None
    for operand in operands:
        if not isinstance(operand, Tensor):
            arrays.append(operand)
            continue
        if first is None:
            first = operand
        elif operand._backend is not first._backend:
            together = transfer.meet(formula.name, operands)
            return evaluate(formula, *together, dtype=dtype, compute=compute, **flags)
        arrays.append(operand._array)
    assert first is not None
    backend, dtype = first._backend, dtype or first.dtype
    compute = compute or dtype.computed_in
    if mode.recording and will_record(*operands) and dtype.is_inexact:
        steps = formula.function(TENSORS, *_loaded(formula, operands, compute, backend), **flags)
        if isinstance(steps, tuple):
            return tuple(transfer.cast(step, dtype) for step in steps)
        return transfer.cast(steps, dtype)
    outputs = backend.run(formula, arrays, compute, dtype, flags)
    if isinstance(outputs, tuple):
        return tuple(wrap(array, dtype, backend) for array in outputs)
    return wrap(outputs, dtype, backend)


def update(destinations: Sequence[Tensor], formula: Formula, *given: Operand, **flags: Any) -> None:
    """Write the outputs of a pointwise `formula` to `destinations`, which may be its operands.

    Nothing is recorded: this is for optimizers and running statistics, under `no_grad`.
    The destinations share one shape, dtype and device.
    """
    backend, dtype = destinations[0]._backend, destinations[0].dtype
    for destination in destinations:
        check_write(formula.name, destination, ())
    operands = [transfer.move(x, backend) if isinstance(x, Tensor) else x for x in given]
    offered = _arrays(destinations)
    arrays = backend.run(formula, _arrays(operands), dtype.computed_in, dtype, flags, offered)
    outputs = arrays if isinstance(arrays, tuple) else (arrays,)
    for destination, offer, output in zip(destinations, offered, outputs, strict=True):
        if output is offer:
            destination._counter.bump()
        else:
            writes.store(destination, output)


def _arrays(operands: Sequence[Operand]) -> list[Any]:
    return [operand._array if isinstance(operand, Tensor) else operand for operand in operands]


def _loaded(
    formula: Formula, operands: Sequence[Operand], compute: DType, backend: Backend
) -> list[Tensor]:
    loaded = []
    for position, operand in enumerate(operands):
        kept = position in formula.kept
        if isinstance(operand, Tensor):
            loaded.append(operand if kept else transfer.cast(operand, compute))
        else:
            dtype = dtypes.dtype_of_number(operand) if kept else compute
            loaded.append(FUNCTIONS["full"]((), operand, dtype=dtype, device=str(backend)))
    return loaded


class TensorNamespace:
    """An `xp` over tensors. Most of the standard's names and arguments are PyTorch's too."""

    RENAMED = {"max": "amax", "min": "amin", "equal": "eq"}  # noqa: RUF012

    def __getattr__(self, name: str) -> Any:
        if name in ("maximum", "minimum"):  # unlike PyTorch's, the standard's take numbers
            return inspect.unwrap(FUNCTIONS[name])
        return dtypes.BY_NAME.get(name) or FUNCTIONS[self.RENAMED.get(name, name)]

    def astype(self, x: Tensor, dtype: DType) -> Tensor:
        return transfer.cast(x, dtype)

    def isdtype(self, dtype: DType, kind: str) -> bool:
        return dtypes.is_of_kind(dtype, kind)


TENSORS = TensorNamespace()
