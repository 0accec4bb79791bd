"""Casts between float32 and the 16-bit floats.

NumPy converts those one element at a time. Arithmetic on their bits is several times quicker, and
gives the same results.

    float32     s eeeeeeee fffffff ffffffffffffffff      exponent + 127
    bfloat16    s eeeeeeee fffffff                       exponent + 127
    float16     s    eeeee fffffff fff                   exponent + 15
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import float32, int16, int32, uint16, uint32

from reftorch.base.layout import dimension_order
from reftorch.compute.formula import Array

# Up to so many elements, the calls below cost more than they save.
LONGEST_PLAIN_CAST, LONGEST_PLAIN_BFLOAT16, LONGEST_LOOK_UP = 2048, 8192, 8192

_SIGN16, _INFINITY16 = 0x8000, 0x7C00
_REBIAS = 2.0 ** (127 - 15)


def astype(x: Array, dtype: np.dtype[Any], out: Array | None = None) -> Array:
    """`x.astype(dtype)`, perhaps into an array that exists."""
    if out is None:
        if x.size <= LONGEST_PLAIN_CAST:
            return x.astype(dtype)
        out = np.empty_like(x, dtype)
    if x.size <= LONGEST_PLAIN_CAST or x.shape != out.shape:
        _plain_cast(out, x)
    elif out.flags.c_contiguous:
        _cast_between(x.dtype, out.dtype)(out, x)
    else:  # `take` goes in reading order, so make that the order in memory
        order = dimension_order(out.strides)
        _cast_between(x.dtype, out.dtype)(out.transpose(order), x.transpose(order))
    return out


@functools.cache
def _cast_between(source: np.dtype[Any], target: np.dtype[Any]) -> Callable[[Array, Array], None]:
    casts = {
        ("bfloat16", "float32"): _from_bfloat16,
        ("float32", "bfloat16"): _to_bfloat16,
        ("float16", "float32"): _from_float16,
        ("float32", "float16"): _to_float16,
    }
    return casts.get((source.name, target.name), _plain_cast)


def _largest(x: Array) -> float:
    """`x.max()`, which spends most of a small call on its way here."""
    return np.maximum.reduce(x, None).item()  # type: ignore[no-any-return]


def _plain_cast(out: Array, x: Array) -> None:
    out[...] = x


def _from_bfloat16(out: Array, x: Array) -> None:
    bits = out.view(uint32)
    bits[...] = x.view(uint16)
    bits <<= 16


def _to_bfloat16(out: Array, x: Array) -> None:
    """Add just under half a step, and 1 more to an odd number, so that a tie goes to the even."""
    if x.size <= LONGEST_PLAIN_BFLOAT16 or math.isnan(_largest(x)):  # a NaN could carry over
        return _plain_cast(out, x)
    bits = x.view(uint32)
    rounded = bits >> 16
    rounded &= 1
    rounded += bits
    rounded += 0x7FFF
    rounded >>= 16
    out.view(uint16)[...] = rounded


def _from_float16(out: Array, x: Array) -> None:
    """Move the fields into place. A product then corrects the exponent, even of a subnormal."""
    if x.size <= LONGEST_LOOK_UP:
        return _look_up(out, x)
    largest = max(_largest(x.view(int16)), _largest(x.view(uint16)) - _SIGN16)
    if largest > _INFINITY16:  # a NaN
        return _look_up(out, x)
    out.view(int32)[...] = x.view(int16)
    bits = out.view(uint32)
    bits <<= 13
    bits &= 0x8FFFFFFF  # widening left three copies of the sign in the exponent
    out *= _REBIAS
    if largest == _INFINITY16:  # which is now 2¹⁶, and so the only number that overflows here
        out *= _REBIAS
        out *= 1 / _REBIAS


def _look_up(out: Array, x: Array) -> None:
    out[...] = _every_float16().take(x.view(uint16))


@functools.cache
def _every_float16() -> Array:
    return np.arange(2**16, dtype=uint16).view(np.float16).astype(float32)


def _to_float16(out: Array, x: Array) -> None:
    """Let float32's own addition round. The sum's low 16 bits are the float16; see `_addends`."""
    total = _addends().take(x.view(uint32) >> 23, mode="wrap")
    total += x
    if not math.isnan(_largest(total)):
        out.view(uint16)[...] = total.view(uint32)
    elif math.isnan(_largest(x)):
        _plain_cast(out, x)
    else:  # some are too large, and 65535 rounds to infinity as well
        _to_float16(out, x.clip(-65535, 65535))


@functools.cache
def _addends() -> Array:
    """One for each sign and exponent of a float32, or NaN where float16 has no such exponent.

    Between 2ᵉ and 2ᵉ⁺¹, float16's numbers are steps of 2ᵉ⁻¹⁰ apart. Subnormals count as e = -14.

        code = sign * 2¹⁵ + (e + 14) * 2¹⁰ + steps

    Just above 2ᵉ⁺¹³, float32's numbers are as far apart. So adding x to one of them adds the
    rounded steps to its bits, which already hold the other two terms.
    """
    sign, exponent = np.divmod(np.arange(512), 256)
    e = np.maximum(exponent - 127, -14)
    bits = (sign << 31) + ((e + 13 + 127) << 23) + (sign << 15) + ((e + 14) << 10)
    return np.where(e > 15, math.nan, bits.astype(uint32).view(float32))
