"""What every loss does last: keep the losses as they are, add them up, or average them."""

import warnings

from reftorch.base import errors, frames
from reftorch.core.record import will_record
from reftorch.core.tensor import Tensor
from reftorch.operators.losses import reduced

__all__ = ["check_constant", "chosen_reduction", "reduced"]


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


def check_constant(name: str, **weights: Tensor | None) -> None:
    for role, weight in weights.items():
        if will_record(weight):
            raise errors.autograd(f"{name}: {role} has no gradient, so it can't require grad")
