"""Logical and bitwise operators."""

from reftorch.base.dtypes import INTEGERS, bool_
from reftorch.base.promotion import BITWISE, LOGICAL
from reftorch.compute.formula import Array, Namespace
from reftorch.dispatch.pointwise import EITHER, pointwise

HAVE_BITS = (bool_, *INTEGERS)


@pointwise(promote=LOGICAL, complex=True)
def logical_not(xp: Namespace, input: Array) -> Array:
    """Whether each element is zero."""
    return ~input


@pointwise(promote=LOGICAL, complex=True, tensors=2)
def logical_and(xp: Namespace, input: Array, other: Array) -> Array:
    """Whether both are nonzero."""
    return input & other


@pointwise(promote=LOGICAL, complex=True, tensors=2)
def logical_or(xp: Namespace, input: Array, other: Array) -> Array:
    """Whether either is nonzero."""
    return input | other


@pointwise(promote=LOGICAL, complex=True, tensors=2)
def logical_xor(xp: Namespace, input: Array, other: Array) -> Array:
    """Whether exactly one is nonzero."""
    return input ^ other


@pointwise(promote=BITWISE, accepts=HAVE_BITS)
def bitwise_not(xp: Namespace, input: Array) -> Array:
    """`~input`."""
    return ~input


@pointwise(promote=BITWISE, accepts=HAVE_BITS, tensors=EITHER)
def bitwise_and(xp: Namespace, input: Array, other: Array) -> Array:
    """`input & other`."""
    return input & other


@pointwise(promote=BITWISE, accepts=HAVE_BITS, tensors=EITHER)
def bitwise_or(xp: Namespace, input: Array, other: Array) -> Array:
    """`input | other`."""
    return input | other


@pointwise(promote=BITWISE, accepts=HAVE_BITS, tensors=EITHER)
def bitwise_xor(xp: Namespace, input: Array, other: Array) -> Array:
    """`input ^ other`."""
    return input ^ other


def _valid_shift(xp: Namespace, count: Array) -> Array:
    """Hardware disagrees on shifts that are negative or as long as the type; we shift all out."""
    return (count >= 0) & (count < xp.iinfo(count.dtype).bits)


@pointwise(accepts=INTEGERS, tensors=EITHER)
def bitwise_left_shift(xp: Namespace, input: Array, other: Array) -> Array:
    """`input << other`."""
    valid = _valid_shift(xp, other)
    return xp.where(valid, input << xp.where(valid, other, 0), 0)


@pointwise(accepts=INTEGERS, tensors=EITHER)
def bitwise_right_shift(xp: Namespace, input: Array, other: Array) -> Array:
    """`input >> other`."""
    valid = _valid_shift(xp, other)
    sign_bits = -xp.astype(input < 0, input.dtype)
    return xp.where(valid, input >> xp.where(valid, other, 0), sign_bits)
