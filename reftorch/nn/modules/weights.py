"""Creating and initialising the weights of layers."""

import math
from collections.abc import Sequence

from reftorch.base.dtypes import DType
from reftorch.core.device import DeviceLike
from reftorch.core.tensor import Tensor
from reftorch.nn import init
from reftorch.nn.modules.module import Module
from reftorch.nn.parameter import Parameter
from reftorch.operators.creation import empty


def add_parameter(
    module: Module,
    name: str,
    shape: Sequence[int],
    device: DeviceLike | None,
    dtype: DType | None,
    wanted: bool = True,
) -> None:
    """Register a parameter that has yet to be filled, or None if it is not `wanted`."""
    parameter = Parameter(empty(shape, device=device, dtype=dtype)) if wanted else None
    module.register_parameter(name, parameter)


def reset_by_fan_in(weight: Tensor, bias: Tensor | None) -> None:
    """Draw both uniformly within ±1 / sqrt(fan_in), as `kaiming_uniform_(a=sqrt(5))` does."""
    init.kaiming_uniform_(weight, a=math.sqrt(5))
    if bias is not None:
        fan_in = math.prod(weight._shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0
        init.uniform_(bias, -bound, bound)


def reset_to_identity(weight: Tensor | None, bias: Tensor | None) -> None:
    """Start a normalisation's scale at 1 and its shift at 0."""
    if weight is not None:
        init.ones_(weight)
    if bias is not None:
        init.zeros_(bias)
