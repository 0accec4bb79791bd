"""Keeping gradients within bounds."""

from collections.abc import Iterable

from reftorch.base import errors
from reftorch.core.grad_mode import no_grad
from reftorch.core.tensor import Tensor
from reftorch.operators.creation import zeros
from reftorch.operators.joining import stack


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return [parameter.grad for parameter in listed if parameter.grad is not None]


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients down so that, as one vector, their norm is at most `max_norm`.

    Returns the norm that they had.
    """
    gradients, order = _gradients(parameters), float(norm_type)
    if not gradients:
        return zeros(())
    total = stack([gradient.norm(order) for gradient in gradients]).norm(order)
    if error_if_nonfinite and not total.isfinite():
        raise errors.runtime("clip_grad_norm_", f"the gradients' norm is {total.item()}")
    # Multiplying by 1 costs less than asking a device whether there is anything to do.
    factor = (float(max_norm) / (total + 1e-6)).clamp_max(1.0)
    for gradient in gradients:
        gradient.mul_(factor)
    return total


@no_grad()
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamp every element of the gradients to within `clip_value` of zero."""
    for gradient in _gradients(parameters):
        gradient.clamp_(-float(clip_value), float(clip_value))
