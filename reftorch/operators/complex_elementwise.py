"""Which pointwise operators take complex numbers. All others refuse them.

Most formulas, and their rules, hold for complex numbers as they stand. A few operators mean
something else there, and are given a second body.
"""

import math
from collections.abc import Callable

from reftorch.base import dtypes
from reftorch.base.promotion import INT_TO_FLOAT
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core.primitive import differentiable
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import operator
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.pointwise import POINTWISE, flat, pointwise, result_strides
from reftorch.operators import activations, elementary, logic, special  # noqa: F401
from reftorch.operators.arithmetic import base_rule
from reftorch.operators.comparison import where
from reftorch.operators.creation import ones_like
from reftorch.operators.results import named

AS_THEY_STAND = """
    _add _sub _add_scaled mul neg true_divide _square _cube _root _addcmul _addcdiv _lerp
    exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sigmoid sinc
    sin cos tan asin acos atan sinh cosh tanh asinh atanh
    eq ne isnan isinf isfinite _where _masked_fill logical_not logical_and logical_or logical_xor
    _also_depending_on
"""
for _name in AS_THEY_STAND.split():
    POINTWISE[_name].accepts = (*POINTWISE[_name].accepts, *dtypes.COMPLEX)

Body = Callable[..., Tensor]


def instead_of(name: str) -> Callable[[Body], Body]:
    """Declare what a pointwise operator does with complex operands."""

    def decorate(body: Body) -> Body:
        POINTWISE[name].on_complex = body
        return body

    return decorate


def _exponent_rule(xp: Namespace, grad: Array, input: Array, exponent: Array, out: Array) -> Array:
    is_constant = (input == 0) & (xp.imag(exponent) == 0) & (xp.real(exponent) >= 0)
    return grad * xp.where(is_constant, 0.0, out * xp.log(input))


@instead_of("_pow")
@pointwise(accepts=dtypes.COMPLEX, node="Pow", grad=(base_rule, _exponent_rule))
def _power(xp: Namespace, input: Array, exponent: Array) -> Array:
    return input**exponent


@instead_of("acosh")
@pointwise(
    accepts=dtypes.COMPLEX,
    node="Acosh",
    # One root of the product would have the wrong sign in the left half of the plane.
    grad=lambda xp, grad, z: grad / (xp.sqrt(z + 1) * xp.sqrt(z - 1)),
)
def _complex_acosh(xp: Namespace, z: Array) -> Array:
    return xp.acosh(z)


@instead_of("logaddexp")
def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    a_is_larger = a.real > b.real
    larger, smaller = where(a_is_larger, a, b), where(a_is_larger, b, a)
    return named("LogaddexpBackward0", larger + (smaller - larger).exp().log1p())


@formula
def _distance(xp: Namespace, z: Array) -> Array:
    return xp.abs(z)


def _modulus_rule(grad: Tensor, z: Tensor) -> Tensor:
    return grad * _direction(z)


@instead_of("abs")
@differentiable("Abs", z=_modulus_rule)
def _modulus(z: Tensor) -> Tensor:
    out: Tensor = evaluate(_distance, z, dtype=z.dtype.to_real(), compute=z.dtype)
    out._strides = out._storage.strides = result_strides(z._shape, [z])
    return out


def _sgn_rule(grad: Tensor, z: Tensor, out: Tensor) -> Tensor:
    """Only a step around the circle moves the result, and less so the further out z lies."""
    return _over_nonzero((grad - out * out * grad.conj()) / 2, z.abs())


def _over_nonzero(numerator: Tensor, denominator: Tensor) -> Tensor:
    """The quotient, or 0 where there is none. Its own gradient has no NaN there either."""
    is_zero = denominator == 0
    return where(is_zero, 0, numerator / where(is_zero, 1, denominator))


@differentiable("Sgn", holomorphic=False, z=_sgn_rule)
def _direction(z: Tensor) -> Tensor:
    return _over_nonzero(z, z.abs())


@operator(in_place=True)
def sgn(input: Tensor) -> Tensor:
    """`input / abs(input)`, or 0 at 0. For real numbers that is `sign`."""
    return _direction(input) if input.dtype.is_complex else named("SgnBackward0", input.sign())


@pointwise(promote=INT_TO_FLOAT, grad=flat)
def _angle(xp: Namespace, input: Array) -> Array:
    return xp.where(xp.isnan(input), input, xp.astype(input < 0, input.dtype) * math.pi)


@operator()
def angle(input: Tensor) -> Tensor:
    """The angle from the positive real axis, between -pi and pi."""
    if input.dtype.is_complex:
        return named("AngleBackward0", input.imag.atan2(input.real))
    return _angle(input)


@operator()
def isreal(input: Tensor) -> Tensor:
    """Whether each element's imaginary part is zero."""
    return input.imag == 0 if input.dtype.is_complex else ones_like(input, dtype=dtypes.bool_)
