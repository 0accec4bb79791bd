"""Casts between any two dtypes, among them the shell dtypes, which no backend knows.

An array holds a shell dtype's bit patterns, as the integers of `dtype.stored_as`. Moving those
about needs nothing new, and the formulas here turn them into numbers and back.
"""

import math

from reftorch.base import dtypes
from reftorch.base.dtypes import DType, finfo
from reftorch.compute import selection
from reftorch.compute.backend import Backend, HostArray, quietly
from reftorch.compute.formula import Array, Namespace, formula, formula_keeping


def cast(backend: Backend, array: Array, source: DType, target: DType) -> Array:
    """`Backend.cast`, for all dtypes."""
    if source is target or not (source.is_shell or target.is_shell):
        return backend.cast(array, source.stored_as, target.stored_as)
    if source.is_shell:
        array, source = _decoded(backend, array, source, target)
    if target.is_shell:
        return _encoded(backend, array, source, target)
    return array if source is target else backend.cast(array, source, target)


def wide_dtype(dtype: DType) -> DType:
    """Where a shell dtype's arithmetic is done. A uint64 from 2⁶³ on is negative there."""
    return dtypes.float32 if dtype.is_floating_point else dtypes.int64


def numbers_on_host(bits: HostArray, dtype: DType) -> HostArray:
    """What a shell dtype's bit patterns stand for. NumPy has no float8, so those are float32."""
    if not dtype.is_floating_point:
        return bits.view(dtype.name)
    numbers: HostArray = cast(selection.host(), bits, dtype, dtypes.float32)
    return numbers


@quietly
def bits_on_host(numbers: HostArray, dtype: DType) -> HostArray:
    """The reverse, for real numbers of any NumPy dtype, which are rounded or wrap around."""
    if numbers.dtype.kind in "biu" and not dtype.is_floating_point:
        return numbers.astype(dtype.stored_as.name)
    wide = dtypes.float32 if dtype.is_floating_point else dtypes.float64
    bits: HostArray = cast(selection.host(), numbers.astype(wide.name), wide, dtype)
    return bits


def _decoded(backend: Backend, bits: Array, source: DType, target: DType) -> tuple[Array, DType]:
    """The numbers, and their dtype, from which a cast to `target` gives the right result."""
    if source.is_floating_point:
        wide = dtypes.float32
        return backend.run(_from_float8, [bits], wide, wide, {"dtype": source}), wide
    if source is not dtypes.uint64:
        mask, wide = dtypes.iinfo(source).max, dtypes.int64
        return backend.run(_zero_extended, [bits, mask], wide, wide), wide
    if target.is_inexact:
        wide = dtypes.float64 if target.to_real() is dtypes.float64 else dtypes.float32
        return backend.run(_from_uint64, [bits, 2.0], wide, wide), wide
    return backend.cast(bits, dtypes.int64, dtypes.int64), dtypes.int64  # integers wrap around


def _encoded(backend: Backend, numbers: Array, source: DType, target: DType) -> Array:
    if source.is_complex:
        numbers, source = backend.cast(numbers, source, source.to_real()), source.to_real()
    if target.is_floating_point:  # as in PyTorch, even a float64 becomes a float32 first
        return backend.run(_to_float8, [numbers], dtypes.float32, dtypes.uint8, {"dtype": target})
    if not source.is_floating_point:
        return backend.cast(numbers, source, target.stored_as)
    return backend.run(_to_unsigned, [numbers], source.computed_in, target.stored_as)


@formula
def _zero_extended(xp: Namespace, bits: Array, mask: Array) -> Array:
    """Widening a signed integer fills the new bits with its sign. This clears them."""
    return bits & mask


@formula_keeping("bits")
def _from_uint64(xp: Namespace, bits: Array, two: Array) -> Array:
    """From 2⁶³ on, convert half the number. Its last bit stays, since that can break a tie."""
    half = ((bits >> 1) & (2**63 - 1)) | (bits & 1)
    return xp.where(bits < 0, two * xp.astype(half, two.dtype), xp.astype(bits, two.dtype))


@formula
def _to_unsigned(xp: Namespace, x: Array) -> Array:
    """From 2⁶³ on, a number has the bits of the int64 that is 2⁶⁴ less."""
    return xp.astype(xp.where(x >= 2.0**63, x - 2.0**64, x), xp.int64)


# A float8 is a sign bit, an exponent field, and a fraction field with n = 1 / eps values. From one
# power of two to the next, its numbers are a step apart. So without the sign,
#
#     number = steps * 2**level * (tiny * eps)        code = level * n + steps
#
# Level 0 has the subnormal numbers too, and 0 <= steps < 2n. At any other, n <= steps < 2n.
# The codes above the largest number's are NaN, but for e5m2's first, which is infinity.

_SIGN, _NAN = 0x80, 0x7F
_LARGEST = {dtypes.float8_e4m3fn: 0x7E, dtypes.float8_e5m2: 0x7B}
_TOP_LEVEL = 30


@formula_keeping("bits")
def _from_float8(xp: Namespace, bits: Array, *, dtype: DType) -> Array:
    info, signed_code = finfo(dtype), xp.astype(bits, xp.int32)
    code, fraction_bits = signed_code & ~_SIGN, int(-math.log2(info.eps))
    level = xp.maximum((code >> fraction_bits) - 1, 0)
    steps = code - (level << fraction_bits)
    size = xp.astype(steps, xp.float32) * (info.tiny * info.eps) * _power_of_two(xp, level)
    size = xp.where(code > _LARGEST[dtype], math.nan, size)
    if dtype is dtypes.float8_e5m2:
        size = xp.where(code == _LARGEST[dtype] + 1, math.inf, size)
    return xp.where(signed_code >= _SIGN, -size, size)


@formula
def _to_float8(xp: Namespace, x: Array, *, dtype: DType) -> Array:
    """Round to the nearest, and a tie to the even code. e4m3fn saturates, and e5m2 overflows."""
    info = finfo(dtype)
    limit = 2.0**16 if dtype is dtypes.float8_e5m2 else info.max  # 2¹⁶ has infinity's code
    size = xp.where(xp.abs(x) < limit, xp.abs(x), limit)
    # Next to a power of two, log2 may give either level. Both lead to that power's code.
    level = xp.astype(xp.log2(xp.maximum(size * (1 / info.tiny), 1.0)), xp.int32)
    # A GPU may round any quotient, but no product of powers of two.
    per_step = _power_of_two(xp, _TOP_LEVEL - level) * (2.0**-_TOP_LEVEL / (info.tiny * info.eps))
    code = level * int(1 / info.eps) + xp.astype(xp.round(size * per_step), xp.int32)
    code = xp.where(xp.isnan(x), _NAN, code)
    return xp.where(xp.signbit(x), code | _SIGN, code)


def _power_of_two(xp: Namespace, exponent: Array) -> Array:
    """Exactly, as `pow` need not be."""
    return xp.astype(xp.ones_like(exponent) << exponent, xp.float32)
