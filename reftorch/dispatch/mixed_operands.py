"""A pointwise primitive on operands that differ: promotion, broadcasting and strides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from reftorch.base import dtypes, errors, shapes
from reftorch.base.dtypes import DType
from reftorch.base.layout import contiguous, contiguous_strides
from reftorch.base.memory_format import pointwise_strides
from reftorch.base.promotion import COMPARISON, compute_and_result
from reftorch.base.shapes import Shape
from reftorch.compute import selection
from reftorch.core.creation import rounded
from reftorch.core.tensor import Tensor, wrap
from reftorch.core.transfer import array_as
from reftorch.dispatch.operands import Operand, as_operand, check_no_wraparound, common_dtype

if TYPE_CHECKING:
    from reftorch.dispatch.pointwise import Pointwise

EITHER = -1  # for `tensors`: any operand may be a number, but not all of them


def run_on_mixed_operands(primitive: Pointwise, given: Sequence[Any]) -> Tensor:
    name, formula = primitive.__name__, primitive.formula
    operands = [as_operand(name, value) for value in given]
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    if not tensors and primitive.tensors == EITHER:
        raise errors.argument(name, "at least one operand must be a tensor")
    common = common_dtype([x for n, x in enumerate(operands) if n not in formula.kept])
    if common not in primitive.accepts:
        raise errors.dtype_not_implemented(name, common)
    for operand in () if primitive.wraps else operands:
        check_no_wraparound(name, operand, common)
    shape = shapes.broadcast_all(name, [tensor._shape for tensor in tensors])
    compute, result = compute_and_result(primitive.promote, common)
    if common in dtypes.HALVES:
        arrays = [_in_half(primitive, n, x, common) for n, x in enumerate(operands)]
    else:
        arrays = [x._array if isinstance(x, Tensor) else x for x in operands]
    backend = tensors[0]._backend if tensors else selection.host()
    array = backend.run(formula, arrays, compute, result)
    return wrap(array, result, backend, result_strides(shape, operands))


def _in_half(primitive: Pointwise, position: int, operand: Operand, half: DType) -> Any:
    """16-bit floats are computed in float32, but other operands become 16-bit floats first.

    Single numbers keep their precision, except where `x == 0.1` must hold for a stored 0.1.
    """
    compares = primitive.promote is COMPARISON
    if not isinstance(operand, Tensor):
        return float(rounded(np.array(float(operand)), half)) if compares else operand
    is_kept = position in primitive.formula.kept or not (operand._shape or compares)
    return array_as(operand, operand._dtype if is_kept else half)


def result_strides(shape: Shape, operands: Sequence[Operand]) -> Shape | None:
    for operand in operands:
        if isinstance(operand, Tensor) and operand._strides is not None:
            layouts = [x._layout if isinstance(x, Tensor) else contiguous(()) for x in operands]
            strides = pointwise_strides(shape, tuple(layouts))
            return None if strides == contiguous_strides(shape) else strides
    return None
