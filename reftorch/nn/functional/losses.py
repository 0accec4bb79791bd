"""Losses that compare each element of the input, x, with the same one of the target, y."""

import warnings

from reftorch.base import errors, frames, shapes
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import public
from reftorch.dispatch.operands import check_floating, check_same_dtype
from reftorch.nn.functional.reduction import check_constant, chosen_reduction, reduced
from reftorch.operators import losses as primitives
from reftorch.operators.checks import PROBABILITY, require


def _paired(name: str, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    if input._shape == target._shape:
        return input, target
    shape = shapes.broadcast(name, input._shape, target._shape)
    sizes = f"the input {input._shape} and the target {target._shape} are broadcast to {shape}"
    warnings.warn(
        f"{name}: {sizes}, which is probably a mistake", stacklevel=frames.depth_of_user()
    )
    return input.expand(shape), target.expand(shape)


def _check_same_shape(name: str, input: Tensor, other: Tensor, role: str) -> None:
    if input._shape != other._shape:
        raise errors.value(name, f"the input has shape {input._shape}, but {role} {other._shape}")


def _weighted(name: str, losses: Tensor, weight: Tensor, reduction: str) -> Tensor:
    _check_same_shape(name, losses, weight, "the weight")
    return reduced(name, losses * weight, reduction, weight.sum())


@public
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`abs(input - target)`."""
    x, y = _paired("l1_loss", input, target)
    reduction = chosen_reduction(size_average, reduce, reduction)
    if weight is None:
        return reduced("l1_loss", (x - y).abs(), reduction)
    return _weighted("l1_loss", (x - y).abs(), weight, reduction)


@public
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`(input - target)²`."""
    x, y = _paired("mse_loss", input, target)
    reduction = chosen_reduction(size_average, reduce, reduction)
    if weight is None:
        return primitives.mse_loss(x, y, 0.0, reduction)
    return _weighted("mse_loss", primitives.mse_loss(x, y, 0.0, "none"), weight, reduction)


@public
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """`d² / 2` where `d < delta`, else `delta * (d - delta / 2)`, for `d = abs(input - target)`."""
    if delta <= 0:
        raise errors.runtime("huber_loss", f"delta must be positive, got {delta}")
    x, y = _paired("huber_loss", input, target)
    if weight is None:
        return primitives.huber_loss(x, y, delta, reduction)
    _check_same_shape("huber_loss", x, weight, "the weight")
    return reduced("huber_loss", primitives.huber_loss(x, y, delta, "none") * weight, reduction)


@public
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """`d² / (2 * beta)` where `d < beta`, else `d - beta / 2`, for `d = abs(input - target)`."""
    if beta < 0:
        raise errors.runtime("smooth_l1_loss", f"beta can't be negative, got {beta}")
    x, y = _paired("smooth_l1_loss", input, target)
    reduction = chosen_reduction(size_average, reduce, reduction)
    return (
        primitives.smooth_l1_loss(x, y, beta, reduction)
        if beta
        else l1_loss(x, y, reduction=reduction)
    )


def _check_binary(name: str, input: Tensor, target: Tensor, **weights: Tensor | None) -> None:
    _check_same_shape(name, input, target, "the target")
    if not target.is_floating_point():
        check_floating(name, input)
        raise errors.dtype(name, f"the target must be floating point, not {target.dtype}")
    check_constant(name, **weights)
    for role, weight in weights.items():
        if weight is not None and not shapes.stretches_to(weight._shape, input._shape):
            raise errors.shape(name, f"{role} of shape {weight._shape} doesn't fit {input._shape}")


@public
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-target * log(input) - (1 - target) * log(1 - input)`, for probabilities."""
    name, reduction = "binary_cross_entropy", chosen_reduction(size_average, reduce, reduction)
    _check_binary(name, input, target, weight=weight)
    check_same_dtype(name, input, target)
    for role, x in (("input", input), ("target", target)):
        require(x, PROBABILITY, name, f"all elements of the {role} must be between 0 and 1")
    if weight is None:
        return primitives.binary_cross_entropy(input, target, 0.0, reduction)
    return reduced(
        name, primitives.binary_cross_entropy(input, target, 0.0, "none") * weight, reduction
    )


@public
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`. `pos_weight` scales the positive term."""
    name = "binary_cross_entropy_with_logits"
    reduction = chosen_reduction(size_average, reduce, reduction)
    _check_binary(name, input, target, weight=weight, pos_weight=pos_weight)
    operands = (input, target, 1.0 if pos_weight is None else pos_weight)
    if weight is None:
        return primitives.binary_cross_entropy_with_logits(*operands, reduction)
    return reduced(
        name, primitives.binary_cross_entropy_with_logits(*operands, "none") * weight, reduction
    )


@public
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`. The reduction "batchmean" gives the divergence itself."""
    check_floating("kl_div", input)
    check_floating("kl_div", target)
    reduction = chosen_reduction(size_average, reduce, reduction)
    losses = (
        target.exp() * (target - input) if log_target else target.xlogy(target) - target * input
    )
    if reduction == "batchmean":
        return losses.sum() / (input._shape[0] if input.ndim else 1)
    return reduced("kl_div", losses, reduction)
