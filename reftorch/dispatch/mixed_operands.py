"""A pointwise primitive on operands that differ: promotion, broadcasting and strides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from reftorch.base import dtypes, errors, promotion, shapes
from reftorch.base.dtypes import DType
from reftorch.base.layout import Layout, contiguous_strides
from reftorch.base.memory_format import pointwise_strides
from reftorch.base.promotion import COMPARISON, compute_and_result, rank_of
from reftorch.base.shapes import Shape
from reftorch.compute import selection
from reftorch.core.creation import rounded
from reftorch.core.tensor import Tensor, wrap
from reftorch.core.transfer import array_as
from reftorch.dispatch.operands import Operand, check_no_wraparound, plain_number

if TYPE_CHECKING:
    from reftorch.dispatch.pointwise import Pointwise

EITHER = -1  # for `tensors`: any operand may be a number, but not all of them
Form = tuple[DType, Shape | None, Shape | None]  # with its strides; a number has no shape


def run_on_mixed_operands(primitive: Pointwise, given: Sequence[Any]) -> Tensor:
    name, backend = primitive.__name__, None
    operands: list[Any] = []
    forms: list[Form] = []
    for x in given:
        if isinstance(x, Tensor):
            backend = x._backend
            forms.append((x._dtype, x._shape, x._strides))
        else:
            x = plain_number(name, x, "a Tensor or a number")
            forms.append((dtypes.dtype_of_number(x), None, None))
        operands.append(x)
    common, compute, result, strides = _plan(primitive, dtypes.get_default_dtype(), *forms)
    for operand in () if primitive.wraps else operands:
        check_no_wraparound(name, operand, common)
    if common in dtypes.HALVES:
        arrays = [_in_half(primitive, n, x, common) for n, x in enumerate(operands)]
    else:
        arrays = [x._array if isinstance(x, Tensor) else x for x in operands]
    backend = backend or selection.host()
    return wrap(backend.run(primitive.formula, arrays, compute, result), result, backend, strides)


@shapes.remembered
def _plan(
    primitive: Pointwise, default: DType, *forms: Form
) -> tuple[DType, DType, DType, Shape | None]:
    """The operands' common dtype, the one to compute in, and the result's dtype and strides.

    They depend on the `default` dtype too.
    """
    name, kept = primitive.__name__, primitive.formula.kept
    sizes = [shape for _, shape, _ in forms if shape is not None]
    if not sizes and primitive.tensors == EITHER:
        raise errors.argument(name, "at least one operand must be a tensor")
    promoted = [
        (dtype, rank_of(shape)) for n, (dtype, shape, _) in enumerate(forms) if n not in kept
    ]
    common = promotion.common_dtype(promoted)
    if common not in primitive.accepts:
        raise errors.dtype_not_implemented(name, common)
    strides = _strides(shapes.broadcast_all(name, sizes), [form[1:] for form in forms])
    return common, *compute_and_result(primitive.promote, common), strides


def _in_half(primitive: Pointwise, position: int, operand: Operand, half: DType) -> Any:
    """16-bit floats are computed in float32, but other operands become 16-bit floats first.

    Single numbers keep their precision, except where `x == 0.1` must hold for a stored 0.1.
    """
    compares = primitive.promote is COMPARISON
    if not isinstance(operand, Tensor):
        return float(rounded(np.array(float(operand)), half)) if compares else operand
    is_kept = position in primitive.formula.kept or not (operand._shape or compares)
    return array_as(operand, operand._dtype if is_kept else half)


def _strides(shape: Shape, operands: Sequence[tuple[Shape | None, Shape | None]]) -> Shape | None:
    if not any(strides for _, strides in operands):
        return None
    layouts = [
        Layout(size or (), strides or contiguous_strides(size or ())) for size, strides in operands
    ]
    return pointwise_strides(shape, tuple(layouts))
