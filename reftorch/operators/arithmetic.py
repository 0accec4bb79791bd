"""Sums, products, quotients and powers."""

from reftorch.base import errors
from reftorch.base.dtypes import (
    FLOATS,
    INTEGERS,
    NUMERIC,
    Number,
    bool_,
    convert,
    dtype_of_number,
    int32,
)
from reftorch.base.promotion import INT_TO_FLOAT, promote_types
from reftorch.compute.formula import Array, Namespace
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import operator
from reftorch.dispatch.operands import (
    Operand,
    as_number,
    as_operand,
    check_inexact,
    check_same_dtype,
    common_dtype,
)
from reftorch.dispatch.pointwise import EITHER, flat, pointwise, unchanged


def is_integer(xp: Namespace, x: Array) -> bool:
    return bool(xp.isdtype(x.dtype, "integral"))


@pointwise(grad=(unchanged, unchanged))
def _add(xp: Namespace, input: Array, other: Array) -> Array:
    return input + other


@pointwise(grad=(unchanged, lambda xp, grad: -grad))
def _sub(xp: Namespace, input: Array, other: Array) -> Array:
    return input - other


@pointwise(node="Add", grad=(unchanged, lambda xp, grad, alpha: grad * alpha))
def _add_scaled(xp: Namespace, input: Array, other: Array, alpha: Array) -> Array:
    return input + alpha * other


