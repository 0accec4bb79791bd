"""The primitives of the elementwise losses, of an input x and a target y, and their reduction."""

from collections.abc import Callable
from typing import Any, cast

from reftorch.base import errors
from reftorch.base.shapes import Shape
from reftorch.compute.formula import Array, Formula, Namespace, sum_formula
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import Operand, common_dtype
from reftorch.dispatch.pointwise import pointwise, unchanged
from reftorch.operators.activations import log_one_plus_exp, logistic
from reftorch.operators.reductions import reduce

Curve = Callable[..., Array]


def checked_reduction(name: str, reduction: str) -> str:
    if reduction not in ("none", "mean", "sum"):
        raise errors.value(name, f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}")
    return reduction


def reduced(name: str, losses: Tensor, reduction: str, total: Tensor | None = None) -> Tensor:
    """The mean divides by the `total` of the losses' weights, if given, and else by their count."""
    if checked_reduction(name, reduction) == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    return losses.mean() if total is None else losses.sum() / total


def _loss(x_rule: Curve, y_rule: Curve) -> Callable[[Curve], Callable[..., Tensor]]:
    """Declare a loss of (x, y, setting). The operator takes a reduction as its fourth argument."""

    def rule(derivative: Formula) -> Callable[..., Any]:
        def apply(grad: Tensor, x: Tensor, y: Tensor, setting: Operand, reduction: str) -> Any:
            share = grad.to(grad.dtype.computed_in) / x.numel() if reduction == "mean" else grad
            return evaluate(derivative, share, x, y, setting)

        return apply

    def decorate(curve: Curve) -> Callable[..., Tensor]:
        name = curve.__name__

        def summed(
            xp: Namespace, x: Array, y: Array, setting: Array, n: Array, *, axis: Shape
        ) -> Array:
            return xp.sum(curve(xp, x, y, setting), axis=axis, keepdims=True) / n

        summed.__name__ = f"{name}_sum"
        each, whole = Formula(curve), sum_formula(summed)

        def loss(x: Tensor, y: Tensor, setting: Operand, reduction: str) -> Tensor:
            dtype = x._dtype if x._dtype is y._dtype else common_dtype([x, y])
            if not dtype.is_floating_point:
                raise errors.dtype_not_implemented(name, dtype)
            if checked_reduction(name, reduction) == "none":
                return cast(Tensor, evaluate(each, x, y, setting, dtype=dtype))
            n, axis = x.numel() if reduction == "mean" else 1, tuple(range(len(x._shape)))
            return reduce(whole, x, y, setting, float(n), axis=axis, keepdim=False, dtype=dtype)

        loss.__doc__ = curve.__doc__
        return primitive(name, x=rule(Formula(x_rule)), y=rule(Formula(y_rule)))(loss)

    return decorate


@pointwise(grad=unchanged)
def _floored(xp: Namespace, x: Array, floor: Array) -> Array:
    """`max(x, floor)`, with a derivative of 1 everywhere."""
    return xp.maximum(x, floor)


def at_least(x: Tensor, eps: float) -> Tensor:
    """Keeps a divisor off zero. Unlike `clamp_min`, it lets the whole gradient through."""
    return _floored(x, eps)


@_loss(
    lambda xp, grad, x, y, _: grad * 2 * (x - y),
    lambda xp, grad, x, y, _: grad * 2 * (y - x),
)
def mse_loss(xp: Namespace, x: Array, y: Array, _: Array) -> Array:
    """`(x - y)²`."""
    return xp.square(x - y)


def _huber(xp: Namespace, error: Array, delta: Array) -> Array:
    size = xp.abs(error)
    slope = xp.minimum(size, delta)
    return slope * (size - 0.5 * slope)


def _huber_slope(xp: Namespace, error: Array, delta: Array) -> Array:
    return xp.where(error <= -delta, -delta, xp.where(error >= delta, delta, error))


@_loss(
    lambda xp, grad, x, y, delta: grad * _huber_slope(xp, x - y, delta),
    lambda xp, grad, x, y, delta: grad * _huber_slope(xp, y - x, delta),
)
def huber_loss(xp: Namespace, x: Array, y: Array, delta: Array) -> Array:
    """`d² / 2` where `d < delta`, else `delta * (d - delta / 2)`, for `d = abs(x - y)`."""
    return _huber(xp, x - y, delta)


@_loss(
    lambda xp, grad, x, y, beta: grad * _huber_slope(xp, x - y, beta) / beta,
    lambda xp, grad, x, y, beta: grad * _huber_slope(xp, y - x, beta) / beta,
)
def smooth_l1_loss(xp: Namespace, x: Array, y: Array, beta: Array) -> Array:
    """`d² / (2 * beta)` where `d < beta`, else `d - beta / 2`, for `d = abs(x - y)`."""
    return _huber(xp, x - y, beta) / beta


@_loss(
    lambda xp, grad, x, y, _: grad * (x - y) / xp.maximum((1 - x) * x, 1e-12),
    lambda xp, grad, x, y, _: grad * (xp.log1p(-x) - xp.log(x)),
)
def binary_cross_entropy(xp: Namespace, x: Array, y: Array, _: Array) -> Array:
    """`-y * log(x) - (1 - y) * log(1 - x)`, with each logarithm clamped at -100."""
    # The clamp keeps the loss of a certain but wrong answer finite.
    return (y - 1) * xp.maximum(xp.log1p(-x), -100.0) - y * xp.maximum(xp.log(x), -100.0)


@_loss(
    lambda xp, grad, x, y, w: grad * ((w * y + 1 - y) * logistic(xp, x) - w * y),
    lambda xp, grad, x, y, w: grad * ((w - 1) * log_one_plus_exp(xp, -x) - x),
)
def binary_cross_entropy_with_logits(xp: Namespace, x: Array, y: Array, w: Array) -> Array:
    """`-w * y * log(sigmoid(x)) - (1 - y) * log(1 - sigmoid(x))`, where w is `pos_weight`."""
    return (1 - y) * x + (w * y + 1 - y) * log_one_plus_exp(xp, -x)
