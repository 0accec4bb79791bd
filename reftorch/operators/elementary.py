"""Exponentials, logarithms, trigonometry and rounding."""

import math

from reftorch.base import dtypes
from reftorch.base.dtypes import FLOATS, NUMERIC, Kind
from reftorch.base.promotion import COMPARISON, INT_TO_FLOAT
from reftorch.compute.formula import Array, Namespace
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import operator
from reftorch.dispatch.pointwise import EITHER, flat, pointwise, unchanged
from reftorch.operators.division import is_integer


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, out: grad * out)
def exp(xp: Namespace, input: Array) -> Array:
    """e to the power `input`."""
    return xp.exp(input)


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, out: grad * out * math.log(2))
def exp2(xp: Namespace, input: Array) -> Array:
    """2 to the power `input`."""
    return 2.0**input


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, out: grad * (out + 1))
def expm1(xp: Namespace, input: Array) -> Array:
    """`exp(input) - 1`, accurate near zero."""
    return xp.expm1(input)


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, input: grad / input)
def log(xp: Namespace, input: Array) -> Array:
    """The natural logarithm."""
    return xp.log(input)


@pointwise(
    promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, input: grad / (input * math.log(2))
)
def log2(xp: Namespace, input: Array) -> Array:
    """The logarithm to base 2."""
    return xp.log2(input)


@pointwise(
    promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, input: grad / (input * math.log(10))
)
def log10(xp: Namespace, input: Array) -> Array:
    """The logarithm to base 10."""
    return xp.log10(input)


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, input: grad / (input + 1))
def log1p(xp: Namespace, input: Array) -> Array:
    """`log(1 + input)`, accurate near zero."""
    return xp.log1p(input)


@pointwise(
    accepts=FLOATS,
    grad=(
        lambda xp, grad, input, other: grad / (1 + xp.exp(other - input)),
        lambda xp, grad, input, other: grad / (1 + xp.exp(input - other)),
    ),
)
def _logaddexp(xp: Namespace, input: Array, other: Array) -> Array:
    """`log(exp(input) + exp(other))`."""
    return xp.logaddexp(input, other)


@operator()
def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """`log(exp(input) + exp(other))`, without overflow."""
    if not input.dtype.is_complex and not other.dtype.is_complex:
        return _logaddexp(input, other)
    is_larger = input.real > other.real
    larger, smaller = input.where(is_larger, other), other.where(is_larger, input)
    return larger + (smaller - larger).exp().log1p()


@pointwise(
    accepts=FLOATS,
    in_place=False,
    grad=(
        lambda xp, grad, input, other: grad / (1 + 2.0 ** (other - input)),
        lambda xp, grad, input, other: grad / (1 + 2.0 ** (input - other)),
    ),
    tensors=2,
)
def logaddexp2(xp: Namespace, input: Array, other: Array) -> Array:
    """`log2(2 ** input + 2 ** other)`, without overflow."""
    gap = xp.where(input == other, 0.0, xp.abs(input - other))  # equal infinities would give NaN
    return xp.maximum(input, other) + xp.log1p(2.0**-gap) / math.log(2)


def _doubled(xp: Namespace, x: Array, times: Array) -> Array:
    """`x * 2 ** times`, in three steps, since the power alone may be out of range."""
    reach = 300 if x.dtype == xp.float32 else 2200  # from the smallest float past the largest
    times = xp.clip(xp.astype(times, x.dtype), -reach, reach)
    third = xp.trunc(times / 3)
    return x * 2.0**third * 2.0**third * 2.0 ** (times - 2 * third)


@pointwise(keep=["other"], grad=lambda xp, grad, other: _doubled(xp, grad, other))
def _ldexp(xp: Namespace, input: Array, other: Array) -> Array:
    """`input * 2 ** other`, for integer exponents."""
    return _doubled(xp, input, other)


@operator(in_place=True)
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """`input * 2 ** other`."""
    if input.dtype.is_floating_point and other.dtype.kind < Kind.FLOAT:
        return _ldexp(input, other)
    return input * 2.0**other