@operator(in_place=True, saves_input=False)
def add(input: Operand, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`input + alpha * other`."""
    if type(alpha) is int and alpha == 1:
        return _add(input, other)
    return _add_scaled(input, other, _factor("add", alpha, input, other))


@operator("subtract", in_place=True, saves_input=False)
def sub(input: Operand, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`input - alpha * other`."""
    for operand in (input, other):
        if isinstance(operand, bool) or getattr(operand, "dtype", None) is bool_:
            raise errors.unsupported(
                "sub", "bools can't be subtracted; use ^, or ~ to invert a mask"
            )
    if type(alpha) is int and alpha == 1:
        return _sub(input, other)
    return _add_scaled(input, other, -_factor("sub", alpha, input, other))


def _factor(name: str, factor: object, *operands: Operand) -> Number:
    """A scale factor, as a number that leaves the result's dtype alone."""
    factor = as_number(name, factor)
    dtype = common_dtype([as_operand(name, operand) for operand in operands])
    if isinstance(factor, (float, complex)) and dtype_of_number(factor).kind > dtype.kind:
        raise errors.dtype(name, f"{dtype} operands can't be scaled by {factor}")
    return bool(factor) if dtype is bool_ else factor


@pointwise(
    "multiply",
    grad=(lambda xp, grad, other: grad * other, lambda xp, grad, input: grad * input),
    tensors=0,
)
def mul(xp: Namespace, input: Array, other: Array) -> Array:
    """`input * other`."""
    return input * other


@pointwise("negative", accepts=NUMERIC, grad=lambda xp, grad: -grad)
def neg(xp: Namespace, input: Array) -> Array:
    """`-input`."""
    return -input


@pointwise(
    promote=INT_TO_FLOAT,
    node="Div",
    grad=(
        lambda xp, grad, other: grad / other,
        lambda xp, grad, input, other: -grad * (input / other / other),
    ),
    tensors=0,
)
def true_divide(xp: Namespace, input: Array, other: Array) -> Array:
    """`input / other`, in floating point."""
    return input / other


@pointwise(accepts=NUMERIC, node="Div", grad=(flat, flat))
def _floor_divide(xp: Namespace, input: Array, other: Array) -> Array:
    return input // other


@pointwise(accepts=NUMERIC, node="Div", grad=(flat, flat))
def _trunc_divide(xp: Namespace, input: Array, other: Array) -> Array:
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
    return input % other


@pointwise(
    accepts=NUMERIC,
    grad=(unchanged, lambda xp, grad, input, other: -grad * xp.trunc(input / other)),
)
def _fmod(xp: Namespace, input: Array, other: Array) -> Array:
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
    """What is left after dividing toward zero, which has the sign of `input`."""
    _check_divisor("fmod", input, other)
    return _fmod(input, other)


def _check_divisor(name: str, input: Operand, other: Operand) -> None:
    """Integers have no infinity to stand for a division by zero."""
    input, other = as_operand(name, input), as_operand(name, other)
    if common_dtype([input, other]).is_inexact:
        return
    if isinstance(input, Tensor) and input.numel() == 0:
        return
    if not (other.all() if isinstance(other, Tensor) else other):
        raise errors.runtime(name, "ZeroDivisionError: an integer was divided by zero")


@pointwise(accepts=INTEGERS)
def _gcd(xp: Namespace, a: Array, b: Array) -> Array:
    """One step of Euclid's algorithm: what is left of `a`, which has the same divisors with b."""
    return xp.where(b == 0, a, a % xp.where(b == 0, 1, b))


@operator(in_place=True)
def gcd(input: Tensor, other: Tensor) -> Tensor:
    """The greatest common divisor."""
    a = _gcd(input, other)
    b = _gcd(other, a)
    while a.logical_and(b).any():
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


def base_rule(xp: Namespace, grad: Array, input: Array, exponent: Array) -> Array:
    # x ** 0 is constant, even at x = 0, where the general formula gives 0 * inf.
    return xp.where(exponent == 0, 0.0, grad * (exponent * input ** (exponent - 1)))


def _exponent_rule(xp: Namespace, grad: Array, input: Array, exponent: Array, out: Array) -> Array:
    # 0 ** y is constant for y >= 0, where the general formula gives 0 * -inf.
    return grad * xp.where((input == 0) & (exponent >= 0), 0.0, out * xp.log(input))


@pointwise(accepts=NUMERIC, grad=(base_rule, _exponent_rule), tensors=EITHER)
def _pow(xp: Namespace, input: Array, exponent: Array) -> Array:
    if not is_integer(xp, input):
        return input**exponent
    # A negative power is a fraction, which truncates to 0 unless the base is 1 or -1.
    power = input ** xp.where(exponent < 0, exponent & 1, exponent)
    return xp.where((exponent < 0) & (xp.abs(input) != 1), 0, power)


@pointwise(node="Pow", grad=lambda xp, grad, input: grad * (2 * input))
def _square(xp: Namespace, input: Array) -> Array:
    return input * input


@pointwise(node="Pow", grad=lambda xp, grad, input: grad * (3 * input * input))
def _cube(xp: Namespace, input: Array) -> Array:
    return input * input * input


@pointwise(node="Pow", grad=lambda xp, grad, input: grad * (0.5 / xp.sqrt(input)))
def _root(xp: Namespace, input: Array) -> Array:
    return xp.sqrt(input)


_QUICK_POWERS = {2: _square, 3: _cube, 0.5: _root}


@operator(in_place=True)
def pow(input: Operand, exponent: Operand) -> Tensor:
    """`input ** exponent`."""
    input, exponent = as_operand("pow", input), as_operand("pow", exponent)
    if isinstance(input, Tensor) and isinstance(exponent, (int, float)):
        if input.dtype.is_inexact and exponent in _QUICK_POWERS:
            return _QUICK_POWERS[exponent](input)
        if input.dtype is bool_ and isinstance(exponent, bool):
            return input | (not exponent)
        if exponent < 0 and not common_dtype([input, exponent]).is_inexact:
            raise errors.runtime("pow", "integers can't be raised to a negative integer power")
    return _pow(input, exponent)


@operator(in_place=True)
def square(input: Tensor) -> Tensor:
    """`input ** 2`."""
    return pow(input, 2)


@pointwise(
    accepts=NUMERIC,
    grad=(
        unchanged,
        lambda xp, grad, b, value: grad * (b * value),
        lambda xp, grad, a, value: grad * (a * value),
    ),
)
def _addcmul(xp: Namespace, input: Array, a: Array, b: Array, value: Array) -> Array:
    return input + value * a * b


@operator(in_place=True, saves_input=False)
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return _addcmul(input, tensor1, tensor2, _weight("addcmul", value, input, tensor1, tensor2))


@pointwise(
    accepts=FLOATS,
    grad=(
        unchanged,
        lambda xp, grad, b, value: grad * (value / b),
        lambda xp, grad, a, b, value: -grad * (value * a / (b * b)),
    ),
)
def _addcdiv(xp: Namespace, input: Array, a: Array, b: Array, value: Array) -> Array:
    return input + value * a / b


@operator(in_place=True, saves_input=False)
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    if not common_dtype([tensor1, tensor2]).is_inexact:
        raise errors.dtype("addcdiv", "integers can't be divided here; use div, then add")
    return _addcdiv(input, tensor1, tensor2, as_number("addcdiv", value))


def _weight(name: str, value: object, *tensors: Tensor) -> Number:
    number = as_number(name, value)
    weight: Number = convert(number, common_dtype(tensors))
    return weight


@pointwise(
    accepts=FLOATS,
    grad=(
        lambda xp, grad, weight: grad * (1 - weight),
        lambda xp, grad, weight: grad * weight,
        lambda xp, grad, input, end: grad * (end - input),
    ),
)
def _lerp(xp: Namespace, input: Array, end: Array, weight: Array) -> Array:
    # Stepping from the nearer end makes both ends exact.
    step = end - input
    return xp.where(xp.abs(weight) < 0.5, input + weight * step, end - step * (1 - weight))


@operator(in_place=True)
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """The point that lies `weight` of the way from `input` to `end`."""
    check_same_dtype(
        "lerp", input, end, weight if isinstance(weight, Tensor) and weight.ndim else None
    )
    check_inexact("lerp", input)
    return _lerp(input, end, weight)
