"""Negative log-likelihood losses: logistic, Poisson and Gaussian."""

import math

from reftorch.base import errors, shapes
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import public
from reftorch.dispatch.operands import as_number, check_real
from reftorch.nn.functional.activations import logsigmoid
from reftorch.nn.functional.reduction import chosen_reduction, reduced
from reftorch.operators.checks import TRUE, check_values
from reftorch.operators.losses import at_least


@public
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-log(sigmoid(target * input))`, for targets of 1 and -1."""
    name = "soft_margin_loss"
    if not shapes.stretches_to(target._shape, input._shape):
        raise errors.shape(name, f"a target of shape {target._shape} doesn't fit {input._shape}")
    check_real(name, target)
    losses = -logsigmoid(input * target.to(input.dtype))
    return reduced(name, losses, chosen_reduction(size_average, reduce, reduction))


@public
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross-entropy of logits, averaged over the classes in the last dimension."""
    terms = -(target * logsigmoid(input) + (1 - target) * logsigmoid(-input))
    if weight is not None:
        terms = terms * weight
    reduction = chosen_reduction(size_average, reduce, reduction)
    return reduced("multilabel_soft_margin_loss", terms.sum(-1) / input.size(-1), reduction)


@public
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`rate - target * log(rate)`, where `input` is the rate's logarithm or the rate itself.

    `full` adds Stirling's approximation of `log(target!)`, which doesn't depend on the input.
    """
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        stirling = target * target.log() - target + 0.5 * (2 * math.pi * target).log()
        losses = losses + stirling.masked_fill(target <= 1, 0).to(losses.dtype)
    return reduced("poisson_nll_loss", losses, chosen_reduction(size_average, reduce, reduction))


def _variances(name: str, input: Tensor, var: Tensor | float) -> Tensor:
    """One for each element of `input`, or with a size of 1 along a dimension that shares it."""
    if not isinstance(var, Tensor):
        var = input.new_full(input._shape, as_number(name, var))
    problem = "a variance is negative; keep them positive with softplus or exp"
    check_values(~(var < 0), TRUE, lambda _: errors.value(name, problem))
    if input.ndim and var._shape == input._shape[:-1]:
        return var.unsqueeze(-1)
    shared = [size for size, wanted in zip(var._shape, input._shape) if size != wanted]
    if var.ndim != input.ndim or shared not in ([], [1]):
        wanted = f"{input._shape}, perhaps with one size of 1 or without its last dimension"
        raise errors.value(name, f"var needs shape {wanted}; got {var._shape}")
    return var


@public
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """`(log(var) + (input - target)² / var) / 2`. `full` adds the constant, `log(2π) / 2`."""
    name = "gaussian_nll_loss"
    variances = at_least(_variances(name, input, var), eps)
    losses = 0.5 * (variances.log() + (input - target) ** 2 / variances)
    return reduced(name, losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)