@pointwise(
    promote=INT_TO_FLOAT,
    grad=(
        lambda xp, grad, input, other: xp.where(
            (input == 0) & (other <= 0), 0.0, grad * xp.log(other)
        ),
        lambda xp, grad, input, other: grad * input / other,
    ),
    tensors=EITHER,
)
def xlogy(xp: Namespace, input: Array, other: Array) -> Array:
    """`input * log(other)`, taken as 0 where `input` is 0."""
    return xp.where((input == 0) & ~xp.isnan(other), 0.0, input * xp.log(other))


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, out: grad / (2 * out))
def sqrt(xp: Namespace, input: Array) -> Array:
    """The square root."""
    return xp.sqrt(input)


@pointwise(
    promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, out: -0.5 * grad * (out * out * out)
)
def rsqrt(xp: Namespace, input: Array) -> Array:
    """`1 / sqrt(input)`."""
    return 1 / xp.sqrt(input)


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, out: -grad * (out * out))
def reciprocal(xp: Namespace, input: Array) -> Array:
    """`1 / input`."""
    return 1 / input


@pointwise(
    accepts=FLOATS,
    grad=(
        lambda xp, grad, input, out: grad * (input / out),
        lambda xp, grad, other, out: grad * (other / out),
    ),
    tensors=2,
)
def hypot(xp: Namespace, input: Array, other: Array) -> Array:
    """`sqrt(input ** 2 + other ** 2)`, without overflow."""
    return xp.hypot(input, other)


@pointwise(promote=INT_TO_FLOAT, grad=lambda xp, grad: grad * (math.pi / 180))
def deg2rad(xp: Namespace, input: Array) -> Array:
    """An angle in degrees, as radians."""
    return input * (math.pi / 180)


@pointwise(promote=INT_TO_FLOAT, grad=lambda xp, grad: grad * (180 / math.pi))
def rad2deg(xp: Namespace, input: Array) -> Array:
    """An angle in radians, as degrees."""
    return input * (180 / math.pi)


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, input: grad * xp.cos(input))
def sin(xp: Namespace, input: Array) -> Array:
    """The sine of an angle in radians."""
    return xp.sin(input)


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, input: -grad * xp.sin(input))
def cos(xp: Namespace, input: Array) -> Array:
    """The cosine of an angle in radians."""
    return xp.cos(input)


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, out: grad * (1 + out * out))
def tan(xp: Namespace, input: Array) -> Array:
    """The tangent of an angle in radians."""
    return xp.tan(input)


@pointwise(
    "arcsin",
    promote=INT_TO_FLOAT,
    complex=True,
    grad=lambda xp, grad, input: grad / xp.sqrt(1 - input * input),
)
def asin(xp: Namespace, input: Array) -> Array:
    """The inverse of `sin`."""
    return xp.asin(input)


@pointwise(
    "arccos",
    promote=INT_TO_FLOAT,
    complex=True,
    grad=lambda xp, grad, input: -grad / xp.sqrt(1 - input * input),
)
def acos(xp: Namespace, input: Array) -> Array:
    """The inverse of `cos`."""
    return xp.acos(input)


@pointwise(
    "arctan",
    promote=INT_TO_FLOAT,
    complex=True,
    grad=lambda xp, grad, input: grad / (1 + input * input),
)
def atan(xp: Namespace, input: Array) -> Array:
    """The inverse of `tan`."""
    return xp.atan(input)


def _over_squared_radius(xp: Namespace, value: Array, y: Array, x: Array) -> Array:
    squared = y * y + x * x
    return xp.where(squared == 0, 0.0, value / squared)


@pointwise(
    "arctan2",
    promote=INT_TO_FLOAT,
    grad=(
        lambda xp, grad, input, other: grad * _over_squared_radius(xp, other, input, other),
        lambda xp, grad, input, other: grad * _over_squared_radius(xp, -input, input, other),
    ),
    tensors=2,
)
def atan2(xp: Namespace, input: Array, other: Array) -> Array:
    """The angle of the point whose x is `other` and whose y is `input`."""
    return xp.atan2(input, other)


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, input: grad * xp.cosh(input))
def sinh(xp: Namespace, input: Array) -> Array:
    """The hyperbolic sine."""
    return xp.sinh(input)


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, input: grad * xp.sinh(input))
def cosh(xp: Namespace, input: Array) -> Array:
    """The hyperbolic cosine."""
    return xp.cosh(input)


