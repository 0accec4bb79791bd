"""Comparing elements, and choosing between them."""

import math
import numbers

import numpy as np

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import NUMERIC, DType, Kind, Number
from reftorch.base.promotion import BITWISE, COMPARISON, promote_types
from reftorch.base.shapes import Shape
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core.parts import join_parts, split_parts
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import cast
from reftorch.dispatch.declare import function, method, operator
from reftorch.dispatch.operands import Operand, as_number, check_same_dtype
from reftorch.dispatch.pointwise import pointwise


@pointwise(promote=COMPARISON, complex=True)
def eq(xp: Namespace, input: Array, other: Array) -> Array:
    """`input == other`."""
    return input == other


@pointwise("not_equal", promote=COMPARISON, complex=True)
def ne(xp: Namespace, input: Array, other: Array) -> Array:
    """`input != other`."""
    return input != other


@pointwise("less", promote=COMPARISON)
def lt(xp: Namespace, input: Array, other: Array) -> Array:
    """`input < other`."""
    return input < other


@pointwise("less_equal", promote=COMPARISON)
def le(xp: Namespace, input: Array, other: Array) -> Array:
    """`input <= other`."""
    return input <= other


@pointwise("greater", promote=COMPARISON)
def gt(xp: Namespace, input: Array, other: Array) -> Array:
    """`input > other`."""
    return input > other


@pointwise("greater_equal", promote=COMPARISON)
def ge(xp: Namespace, input: Array, other: Array) -> Array:
    """`input >= other`."""
    return input >= other


@pointwise(promote=COMPARISON, complex=True, in_place=False)
def isnan(xp: Namespace, input: Array) -> Array:
    """Whether each element is NaN."""
    return xp.isnan(input)


@pointwise(promote=COMPARISON, complex=True, in_place=False)
def isinf(xp: Namespace, input: Array) -> Array:
    """Whether each element is infinite."""
    return xp.isinf(input)


@pointwise(promote=COMPARISON, complex=True, in_place=False)
def isfinite(xp: Namespace, input: Array) -> Array:
    """Whether each element is neither infinite nor NaN."""
    return xp.isfinite(input)


@pointwise(promote=COMPARISON, in_place=False)
def isposinf(xp: Namespace, input: Array) -> Array:
    """Whether each element is inf."""
    return xp.isinf(input) & (input > 0)


@pointwise(promote=COMPARISON, in_place=False)
def isneginf(xp: Namespace, input: Array) -> Array:
    """Whether each element is -inf."""
    return xp.isinf(input) & (input < 0)


@operator()
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether each element of `input` is within `atol + rtol * abs(other)` of `other`."""
    check_same_dtype("isclose", input, other)
    if rtol < 0 or atol < 0:
        raise errors.runtime("isclose", f"tolerances can't be negative: {rtol=}, {atol=}")
    a, b = input.detach(), other.detach()
    close = eq(a, b) | (isnan(a) & isnan(b)) if equal_nan else eq(a, b)
    if rtol == atol == 0:  # without the cast below, which would round large integers
        return close
    if not a.dtype.is_inexact:
        a, b = cast(a, dtypes.get_default_dtype()), cast(b, dtypes.get_default_dtype())
    error = (a - b).abs()
    return close | (isfinite(error) & (error <= atol + (rtol * b).abs()))


@operator()
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@formula
def _all_equal(xp: Namespace, a: Array, b: Array, *, axis: Shape) -> Array:
    return xp.all(a == b, axis=axis, keepdims=True)


@primitive("equal")
def _equal(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors of one shape and dtype have the same values."""
    backend, flags = a._backend, {"axis": tuple(range(len(a._shape)))}
    same = backend.run(_all_equal, [a._array, b._array], a._dtype.computed_in, dtypes.bool_, flags)
    return bool(backend.xp.reshape(same, ()))


