"""All the parameters of a model as one vector, and the way back."""

from collections.abc import Iterable

from reftorch.base import errors
from reftorch.core import transfer
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import public
from reftorch.operators.joining import cat


@public
def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The elements of the parameters, one after another. Gradients flow back to them."""
    return cat([parameter.reshape(-1) for parameter in parameters])


@public
def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter a view of its slice of `vec`."""
    listed, start = list(parameters), 0
    needed = sum(parameter.numel() for parameter in listed)
    if not vec.ndim or len(vec) != vec.numel() or len(vec) < needed:
        problem = f"the parameters need a vector of {needed} elements, got shape {vec._shape}"
        raise errors.shape("vector_to_parameters", problem)
    for parameter in listed:
        part = vec.detach().narrow(0, start, parameter.numel()).view(parameter._shape)
        parameter.data = transfer.move(part, parameter._backend)
        start += parameter.numel()