@pointwise(
    "arcsinh",
    promote=INT_TO_FLOAT,
    complex=True,
    grad=lambda xp, grad, input: grad / xp.sqrt(input * input + 1),
)
def asinh(xp: Namespace, input: Array) -> Array:
    """The inverse of `sinh`."""
    return xp.asinh(input)


@pointwise(promote=INT_TO_FLOAT, grad=lambda xp, grad, input: grad / xp.sqrt(input * input - 1))
def _acosh(xp: Namespace, input: Array) -> Array:
    """The inverse of `cosh`, for real numbers."""
    return xp.acosh(input)


@pointwise(
    accepts=dtypes.COMPLEX,
    # One root of the product would have the wrong sign in the left half of the plane.
    grad=lambda xp, grad, z: grad / (xp.sqrt(z + 1) * xp.sqrt(z - 1)),
)
def _complex_acosh(xp: Namespace, z: Array) -> Array:
    """The inverse of `cosh`, for complex numbers."""
    return xp.acosh(z)


@operator("arccosh", in_place=True)
def acosh(input: Tensor) -> Tensor:
    """The inverse of `cosh`."""
    return (_complex_acosh if input.dtype.is_complex else _acosh)(input)


@pointwise(
    "arctanh",
    promote=INT_TO_FLOAT,
    complex=True,
    grad=lambda xp, grad, input: grad / (1 - input * input),
)
def atanh(xp: Namespace, input: Array) -> Array:
    """The inverse of `tanh`."""
    return xp.atanh(input)


@pointwise(promote=COMPARISON, in_place=False)
def signbit(xp: Namespace, input: Array) -> Array:
    """Whether each element has a minus sign, as -0.0 does."""
    return input < 0 if is_integer(xp, input) else xp.signbit(input)


@pointwise(accepts=NUMERIC, grad=flat)
def floor(xp: Namespace, input: Array) -> Array:
    """Round down."""
    return input if is_integer(xp, input) else xp.floor(input)


@pointwise(accepts=NUMERIC, grad=flat)
def ceil(xp: Namespace, input: Array) -> Array:
    """Round up."""
    return input if is_integer(xp, input) else xp.ceil(input)


@pointwise("fix", accepts=NUMERIC, grad=flat)
def trunc(xp: Namespace, input: Array) -> Array:
    """Round toward zero."""
    return input if is_integer(xp, input) else xp.trunc(input)


@pointwise(accepts=FLOATS, grad=unchanged)
def frac(xp: Namespace, input: Array) -> Array:
    """The fractional part, `input - trunc(input)`."""
    return input - xp.trunc(input)


@pointwise(accepts=NUMERIC, grad=flat)
def _round(xp: Namespace, input: Array) -> Array:
    """Round to the nearest integer, and halves to the even one."""
    return input if is_integer(xp, input) else xp.round(input)


@pointwise(accepts=FLOATS, grad=flat)
def _round_to_decimals(xp: Namespace, input: Array, power: Array) -> Array:
    """`round(input * power) / power`."""
    return xp.round(input * power) / power


@pointwise(accepts=FLOATS, grad=flat)
def _round_to_multiple(xp: Namespace, input: Array, power: Array) -> Array:
    """`round(input / power) * power`."""
    return xp.round(input / power) * power


@operator(in_place=True, saves_input=False)
def round(input: Tensor, *, decimals: float = 0) -> Tensor:
    """Round to the nearest, and halves to the even neighbour."""
    if decimals == 0:
        return _round(input)
    power = 10 ** max(decimals, -decimals)
    scale = float(power) if input.dtype.is_floating_point else power
    return (_round_to_multiple if decimals < 0 else _round_to_decimals)(input, scale)
