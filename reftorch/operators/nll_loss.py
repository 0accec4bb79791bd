"""The negative log-likelihood of class labels: -weight * x[label], or 0 for an ignored label.

The label is picked by comparing it with each class's number, which fuses into one kernel.
Where there are many scores, the labelled ones are gathered first.
"""

import math
from typing import Any

from reftorch.base import dtypes
from reftorch.base.layout import Layout, contiguous_strides
from reftorch.base.shapes import Shape, reduced_shape, replaced
from reftorch.compute.addressing import addresses
from reftorch.compute.formula import Array, Namespace, formula, formula_keeping
from reftorch.core.creation import positions
from reftorch.core.joint_rules import JointRule
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.evaluate import evaluate
from reftorch.operators.matmul import narrowed
from reftorch.operators.reductions import _with_shape, restore

MANY_SCORES = 2**13  # from here on, gathering is quicker than reading them all


def class_axis(shape: Shape) -> Shape:
    return (1,) if len(shape) > 1 else (0,)


@formula_keeping("position", "label", "ignored")
def _picked(
    xp: Namespace,
    x: Array,
    weight: Array,
    position: Array,
    label: Array,
    ignored: Array,
    *,
    axis: Shape,
    mean: bool,
) -> Array:
    """The loss, and the weight of the samples that count."""
    chosen = (position == label) & (label != ignored)
    loss = xp.sum(xp.where(chosen, x * -weight, 0.0), axis=axis, keepdims=True)
    total = xp.sum(xp.where(chosen, weight, 0.0), axis=axis, keepdims=True)
    return loss / total if mean else loss, total


@formula_keeping("position", "label", "ignored")
def _picked_grad(
    xp: Namespace,
    grad: Array,
    weight: Array,
    position: Array,
    label: Array,
    ignored: Array,
    divisor: Array,
) -> Array:
    # No class has the number -1. Narrow integers are quicker to compare.
    chosen = position == xp.astype(xp.where(label == ignored, -1, label), position.dtype)
    return xp.where(chosen, grad / divisor * -weight, 0.0)


@formula
def _places(xp: Namespace, start: Array, label: Array, ignored: Array, stride: Array) -> Array:
    """Each sample's class, and the address of its score. An ignored one has the first class's."""
    position = xp.where(label == ignored, 0, label)
    return position, start + position * stride


def _labelled(x: Tensor, weight: Array | None, label: Array, ignored: int) -> list[Array]:
    """The scores, the weights and the numbers of only the labelled classes."""
    backend, xp, (dim,) = x._backend, x._backend.xp, class_axis(x._shape)
    strides = contiguous_strides(x._shape)
    starts = addresses(xp, Layout(replaced(x._shape, dim), replaced(strides, dim)))
    operands = [starts, xp.reshape(label, (-1,)), ignored, strides[dim]]
    position, address = backend.run(_places, operands, dtypes.int64, dtypes.int64)
    scores = xp.reshape(xp.take(xp.reshape(x._array, (-1,)), address), label.shape)
    weights = 1.0 if weight is None else xp.reshape(xp.take(weight, position), label.shape)
    return [scores, weights, label]


def _rule(
    grads: Any,
    classes: Tensor,
    labels: Tensor,
    ignored: int,
    weight: Tensor | None,
    reduction: str,
    total: Tensor,
    x_shape: Shape,
) -> list[Tensor]:
    axis, divisor = class_axis(x_shape), total if reduction == "mean" else 1.0
    grad = restore(grads[0], x_shape, axis) if reduction == "none" else grads[0]
    weights = 1.0 if weight is None else _with_shape(weight, classes._shape)
    labels = restore(labels, x_shape, axis)
    return [evaluate(_picked_grad, grad, weights, classes, labels, ignored, divisor)]


@primitive(
    "nll_loss",
    new_gradients=True,
    joint_rule=JointRule(_rule, ["x"], ["loss", "total", "classes"], constants=["total"]),
)
def negative_log_likelihood(
    x: Tensor, labels: Tensor, ignored: int, weight: Tensor | None, reduction: str
) -> tuple[Tensor, Tensor, Tensor]:
    """The loss and the samples' weights, both reduced alike, and the numbers of the classes."""
    backend, xp, wide, axis = x._backend, x._backend.xp, x._dtype.computed_in, class_axis(x._shape)
    classes = positions(x._shape, axis, backend, dtypes.int32)
    label = xp.reshape(labels._array, reduced_shape(x._shape, axis, True))
    if math.prod(x._shape) >= MANY_SCORES:
        candidates = _labelled(x, None if weight is None else weight._array, label, ignored)
    else:
        weights = 1.0 if weight is None else xp.reshape(weight._array, classes._shape)
        candidates = [x._array, weights, classes._array]
    axis = axis if reduction == "none" else tuple(range(len(x._shape)))
    flags = {"axis": axis, "mean": reduction == "mean"}
    loss, total = backend.run(_picked, [*candidates, label, ignored], wide, wide, flags)
    loss = xp.reshape(loss, reduced_shape(x._shape, axis, False))
    return narrowed(loss, x), wrap(total, wide, backend), classes
