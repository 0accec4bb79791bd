"""What every loss does last: keep the losses as they are, add them up, or average them."""

import warnings

from reftorch.base import errors, frames
from reftorch.core.record import will_record
from reftorch.core.tensor import Tensor


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """`reduction`, unless one of the two older arguments overrides it."""
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        reduction = "none"
    else:
        reduction = "mean" if size_average is None or size_average else "sum"
    warnings.warn(
        f"size_average and reduce are deprecated; use {reduction=}",
        stacklevel=frames.depth_of_user(),
    )
    return reduction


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


def check_constant(name: str, **weights: Tensor | None) -> None:
    for role, weight in weights.items():
        if will_record(weight):
            raise errors.autograd(f"{name}: {role} has no gradient, so it can't require grad")
