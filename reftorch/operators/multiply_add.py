"""A product and a sum in one step: `addcmul`, `addcdiv` and `lerp`."""

from reftorch.base import errors
from reftorch.base.dtypes import (
    FLOATS,
    NUMERIC,
    Number,
)
from reftorch.compute.formula import Array, Namespace
from reftorch.core.tensor import Tensor
from reftorch.dispatch.arguments import factors_first
from reftorch.dispatch.declare import operator
from reftorch.dispatch.operands import (
    Operand,
    as_number,
    check_inexact,
    check_same_dtype,
    common_dtype,
    number_in,
)
from reftorch.dispatch.pointwise import pointwise, unchanged


@pointwise(
    accepts=NUMERIC,
    complex=True,
    grad=(
        unchanged,
        lambda xp, grad, b, value: grad * (b * value),
        lambda xp, grad, a, value: grad * (a * value),
    ),
)
def _addcmul(xp: Namespace, input: Array, a: Array, b: Array, value: Array) -> Array:
    """`input + value * a * b`."""
    return input + value * a * b


@operator(in_place=True, saves_input=False, overload=factors_first(3, "value"))
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    weight = number_in("addcmul", value, common_dtype([input, tensor1, tensor2]))
    return _addcmul(input, tensor1, tensor2, weight)


@pointwise(
    accepts=FLOATS,
    complex=True,
    grad=(
        unchanged,
        lambda xp, grad, b, value: grad * (value / b),
        lambda xp, grad, a, b, value: -grad * (value * a / (b * b)),
    ),
)
def _addcdiv(xp: Namespace, input: Array, a: Array, b: Array, value: Array) -> Array:
    """`input + value * a / b`."""
    return input + value * a / b


@operator(in_place=True, saves_input=False, overload=factors_first(3, "value"))
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    if not common_dtype([tensor1, tensor2]).is_inexact:
        raise errors.dtype("addcdiv", "integers can't be divided here; use div, then add")
    return _addcdiv(input, tensor1, tensor2, as_number("addcdiv", value))


@pointwise(
    accepts=FLOATS,
    complex=True,
    grad=(
        lambda xp, grad, weight: grad * (1 - weight),
        lambda xp, grad, weight: grad * weight,
        lambda xp, grad, input, end: grad * (end - input),
    ),
)
def _lerp(xp: Namespace, input: Array, end: Array, weight: Array) -> Array:
    """`input + weight * (end - input)`."""
    # Stepping from the nearer end makes both ends exact.
    is_nearer = xp.abs(weight) < 0.5
    return xp.where(is_nearer, input, end) + xp.where(is_nearer, weight, weight - 1) * (end - input)


@operator(in_place=True)
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """Linear interpolation, `input + weight * (end - input)`."""
    check_same_dtype(
        "lerp", input, end, weight if isinstance(weight, Tensor) and weight.ndim else None
    )
    check_inexact("lerp", input)
    return _lerp(input, end, weight)
