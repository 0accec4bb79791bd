"""The activations that PyTorch offers at its top level. `nn.functional` has the rest."""

from reftorch.base.dtypes import NUMERIC, DType
from reftorch.base.promotion import INT_TO_FLOAT
from reftorch.base.shapes import Shape, reduced_dims
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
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


@formula
def softmax_formula(xp: Namespace, x: Array, *, axis: Shape) -> Array:
    # Subtracting the largest changes nothing but keeps exp from overflowing.
    e = xp.exp(x - xp.max(x, axis=axis, keepdims=True))
    return e / xp.sum(e, axis=axis, keepdims=True)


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


@primitive(x=lambda grad, out, axis: evaluate(softmax_grad, grad, out, axis=axis))
def _softmax(x: Tensor, axis: Shape) -> Tensor:
    check_floating("softmax", x)
    return evaluate(softmax_formula, x, axis=axis) if x.numel() else x.clone()


@primitive(x=lambda grad, out, axis: evaluate(log_softmax_grad, grad, out, axis=axis))
def _log_softmax(x: Tensor, axis: Shape) -> Tensor:
    check_floating("log_softmax", x)
    return evaluate(log_softmax_formula, x, axis=axis) if x.numel() else x.clone()


@operator()
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """`exp(input)`, scaled to add up to 1 along `dim`."""
    return _softmax(in_dtype("softmax", input, dtype), reduced_dims("softmax", [dim], input.ndim))


@operator()
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """The logarithm of `softmax`, without the underflow of taking it afterwards."""
    axis = reduced_dims("log_softmax", [dim], input.ndim)
    return _log_softmax(in_dtype("log_softmax", input, dtype), axis)
