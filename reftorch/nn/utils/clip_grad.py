"""Keeping gradients within bounds."""

from collections.abc import Iterable

from reftorch.base import errors
from reftorch.base.dtypes import FLOATS
from reftorch.compute.backend import NO_FLAGS
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core.grad_mode import no_grad
from reftorch.core.tensor import Tensor
from reftorch.operators.creation import zeros
from reftorch.operators.joining import stack
from reftorch.operators.updates import joint_norm, update_all


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return [grad for parameter in listed if (grad := parameter.grad) is not None]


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
    total = _total_norm(gradients, order)
    if error_if_nonfinite and not total.isfinite():
        raise errors.runtime("clip_grad_norm_", f"the gradients' norm is {total.item()}")
    # Multiplying by 1 costs less than asking a device whether there is anything to do.
    factor = (float(max_norm) / (total + 1e-6)).clamp_max(1.0)
    update_all([([gradient], _scaled, (gradient, factor), NO_FLAGS) for gradient in gradients])
    return total


@formula
def _scaled(xp: Namespace, gradient: Array, factor: Array) -> Array:
    return gradient * factor


def _total_norm(gradients: list[Tensor], order: float) -> Tensor:
    if order != 2 or not all(gradient._dtype in FLOATS for gradient in gradients):
        return stack([gradient.norm(order) for gradient in gradients]).norm(order)
    alike: dict[object, list[Tensor]] = {}
    for gradient in gradients:
        alike.setdefault((gradient._dtype, gradient._backend), []).append(gradient)
    norms = [joint_norm(*tensors) for tensors in alike.values()]
    return norms[0] if len(norms) == 1 else stack(norms).norm()


@no_grad()
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamp every element of the gradients to within `clip_value` of zero."""
    for gradient in _gradients(parameters):
        gradient.clamp_(-float(clip_value), float(clip_value))
