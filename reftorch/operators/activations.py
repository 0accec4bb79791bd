"""Activations, each with its derivative.

Those whose names start with an underscore have their public functions in `nn.functional`.
"""

import math

from reftorch.base.dtypes import FLOATS, NUMERIC, DType
from reftorch.base.promotion import INT_TO_FLOAT
from reftorch.base.shapes import Shape, reduced_dims
from reftorch.compute.formula import Array, Formula, Namespace, formula
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.core.transfer import clone
from reftorch.dispatch.declare import operator
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import check_floating
from reftorch.dispatch.pointwise import pointwise
from reftorch.operators.creation import in_dtype


@pointwise(accepts=NUMERIC, grad=lambda xp, grad, out: xp.where(out <= 0, 0.0, grad), kinked=True)
def relu(xp: Namespace, input: Array) -> Array:
    """`input` where it is positive, and 0 elsewhere."""
    return xp.maximum(input, 0)


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, out: grad * (1 - out) * out)
def sigmoid(xp: Namespace, input: Array) -> Array:
    """The logistic function, 1 / (1 + exp(-input))."""
    return 1 / (1 + xp.exp(-input))


@pointwise(promote=INT_TO_FLOAT, complex=True, grad=lambda xp, grad, out: grad * (1 - out * out))
def tanh(xp: Namespace, input: Array) -> Array:
    """The hyperbolic tangent."""
    return xp.tanh(input)


def logistic(xp: Namespace, x: Array) -> Array:
    """The sigmoid, for use in rules. An infinite exp would make its own derivative NaN."""
    e = xp.exp(xp.minimum(x, 40.0))  # from there on, the result rounds to 1
    return e / (1 + e)


def log_one_plus_exp(xp: Namespace, x: Array) -> Array:
    """`log(1 + exp(x))`, without overflow."""
    negative = x < 0
    return xp.where(negative, 0.0, x) + xp.log1p(xp.exp(xp.where(negative, x, -x)))


@pointwise(
    accepts=NUMERIC,
    grad=lambda xp, grad, x, low, high: xp.where((x <= low) | (x >= high), 0.0, grad),
    kinked=True,
)
def _hardtanh(xp: Namespace, x: Array, low: Array, high: Array) -> Array:
    """`min(max(x, low), high)`."""
    return xp.clip(x, low, high)


@pointwise(
    grad=(
        lambda xp, grad, x, slope: xp.where(x > 0, grad, grad * slope),
        lambda xp, grad, x: xp.where(x > 0, 0.0, grad * x),
    ),
    kinked=True,
)
def _leaky_relu(xp: Namespace, x: Array, slope: Array) -> Array:
    """`x` where `x > 0`, else `slope * x`."""
    return xp.where(x > 0, x, x * slope)


def _elu_rule(xp: Namespace, grad: Array, x: Array, alpha: Array, scale: Array) -> Array:
    return grad * scale * xp.where(x > 0, 1.0, alpha * xp.exp(xp.where(x > 0, 0.0, x)))


@pointwise(grad=_elu_rule)
def _elu(xp: Namespace, x: Array, alpha: Array, scale: Array) -> Array:
    """`scale * x` where `x > 0`, else `scale * alpha * (exp(x) - 1)`."""
    return scale * xp.where(x > 0, x, alpha * xp.expm1(x))


@pointwise(grad=lambda xp, grad, x, alpha: grad * xp.exp(xp.where(x > 0, 0.0, x / alpha)))
def _celu(xp: Namespace, x: Array, alpha: Array) -> Array:
    """`x` where `x > 0`, else `alpha * (exp(x / alpha) - 1)`."""
    return xp.where(x > 0, x, alpha * xp.expm1(x / alpha))


def _normal_cdf(xp: Namespace, x: Array) -> Array:
    return 0.5 + 0.5 * xp.erf(x * math.sqrt(0.5))


def _gelu_rule(xp: Namespace, grad: Array, x: Array) -> Array:
    density = xp.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
    return grad * (_normal_cdf(xp, x) + x * density)


@pointwise(accepts=FLOATS, grad=_gelu_rule)
def _gelu(xp: Namespace, x: Array) -> Array:
    """`x * Φ(x)`, where Φ is the standard normal distribution's CDF."""
    return x * _normal_cdf(xp, x)


# The normal CDF is close to (1 + tanh(z / 2)) / 2, for this cubic z of x.
# That equals sigmoid(z), which doesn't cancel to rounding noise where x is far below zero.
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


def _gelu_tanh_rule(xp: Namespace, grad: Array, x: Array) -> Array:
    s = logistic(xp, x * (_LINEAR + _CUBIC * x * x))
    return grad * s * (1 + x * (1 - s) * (_LINEAR + 3 * _CUBIC * x * x))


@pointwise(accepts=FLOATS, grad=_gelu_tanh_rule)
def _gelu_tanh(xp: Namespace, x: Array) -> Array:
    """`x * (1 + tanh(sqrt(2 / π) * (x + 0.044715 * x³))) / 2`, which approximates `gelu`."""
    return x / (1 + xp.exp(-x * (_LINEAR + _CUBIC * x * x)))


def _silu_rule(xp: Namespace, grad: Array, x: Array) -> Array:
    s = logistic(xp, x)
    return grad * s * (1 + x * (1 - s))


@pointwise(accepts=FLOATS, complex=True, grad=_silu_rule)
def _silu(xp: Namespace, x: Array) -> Array:
    """`x * sigmoid(x)`."""
    return x / (1 + xp.exp(-x))


def _tanh_of_softplus(xp: Namespace, x: Array) -> Array:
    """The logarithm cancels against tanh's exponentials. From 20 on, the result rounds to 1."""
    e = xp.exp(xp.minimum(x, 20.0))
    return e * (e + 2) / (e * (e + 2) + 2)


