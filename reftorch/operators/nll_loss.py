"""The negative log-likelihood of class labels: -weight * x[label], or 0 for an ignored label.

The label is picked by comparing it with each class's number, which fuses into one kernel.
"""

from typing import Any

from reftorch.base.shapes import Shape, reduced_shape
from reftorch.compute.formula import Array, Namespace, formula, formula_keeping
from reftorch.core.creation import positions
from reftorch.core.joint_rules import JointRule
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import Operand
from reftorch.operators.matmul import narrowed
from reftorch.operators.reductions import restore


def class_axis(shape: Shape) -> Shape:
    return (1,) if len(shape) > 1 else (0,)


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
    """Each sample's loss, and its weight."""
    picked = xp.sum(xp.where(position == label, x, 0.0), axis=axis, keepdims=True)
    counts = label != ignored
    return xp.where(counts, picked * -weight, 0.0), xp.astype(counts, x.dtype) * weight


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
    return xp.where((position == label) & (label != ignored), grad / divisor * -weight, 0.0)


@formula
def _totals(xp: Namespace, loss: Array, weight: Array, *, axis: Shape, mean: bool) -> Array:
    loss, weight = xp.sum(loss, axis=axis, keepdims=True), xp.sum(weight, axis=axis, keepdims=True)
    return loss / weight if mean else loss, weight


def _rule(
    grads: Any,
    classes: Tensor,
    labels: Tensor,
    ignored: int,
    weights: Operand,
    reduction: str,
    total: Tensor,
) -> list[Tensor]:
    grad, divisor = grads[0], total if reduction == "mean" else 1.0
    if reduction == "none":
        grad = restore(grad, labels._shape, class_axis(labels._shape))
    return [evaluate(_picked_grad, grad, classes, labels, ignored, weights, divisor)]


@primitive(
    "nll_loss",
    new_gradients=True,
    joint_rule=JointRule(_rule, ["x"], ["loss", "total"], constants=["total"]),
)
def _nll_loss(
    x: Tensor, classes: Tensor, labels: Tensor, ignored: int, weights: Operand, reduction: str
) -> tuple[Tensor, Tensor]:
    """The loss and the weights, both reduced alike. The other tensors broadcast against `x`."""
    backend, wide, axis = x._backend, x._dtype.computed_in, class_axis(x._shape)
    weight = weights._array if isinstance(weights, Tensor) else weights
    operands = [x._array, classes._array, labels._array, ignored, weight]
    loss, total = backend.run(_picked, operands, wide, wide, {"axis": axis})
    if reduction != "none":
        axis = tuple(range(len(x._shape)))
        flags = {"axis": axis, "mean": reduction == "mean"}
        loss, total = backend.run(_totals, [loss, total], wide, wide, flags)
    loss = backend.xp.reshape(loss, reduced_shape(x._shape, axis, False))
    return narrowed(loss, x), wrap(total, wide, backend)


def negative_log_likelihood(
    x: Tensor, labels: Tensor, ignored: int, weights: Operand, reduction: str
) -> tuple[Tensor, Tensor]:
    """The loss, and the total weight. `labels` and `weights` have x's shape less the classes."""
    axis = class_axis(x._shape)
    labels = restore(labels, x._shape, axis)
    weights = restore(weights, x._shape, axis) if isinstance(weights, Tensor) else weights
    return _nll_loss(x, positions(x._shape, axis, x._backend), labels, ignored, weights, reduction)