@operator()
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and the same values."""
    if input._shape != other._shape:
        return False
    is_plain = input._dtype is other._dtype and not input._dtype.is_shell
    return _equal(input, other) if is_plain else bool(eq(input, other).all())


@method("__contains__")
def _contains(self: Tensor, element: Operand) -> bool:
    """Whether any element equals `element`, after broadcasting."""
    if not isinstance(element, (Tensor, numbers.Number, np.bool_)):
        raise errors.runtime("in", f"expected a Tensor or a number, not {type(element).__name__}")
    return bool(eq(self, element).any())


def _share(xp: Namespace, grad: Array, ties: Array, loses: Array) -> Array:
    """One operand's part of the gradient: none where it loses, half where it ties."""
    return xp.where(loses, 0.0, xp.where(ties, grad / 2, grad))


@pointwise(
    in_place=False,
    grad=(
        lambda xp, grad, input, other: _share(xp, grad, input == other, input < other),
        lambda xp, grad, input, other: _share(xp, grad, input == other, input > other),
    ),
    tensors=2,
)
def maximum(xp: Namespace, input: Array, other: Array) -> Array:
    """The larger of each pair, or NaN if either is."""
    return xp.maximum(input, other)


@pointwise(
    in_place=False,
    grad=(
        lambda xp, grad, input, other: _share(xp, grad, input == other, input > other),
        lambda xp, grad, input, other: _share(xp, grad, input == other, input < other),
    ),
    tensors=2,
)
def minimum(xp: Namespace, input: Array, other: Array) -> Array:
    """The smaller of each pair, or NaN if either is."""
    return xp.minimum(input, other)


@pointwise(
    in_place=False,
    grad=(
        lambda xp, grad, input, other: xp.where((input >= other) | xp.isnan(other), grad, 0.0),
        lambda xp, grad, input, other: xp.where((input >= other) | xp.isnan(other), 0.0, grad),
    ),
    tensors=2,
)
def fmax(xp: Namespace, input: Array, other: Array) -> Array:
    """The larger of each pair, ignoring a NaN."""
    return xp.where((input >= other) | xp.isnan(other), input, other)


@pointwise(
    in_place=False,
    grad=(
        lambda xp, grad, input, other: xp.where((input <= other) | xp.isnan(other), grad, 0.0),
        lambda xp, grad, input, other: xp.where((input <= other) | xp.isnan(other), 0.0, grad),
    ),
    tensors=2,
)
def fmin(xp: Namespace, input: Array, other: Array) -> Array:
    """The smaller of each pair, ignoring a NaN."""
    return xp.where((input <= other) | xp.isnan(other), input, other)


@pointwise(
    grad=(
        lambda xp, grad, input, min: xp.where(input >= min, grad, 0.0),
        lambda xp, grad, input, min: xp.where(input < min, grad, 0.0),
    ),
    wraps=False,
)
def clamp_min(xp: Namespace, input: Array, min: Array) -> Array:
    """`max(input, min)`."""
    return xp.maximum(input, min)


@pointwise(
    grad=(
        lambda xp, grad, input, max: xp.where(input <= max, grad, 0.0),
        lambda xp, grad, input, max: xp.where(input > max, grad, 0.0),
    ),
    wraps=False,
)
def clamp_max(xp: Namespace, input: Array, max: Array) -> Array:
    """`min(input, max)`."""
    return xp.minimum(input, max)


@pointwise(
    accepts=NUMERIC,
    grad=(
        lambda xp, grad, x, low, high: xp.where((x >= low) & (x <= high), grad, 0.0),
        lambda xp, grad, x, low, high: xp.where((x < low) & (low < high), grad, 0.0),
        lambda xp, grad, x, low, high: xp.where((x > high) | (high < low), grad, 0.0),
    ),
    wraps=False,
)
def _clamp(xp: Namespace, x: Array, low: Array, high: Array) -> Array:
    """`min(max(x, low), high)`."""
    return xp.minimum(xp.maximum(x, low), high)


