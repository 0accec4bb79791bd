"""The negative log-likelihood of class labels: -weight * x[label], or 0 for an ignored label.

The label is picked by comparing it with each class's number, which fuses into one kernel.
"""

from typing import Any

from reftorch.base.dtypes import DType
from reftorch.base.shapes import Shape, reduced_shape
from reftorch.compute.formula import Array, Namespace, formula, formula_keeping
from reftorch.core.creation import positions
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import Operand
from reftorch.operators.reductions import restore


def class_axis(shape: Shape) -> Shape:
    return (1,) if len(shape) > 1 else (0,)


def _is_label(xp: Namespace, position: Array, label: Array, ignored: Array) -> Array:
    return position == xp.where(label == ignored, -1, label)


@formula_keeping("position", "label", "ignored")
def _picked(
    xp: Namespace,
    x: Array,
    position: Array,
    label: Array,
    ignored: Array,
    weight: Array,
    *,
    axis: Shape,
) -> Array:
    picked = xp.where(_is_label(xp, position, label, ignored), x, 0.0)
    return xp.sum(picked, axis=axis, keepdims=True) * -weight


@formula_keeping("position", "label", "ignored")
def _picked_grad(
    xp: Namespace,
    grad: Array,
    position: Array,
    label: Array,
    ignored: Array,
    weight: Array,
    divisor: Array,
) -> Array:
    return xp.where(_is_label(xp, position, label, ignored), grad / divisor * -weight, 0.0)


@formula_keeping("label", "ignored")
def _total_weight(
    xp: Namespace, label: Array, ignored: Array, weight: Array, *, axis: Shape
) -> Array:
    return xp.sum(xp.where(label == ignored, 0.0, weight), axis=axis, keepdims=True)


@formula
def _divided_sum(xp: Namespace, x: Array, divisor: Array, *, axis: Shape) -> Array:
    return xp.sum(x, axis=axis, keepdims=True) / divisor


def total_weight(labels: Tensor, ignored: int, weights: Operand, dtype: DType) -> Any:
    """The sum of the weights of the labels that count. Its shape is all ones."""
    axis = tuple(range(len(labels._shape)))
    return evaluate(_total_weight, labels, ignored, weights, dtype=dtype, axis=axis)


def _rule(
    grad: Tensor,
    classes: Tensor,
    labels: Tensor,
    ignored: int,
    weights: Operand,
    divisor: Operand | None,
) -> Any:
    if divisor is None:
        grad, divisor = restore(grad, labels._shape, class_axis(labels._shape)), 1.0
    return evaluate(_picked_grad, grad, classes, labels, ignored, weights, divisor)


@primitive("nll_loss", x=_rule, new_gradients=True)
def _nll_loss(
    x: Tensor,
    classes: Tensor,
    labels: Tensor,
    ignored: int,
    weights: Operand,
    divisor: Operand | None,
) -> Tensor:
    """Each sample's loss, or their sum over `divisor`. The other tensors broadcast against `x`."""
    backend, dtype, wide, axis = x._backend, x._dtype, x._dtype.computed_in, class_axis(x._shape)
    weight, by = (y._array if isinstance(y, Tensor) else y for y in (weights, divisor))
    operands = [x._array, classes._array, labels._array, ignored, weight]
    losses = backend.run(_picked, operands, wide, dtype if by is None else wide, {"axis": axis})
    if by is not None:
        axis = tuple(range(len(x._shape)))
        losses = backend.run(_divided_sum, [losses, by], wide, dtype, {"axis": axis})
    return wrap(backend.xp.reshape(losses, reduced_shape(x._shape, axis, False)), dtype, backend)


def negative_log_likelihood(
    x: Tensor, labels: Tensor, ignored: int, weights: Operand, reduction: str
) -> Tensor:
    """`labels` has x's shape less the classes, and so has `weights` unless it is a number."""
    axis = class_axis(x._shape)
    labels = restore(labels, x._shape, axis)
    weights = restore(weights, x._shape, axis) if isinstance(weights, Tensor) else weights
    divisor = None if reduction == "none" else 1.0
    if reduction == "mean":
        divisor = total_weight(labels, ignored, weights, x._dtype.computed_in)
    return _nll_loss(x, positions(x._shape, axis, x._backend), labels, ignored, weights, divisor)
