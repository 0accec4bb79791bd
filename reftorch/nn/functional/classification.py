"""Losses for choosing one of several classes, which lie along dimension 1 of a batch."""

from typing import Any

from reftorch.base import dtypes, errors, shapes
from reftorch.base.shapes import Shape
from reftorch.compute.formula import Array, Namespace, formula, formula_keeping
from reftorch.core.creation import positions
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import cast, to_device_of
from reftorch.dispatch.declare import public
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import check_floating, check_same_dtype
from reftorch.nn.functional.reduction import check_constant, chosen_reduction, reduced
from reftorch.operators.checks import check_bounds
from reftorch.operators.gather import take
from reftorch.operators.reductions import reduce, restore


@formula_keeping("label", "position")
def _picked(
    xp: Namespace, x: Array, label: Array, position: Array, weight: Array, *, axis: Shape
) -> Array:
    return xp.sum(xp.where(position == label, x, 0.0), axis=axis, keepdims=True) * -weight


@formula_keeping("label", "position")
def _picked_grad(xp: Namespace, grad: Array, label: Array, position: Array, weight: Array) -> Array:
    return xp.where(position == label, grad * -weight, 0.0)


def _class_axis(shape: Shape) -> Shape:
    return (1,) if len(shape) > 1 else (0,)


def _operands(shape: Shape, labels: Tensor, weights: Tensor) -> list[Tensor]:
    """What both formulas need, ready to broadcast against log-probabilities of `shape`."""
    axis = _class_axis(shape)
    classes = positions(shape, axis, labels._backend)
    return [restore(labels, shape, axis), classes, restore(weights, shape, axis)]


def _nll_rule(grad: Tensor, x_shape: Shape, labels: Tensor, weights: Tensor, reduction: str) -> Any:
    if reduction == "none":
        grad = restore(grad, x_shape, _class_axis(x_shape))
    elif reduction == "mean":
        grad = grad / weights.sum()
    return evaluate(_picked_grad, grad, *_operands(x_shape, labels, weights))


@primitive("nll_loss", x=_nll_rule)
def _nll(x: Tensor, labels: Tensor, weights: Tensor, reduction: str) -> Tensor:
    """Each sample has a label and a weight. An ignored one has -1 and 0."""
    operands, axis = _operands(x._shape, labels, weights), _class_axis(x._shape)
    losses = reduce(_picked, x, *operands, axis=axis, keepdim=False, dtype=weights.dtype)
    return cast(reduced("nll_loss", losses, reduction, weights.sum()), x.dtype)


def _check_classes(name: str, input: Tensor, weight: Tensor | None) -> int:
    """The dimension of the classes."""
    check_floating(name, input)
    if not input.ndim:
        raise errors.value(name, "the input needs a dimension for the classes")
    (dim,) = _class_axis(input._shape)
    if weight is not None and weight._shape != (input._shape[dim],):
        problem = f"expected a weight for each of {input._shape[dim]} classes, got {weight._shape}"
        raise errors.shape(name, problem)
    return dim


def _checked_target(name: str, input: Tensor, target: Tensor, dim: int) -> Tensor:
    if input.ndim == 1 and target._shape == (1,):
        target = target.squeeze(0)
    wanted = shapes.replaced(input._shape, dim)
    if target._shape != wanted:
        error = errors.value if target._shape[:1] != wanted[:1] else errors.shape
        problem = f"input {input._shape} needs a target of shape {wanted}, got {target._shape}"
        raise error(name, problem)
    if target.dtype not in (dtypes.int64, dtypes.uint8):
        raise errors.dtype(name, f"classes must be int64, not {target.dtype}; use .long()")
    return to_device_of(name, input, target).long()


@formula
def _unless_ignored(xp: Namespace, target: Array, ignored: Array) -> Array:
    """The targets with a harmless class for the ignored ones, and with -1."""
    return xp.where(target == ignored, 0, target), xp.where(target == ignored, -1, target)


@formula
def _is_counted(xp: Namespace, label: Array) -> Array:
    return label >= 0


def _labels_and_weights(
    name: str, input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor]:
    dim = _check_classes(name, input, weight)
    check_same_dtype(name, input, weight)
    check_constant(name, weight=weight)
    target = _checked_target(name, input, target, dim)
    ignored = shapes.integer(name, "ignore_index", ignore_index)
    check_bounds(name, target, dim, input._shape[dim], ignored=ignored)
    classes, labels = evaluate(_unless_ignored, target, ignored)
    weights = evaluate(_is_counted, labels, dtype=input.dtype.computed_in, compute=dtypes.int64)
    if weight is not None:
        weights = weights * take(to_device_of(name, input, weight), [classes], 0, None)
    return labels, weights


@public
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability that `input` gives each target, times that class's `weight`."""
    labels, weights = _labels_and_weights("nll_loss", input, target, weight, ignore_index)
    return _nll(input, labels, weights, chosen_reduction(size_average, reduce, reduction))


def _weighted_sum(terms: Tensor, weight: Tensor | None, dim: int) -> Tensor:
    if weight is not None:
        terms = terms * weight.view(-1, *[1] * (terms.ndim - dim - 1))
    return terms.sum(dim)


@public
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of the log-softmax of `input`. A target in its shape holds probabilities.

    `label_smoothing` is the share of each target that is spread evenly over all the classes.
    """
    name, reduction = "cross_entropy", chosen_reduction(size_average, reduce, reduction)
    if not 0 <= label_smoothing <= 1:
        raise errors.runtime(name, f"{label_smoothing=} must be between 0 and 1")
    dim = _check_classes(name, input, weight)
    log_probabilities = input.log_softmax(dim)
    even_share = label_smoothing / max(input._shape[dim], 1)

    if target._shape == input._shape:
        if not target.is_floating_point() or ignore_index >= 0:
            problem = "a target in the input's shape must be floating point, with no ignore_index"
            raise errors.runtime(name, problem)
        smoothed = target * (1 - label_smoothing) + even_share if label_smoothing else target
        return reduced(name, -_weighted_sum(log_probabilities * smoothed, weight, dim), reduction)

    labels, weights = _labels_and_weights(name, input, target, weight, ignore_index)
    loss = _nll(log_probabilities, labels, weights, reduction)
    if not label_smoothing:
        return loss
    spread = _weighted_sum(cast(log_probabilities, weights.dtype), weight, dim)
    spread = reduced(name, spread.masked_fill(labels < 0, 0), reduction, weights.sum())
    return loss * (1 - label_smoothing) - cast(spread * even_share, loss.dtype)
