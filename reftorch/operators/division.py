"""Quotients, remainders and common divisors."""

from reftorch.base import errors
from reftorch.base.dtypes import (
    INTEGERS,
    NUMERIC,
    convert,
    int32,
)
from reftorch.base.promotion import INT_TO_FLOAT, promote_types
from reftorch.compute.formula import Array, Namespace
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import operator
from reftorch.dispatch.operands import (
    Operand,
    as_operand,
    common_dtype,
)
from reftorch.dispatch.pointwise import EITHER, flat, pointwise, unchanged
from reftorch.operators.checks import NONZERO, require
from reftorch.operators.masks import any_true


def is_integer(xp: Namespace, x: Array) -> bool:
    return bool(xp.isdtype(x.dtype, "integral"))


@pointwise(
    promote=INT_TO_FLOAT,
    name="div",
    complex=True,
    grad=(
        lambda xp, grad, other: grad / other,
        lambda xp, grad, input, other: -grad * (input / other / other),
    ),
    tensors=0,
)
def true_divide(xp: Namespace, input: Array, other: Array) -> Array:
    """`input / other`, in floating point."""
    return input / other


@pointwise(accepts=NUMERIC, grad=(flat, flat))
def _floor_divide(xp: Namespace, input: Array, other: Array) -> Array:
    """`floor(input / other)`."""
    return input // other


@pointwise(accepts=NUMERIC, grad=(flat, flat))
def _trunc_divide(xp: Namespace, input: Array, other: Array) -> Array:
    """`trunc(input / other)`."""
    if not is_integer(xp, input):
        return xp.trunc(input / other)
    return xp.where(_rounds_away(input, other), input // other + 1, input // other)


def _rounds_away(input: Array, other: Array) -> Array:
    """Whether rounding an integer quotient down takes it away from zero."""
    return (input % other != 0) & ((input < 0) != (other < 0))


@operator("divide", in_place=True)
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """`input / other`, rounded down ("floor"), toward zero ("trunc") or not at all."""
    if rounding_mode is None:
        return true_divide(input, other)
    if rounding_mode not in ("floor", "trunc"):
        problem = f"rounding_mode must be None, 'floor' or 'trunc', not {rounding_mode!r}"
        raise errors.runtime("div", problem)
    _check_divisor("div", input, other)
    return (_floor_divide if rounding_mode == "floor" else _trunc_divide)(input, other)


@operator(in_place=True)
def floor_divide(input: Operand, other: Operand) -> Tensor:
    """`input // other`."""
    return div(input, other, rounding_mode="floor")


@pointwise(
    accepts=NUMERIC,
    grad=(unchanged, lambda xp, grad, input, other: -grad * (input // other)),
    tensors=EITHER,
)
def _remainder(xp: Namespace, input: Array, other: Array) -> Array:
    """`input - floor(input / other) * other`."""
    return input % other


@pointwise(
    accepts=NUMERIC,
    grad=(unchanged, lambda xp, grad, input, other: -grad * xp.trunc(input / other)),
)
def _fmod(xp: Namespace, input: Array, other: Array) -> Array:
    """`input - trunc(input / other) * other`."""
    if is_integer(xp, input):
        return xp.where(_rounds_away(input, other), input % other - other, input % other)
    return xp.copysign(xp.abs(input) % xp.abs(other), input)


@operator(in_place=True)
def remainder(input: Operand, other: Operand) -> Tensor:
    """`input % other`, which has the sign of `other`."""
    _check_divisor("remainder", input, other)
    return _remainder(input, other)


@operator(in_place=True)
def fmod(input: Tensor, other: Operand) -> Tensor:
    """`input - trunc(input / other) * other`, which has the sign of `input`."""
    _check_divisor("fmod", input, other)
    return _fmod(input, other)


def _check_divisor(name: str, input: Operand, other: Operand) -> None:
    """Integers have no infinity to stand for a division by zero."""
    input, other = as_operand(name, input), as_operand(name, other)
    dtype = common_dtype([input, other])
    if dtype.is_inexact:
        return
    if isinstance(input, Tensor) and input.numel() == 0:
        return
    problem = "ZeroDivisionError: an integer was divided by zero"
    if isinstance(other, Tensor):
        require(other, NONZERO, name, problem)
    elif not convert(other, dtype):
        raise errors.runtime(name, problem)


@pointwise(accepts=INTEGERS)
def _gcd(xp: Namespace, a: Array, b: Array) -> Array:
    """One step of Euclid's algorithm: `a % b`, or `a` where b is 0."""
    return xp.where(b == 0, a, a % xp.where(b == 0, 1, b))


@operator(in_place=True)
def gcd(input: Tensor, other: Tensor) -> Tensor:
    """The greatest common divisor."""
    a = _gcd(input, other)
    b = _gcd(other, a)
    while any_true(a.logical_and(b)):
        a = _gcd(a, b)
        b = _gcd(b, a)
    return (a + b).abs()


@operator(in_place=True)
def lcm(input: Tensor, other: Tensor) -> Tensor:
    """The least common multiple."""
    divisor = gcd(input, other)
    wide = promote_types(divisor.dtype, int32)  # as in C, which decides how it overflows
    cofactor = input.to(divisor.dtype).to(wide) // divisor.masked_fill(divisor == 0, 1).to(wide)
    return (cofactor * other.to(wide)).abs().to(divisor.dtype)