def _mish_rule(xp: Namespace, grad: Array, x: Array) -> Array:
    t = _tanh_of_softplus(xp, x)
    return grad * (t + x * logistic(xp, x) * (1 - t * t))


@pointwise(grad=_mish_rule)
def _mish(xp: Namespace, x: Array) -> Array:
    """`x * tanh(softplus(x))`."""
    return x * _tanh_of_softplus(xp, x)


def _softplus_rule(xp: Namespace, grad: Array, x: Array, beta: Array, threshold: Array) -> Array:
    return xp.where(x * beta > threshold, grad, grad * logistic(xp, x * beta))


@pointwise(grad=_softplus_rule)
def _softplus(xp: Namespace, x: Array, beta: Array, threshold: Array) -> Array:
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x > threshold`."""
    return xp.where(x * beta > threshold, x, xp.log1p(xp.exp(x * beta)) / beta)


@pointwise(accepts=FLOATS, grad=lambda xp, grad, x: grad * logistic(xp, -x))
def _log_sigmoid(xp: Namespace, x: Array) -> Array:
    """`log(sigmoid(x)) = -log(1 + exp(-x))`."""
    return -log_one_plus_exp(xp, -x)


def _ramp(xp: Namespace, x: Array) -> Array:
    return xp.clip(x + 3, 0.0, 6.0) / 6


_SIXTH = 0.1666666716337204  # rounded to float32, as PyTorch's slope is even in float64


@pointwise(grad=lambda xp, grad, x: xp.where((x > -3) & (x < 3), grad * _SIXTH, 0.0))
def _hardsigmoid(xp: Namespace, x: Array) -> Array:
    """`clamp(x + 3, 0, 6) / 6`."""
    return _ramp(xp, x)


def _hardswish_rule(xp: Namespace, grad: Array, x: Array) -> Array:
    return xp.where(x <= -3, 0.0, xp.where(x < 3, grad * (x / 3 + 0.5), grad))


@pointwise(grad=_hardswish_rule)
def _hardswish(xp: Namespace, x: Array) -> Array:
    """`x * clamp(x + 3, 0, 6) / 6`."""
    return x * _ramp(xp, x)


@pointwise(
    accepts=NUMERIC, grad=lambda xp, grad, x, limit: xp.where(x <= limit, 0.0, grad), kinked=True
)
def _threshold(xp: Namespace, x: Array, limit: Array, value: Array) -> Array:
    """`value` where `x <= limit`, else `x`."""
    return xp.where(x <= limit, value, x)


def _shrink_rule(xp: Namespace, grad: Array, x: Array, lambd: Array) -> Array:
    return xp.where(xp.abs(x) <= lambd, 0.0, grad)


@pointwise(grad=_shrink_rule, kinked=True)
def _hardshrink(xp: Namespace, x: Array, lambd: Array) -> Array:
    """0 where `abs(x) <= lambd`, else `x`."""
    return xp.where(xp.abs(x) <= lambd, 0.0, x)


@pointwise(grad=_shrink_rule, kinked=True)
def _softshrink(xp: Namespace, x: Array, lambd: Array) -> Array:
    """0 where `abs(x) <= lambd`, else `x - sign(x) * lambd`."""
    return xp.where(xp.abs(x) <= lambd, 0.0, xp.where(x > 0, x - lambd, x + lambd))


@formula
def softmax_formula(xp: Namespace, x: Array, *, axis: Shape) -> Array:
    # Subtracting the largest changes nothing but keeps exp from overflowing.
    e = xp.exp(x - xp.max(x, axis=axis, keepdims=True))
    return e * (1 / xp.sum(e, axis=axis, keepdims=True))  # one division a row


@formula
def softmax_grad(xp: Namespace, grad: Array, out: Array, *, axis: Shape) -> Array:
    return out * (grad - xp.sum(grad * out, axis=axis, keepdims=True))


@formula
def log_softmax_formula(xp: Namespace, x: Array, *, axis: Shape) -> Array:
    shifted = x - xp.max(x, axis=axis, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=axis, keepdims=True))


@formula
def log_softmax_grad(xp: Namespace, grad: Array, out: Array, *, axis: Shape) -> Array:
    return grad - xp.exp(out) * xp.sum(grad, axis=axis, keepdims=True)


def _along(formula: Formula, x: Tensor, axis: Shape) -> Tensor:
    if 0 in x._shape:  # which has no maximum
        return clone(x)
    backend, dtype = x._backend, x._dtype
    return wrap(
        backend.run(formula, [x._array], dtype.computed_in, dtype, {"axis": axis}), dtype, backend
    )


@primitive(
    new_gradients=True, x=lambda grad, out, axis: evaluate(softmax_grad, grad, out, axis=axis)
)
def _softmax(x: Tensor, axis: Shape) -> Tensor:
    """`exp(x) / sum(exp(x))`."""
    check_floating("softmax", x)
    return _along(softmax_formula, x, axis)


@primitive(
    new_gradients=True, x=lambda grad, out, axis: evaluate(log_softmax_grad, grad, out, axis=axis)
)
def _log_softmax(x: Tensor, axis: Shape) -> Tensor:
    """`x - log(sum(exp(x)))`."""
    check_floating("log_softmax", x)
    return _along(log_softmax_formula, x, axis)


@operator()
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """`exp(input)`, scaled to add up to 1 along `dim`."""
    return _softmax(
        in_dtype("softmax", input, dtype),
        reduced_dims("softmax", dim, len(input._shape)),
    )


@operator()
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """The logarithm of `softmax`, without the underflow of taking it afterwards."""
    axis = reduced_dims("log_softmax", dim, len(input._shape))
    return _log_softmax(in_dtype("log_softmax", input, dtype), axis)
