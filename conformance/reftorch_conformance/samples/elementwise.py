"""Operators that work element by element, and conversions between dtypes."""

from typing import Any

import numpy as np

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch_conformance.case import Call, Data, call
from reftorch_conformance.draws import Draw
from reftorch_conformance.operators import Sample
from reftorch_conformance.samples import table
from reftorch_conformance.tolerances import (
    CHOICE,
    COMPOUND,
    ELEMENTARY,
    EXACT,
    POINTWISE,
    QUOTIENT,
    SMOOTH,
    STEPPED,
    Tolerance,
)


def declare(names: str, tolerance: Tolerance, *samples: Sample, **options: Any) -> None:
    table.declare(names, tolerance, *samples, elementwise=True, **options)


def unary(*args: Any, **kwargs: Any) -> Sample:
    return lambda d: call(d.operand(), *args, **kwargs)


def binary(d: Draw) -> Call:
    return call(x := d.operand(), d.operand_or_number(x))


def ternary(d: Draw) -> Call:
    return call(x := d.operand(), d.operand(x), d.operand(x))


def scaled(d: Draw) -> Call:
    return call(x := d.operand(), d.operand(x), alpha=d.pick(2, -3))


def division(**kwargs: Any) -> Sample:
    def sample(d: Draw) -> Call:
        x, y = binary(d).args
        if isinstance(y, Data) and not d.dtype.is_floating_point:  # one zero would raise
            y = y.with_values(np.where(y.values == 0, 3, y.values))
        return call(x, y, **kwargs)

    return sample


def with_mask(d: Draw) -> Call:
    return call(x := d.operand(), d.mask(d.stretching_to(x.shape)), d.number())


def where(d: Draw) -> Call:
    x = d.operand()
    return call(d.mask(d.stretching_to(x.shape)), x, d.operand_or_number(x))


def prelu(d: Draw) -> Call:
    x = d.tensor(d.shape(2))
    return call(x, d.tensor([d.pick(1, x.shape[1])]))


declare("add sub mul", EXACT, binary)
# Numbers that a narrower type on their way to the device would spoil.
declare("add:number", EXACT, unary(2**53 + 1), only=(dtypes.int64,))
declare("mul:number", QUOTIENT, unary(0.1))
declare("add:alpha sub:alpha", POINTWISE, scaled)
declare("neg positive abs floor ceil trunc round square copysign", EXACT)
declare("eq ne lt le gt ge", EXACT, binary)
declare("isnan isinf isfinite logical_not logical_and logical_or logical_xor", EXACT)
declare("bitwise_not", EXACT)
declare("bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift", EXACT, binary)
declare("maximum minimum relu sign frac F.relu F.relu6", CHOICE)
declare("clamp_min clamp_max", CHOICE, binary)
declare("clamp", CHOICE, lambda d: ternary(d) if d.flag() else call(d.operand(), 1, 3))
declare("F.hardtanh", CHOICE, unary(0, 2))
declare("where", EXACT, where)
declare("masked_fill", EXACT, with_mask)
declare("nan_to_num", EXACT, lambda d: call(d.operand(), *d.pick((), (1, 2, -3))), widens=False)

declare("true_divide div", QUOTIENT, binary)
declare("__rtruediv__", POINTWISE, binary)  # a reciprocal and a product, as in PyTorch
declare("reciprocal sqrt rsqrt", QUOTIENT)
declare("fmod", CHOICE, division())
declare("remainder", STEPPED, division())
declare("floor_divide", STEPPED, division())
declare("div:floor", STEPPED, division(rounding_mode="floor"))
declare("div:trunc", STEPPED, division(rounding_mode="trunc"))
declare("round:decimals", STEPPED, unary(decimals=2), unary(decimals=-1))
declare("isclose allclose", STEPPED, lambda d: call(x := d.operand(), d.operand(x), 0.25, 0.5))

declare("exp exp2 expm1 log log2 log10 log1p erf sin cos tan asin acos atan atan2", ELEMENTARY)
declare("sinh cosh tanh asinh acosh atanh", ELEMENTARY)
declare("pow", ELEMENTARY, binary)
declare("pow:number", ELEMENTARY, *map(unary, (2, 3, 0.5, -1, -2, -0.5)))
declare("sigmoid xlogy F.silu F.mish F.logsigmoid F.selu", SMOOTH)
declare("F.elu F.leaky_relu", SMOOTH, unary(0.25))
declare("F.softplus", SMOOTH, lambda d: call(d.operand(), *d.pick((), (2.0, 3.0))))
declare("F.hardsigmoid F.hardswish", POINTWISE)
declare("F.gelu", POINTWISE, unary(), unary(approximate="tanh"))
declare("addcmul addcdiv", POINTWISE, lambda d: call(*ternary(d).args, value=d.pick(1, 2)))
declare("lerp", POINTWISE, ternary)
declare("logaddexp", POINTWISE)
table.declare("F.prelu", COMPOUND, prelu)
table.declare("__contains__", EXACT, lambda d: call(d.tensor(), d.number()))
table.declare("equal", EXACT, lambda d: call(x := d.tensor(), d.pick(x, d.tensor(x.shape))))


def convertible(d: Draw, target: DType) -> Data:
    """C leaves it open what an integer makes of NaN, or of a float that is too large."""
    x = d.operand()
    if x.dtype.is_floating_point and target in dtypes.INTEGERS:
        return x.with_values(np.where(np.abs(x.values) < dtypes.iinfo(target).max, x.values, 1.5))
    return x


def conversion(target: DType, *args: Any) -> Sample:
    return lambda d: call(convertible(d, target), *args)


CONVERSIONS = {
    "bool": dtypes.bool_,
    "byte": dtypes.uint8,
    "char": dtypes.int8,
    "short": dtypes.int16,
    "int": dtypes.int32,
    "long": dtypes.int64,
    "half": dtypes.float16,
    "bfloat16": dtypes.bfloat16,
    "float": dtypes.float32,
    "double": dtypes.float64,
}
for _name, _target in CONVERSIONS.items():
    declare(_name, EXACT, conversion(_target), widens=False)
declare("to type", EXACT, conversion(dtypes.float32, dtypes.float32), widens=False)
declare("type_as", EXACT, lambda d: call(d.operand(), d.tensor((), dtypes.float32)), widens=False)

declare("isposinf isneginf signbit", EXACT)
declare("fmax fmin", CHOICE)
declare("gcd lcm", EXACT, widens=False)
declare("sinc", POINTWISE, only=dtypes.FLOATS)  # at a whole number, only rounding error is left
declare("deg2rad rad2deg", QUOTIENT)
declare("hypot", ELEMENTARY)
declare("erfc erfinv", SMOOTH)
declare("logit", POINTWISE, unary(), unary(0.125))
declare("ldexp", ELEMENTARY, lambda d: call(x := d.operand(), d.index(x.shape, 9, from_end=True)))