@operator("clip", in_place=True)
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`input`, moved into the range from `min` to `max`."""
    if min is None and max is None:
        raise errors.runtime("clamp", "at least one of min and max must be given")
    if max is None:
        return clamp_min(input, min)
    return clamp_max(input, max) if min is None else _clamp(input, min, max)


@pointwise(
    promote=BITWISE,
    complex=True,
    keep=["condition"],
    grad=(
        None,
        lambda xp, grad, condition: xp.where(condition, grad, 0.0),
        lambda xp, grad, condition: xp.where(condition, 0.0, grad),
    ),
    wraps=False,
)
def _where(xp: Namespace, condition: Array, input: Array, other: Array) -> Array:
    """`input` where `condition` holds, else `other`."""
    return xp.where(condition, input, other)


@function()
def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Tensor:
    """`input` where `condition` holds, and `other` elsewhere. Alone, the places where it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)  # type: ignore[no-any-return]
    return _where(_mask("where", condition), input, other)


@method("where")
def _where_method(self: Tensor, condition: Tensor, other: Operand) -> Tensor:
    """This tensor where `condition` holds, and `other` elsewhere."""
    return where(condition, self, other)


@operator(in_place=True, saves_input=False)
def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`input`, with `value` where `mask` holds."""
    if isinstance(value, Tensor):
        value = cast_fill_value("masked_fill", value, input.dtype)
    else:
        value = as_number("masked_fill", value)
        dtypes.check_fits("masked_fill", value, input.dtype)
        value = dtypes.convert(value, input.dtype)
    out = _masked_fill(input, _mask("masked_fill", mask), value)
    return out if out._strides is None else out.contiguous()


@pointwise(
    promote=BITWISE,
    complex=True,
    keep=["mask"],
    grad=(
        lambda xp, grad, mask: xp.where(mask, 0.0, grad),
        None,
        lambda xp, grad, mask: xp.where(mask, grad, 0.0),
    ),
)
def _masked_fill(xp: Namespace, input: Array, mask: Array, value: Array) -> Array:
    """`value` where `mask` holds, else `input`."""
    return xp.where(mask, value, input)


def cast_fill_value(name: str, value: Tensor, dtype: DType) -> Tensor:
    """A 0-d tensor in `dtype`. It is refused if it would wrap around, or lose an imaginary part."""
    if value.ndim:
        raise errors.shape(name, f"value must be 0-d, not of shape {value._shape}")
    narrows = dtype.kind is Kind.INTEGER and promote_types(value.dtype, dtype) is not dtype
    if (narrows or value.dtype.is_complex) and value._backend.has_values:
        dtypes.check_fits(name, value.item(), dtype)
    return cast(value, dtype)


def _mask(name: str, mask: Tensor) -> Tensor:
    if mask.dtype is not dtypes.bool_:
        raise errors.dtype(name, f"the mask must be a bool tensor, not {mask.dtype}")
    return mask


@pointwise(grad=lambda xp, grad, input: grad * xp.astype(xp.isfinite(input), grad.dtype))
def _nan_to_num(xp: Namespace, input: Array, nan: Array, high: Array, low: Array) -> Array:
    """`input`, with `nan`, `high` and `low` in place of NaN, inf and -inf."""
    bounded = xp.where(input == math.inf, high, xp.where(input == -math.inf, low, input))
    return xp.where(xp.isnan(input), nan, bounded)


@operator(in_place=True)
def nan_to_num(
    input: Tensor,
    nan: Number | None = 0.0,
    posinf: Number | None = None,
    neginf: Number | None = None,
) -> Tensor:
    """`input`, with numbers for NaN and the infinities: by default 0 and the dtype's extremes."""
    if input.dtype.is_complex:
        return join_parts(nan_to_num(split_parts(input), nan, posinf, neginf))
    if not input.dtype.is_floating_point:
        return input.clone()
    limits = dtypes.finfo(input.dtype)
    high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    return _nan_to_num(input, nan or 0.0, high, low)
