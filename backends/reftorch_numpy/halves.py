"""Casts between float32 and the 16-bit floats.

NumPy converts those one element at a time. Arithmetic on their bits runs on vectors, and gives
the same results.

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

from reftorch.compute.formula import Array

# Up to so many elements, the calls below cost more than they save.
LONGEST_PLAIN_CAST, LONGEST_PLAIN_ROUNDING, LONGEST_LOOK_UP = 2048, 8192, 8192

_SIGN16, _INFINITY16 = 0x8000, 0x7C00
_EXPONENT32 = 0x7F800000
_REBIAS = 2.0 ** (127 - 15)


def astype(x: Array, dtype: np.dtype[Any], out: Array | None = None) -> Array:
    """`x.astype(dtype)`, perhaps into an array that exists."""
    if out is None:
        if x.size <= LONGEST_PLAIN_CAST:
            return x.astype(dtype)
        out = np.empty_like(x, dtype)
    is_worthwhile = x.size > LONGEST_PLAIN_CAST and x.shape == out.shape
    (_cast_between(x.dtype, out.dtype) if is_worthwhile else _plain_cast)(out, x)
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
    if x.size <= LONGEST_PLAIN_ROUNDING or math.isnan(_largest(x)):  # a NaN could carry over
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
    """Let float32's own addition round: in `size + 2¹³ * power`, the last bit is float16's step.

    Here `power` is the power of two below `size`, or 2⁻¹⁴ for a subnormal. Then

        steps = round(size / power * 1024)        code = (log2(power) + 14) * 1024 + steps
    """
    if x.size <= LONGEST_PLAIN_ROUNDING:
        return _plain_cast(out, x)
    size = np.abs(x)
    if math.isnan(largest := _largest(size)):
        return _plain_cast(out, x)
    if largest > 2**16:  # which has infinity's code
        size.clip(0, 2**16, out=size)
    addend = size.view(uint32) & _EXPONENT32
    addend.view(float32).clip(2**-14, 2**16, out=addend.view(float32))
    # The second term lands in the sum's low 16 bits, where it will cancel the exponent's bias.
    addend += (13 << 23) + (14 - 13 - 127) * 1024 % 2**16
    size += addend.view(float32)
    addend >>= 13
    addend += size.view(uint32)
    code = out.view(uint16)
    code[...] = addend
    code |= np.signbit(x) * uint16(_SIGN16)
