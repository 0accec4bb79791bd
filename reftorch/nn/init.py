"""Ways to fill a parameter before training. Each writes in place and records no history."""

import math
from typing import Any

from reftorch.base import errors
from reftorch.base.names import explain_missing
from reftorch.core.grad_mode import no_grad
from reftorch.core.tensor import Tensor
from reftorch.linalg import qr
from reftorch.operators.creation import eye, zeros_like

__all__ = [
    "calculate_gain",
    "constant_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

Generator = Any

_LINEAR = ["linear", *[f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3)]]
_GAINS = {
    **dict.fromkeys(_LINEAR, 1),
    "sigmoid": 1,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's standard deviation that suits a nonlinearity: sqrt(2) for ReLU.

    For a leaky ReLU of slope `param`, it is `sqrt(2 / (1 + param²))`.
    """
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, (int, float)):
            raise errors.value("calculate_gain", f"the slope must be a number, got {slope!r}")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise errors.value("calculate_gain", f"unknown nonlinearity {nonlinearity!r}")
    return _GAINS[nonlinearity]


@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`."""
    return tensor.fill_(val)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with ones on its diagonal and zeros elsewhere."""
    if tensor.ndim != 2:
        raise errors.value("eye_", f"expected a matrix, got shape {tensor._shape}")
    return tensor.copy_(eye(tensor.size(0), tensor.size(1), device=tensor.device))


@no_grad()
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator = None) -> Tensor:
    """Draw from the uniform distribution on [a, b)."""
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator = None
) -> Tensor:
    """Draw from a normal distribution."""
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator = None,
) -> Tensor:
    """Draw from a normal distribution, truncated to [a, b]."""
    if std <= 0 or a > b:
        raise errors.runtime("trunc_normal_", f"expected std > 0 and a <= b: {std=}, {a=}, {b=}")
    if tensor.is_meta:
        return tensor
    mass = (math.erf((b - mean) / std / 2**0.5) - math.erf((a - mean) / std / 2**0.5)) / 2
    peak = (min(max(mean, a), b) - mean) / std

    def propose() -> tuple[Tensor, Tensor]:
        """Candidates for all the elements, and which of them to reject."""
        if mass > 0.3:
            drawn = normal_(zeros_like(tensor), mean, std, generator)
            return drawn, (drawn < a) | (drawn > b)
        # Few normal draws would land in the range. So use rejection sampling from a uniform.
        drawn = uniform_(zeros_like(tensor), a, b, generator)
        log_density = (peak * peak - ((drawn - mean) / std).square()) / 2
        return drawn, uniform_(zeros_like(tensor), generator=generator).log() > log_density

    values, rejected = propose()
    while rejected.any():
        fresh, rejected_again = propose()
        values, rejected = fresh.where(rejected, values), rejected & rejected_again
    return tensor.copy_(values)


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """How many inputs feed one output, and the reverse. Programs call it by this name."""
    if tensor.ndim < 2:
        raise errors.value("init", f"a weight needs at least 2 dimensions, got {tensor._shape}")
    outputs, inputs, *kernel = tensor._shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator = None) -> Tensor:
    """Draw uniformly from ±`gain * sqrt(6 / (fan_in + fan_out))`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator = None) -> Tensor:
    """Draw from a normal distribution with `std = gain * sqrt(2 / (fan_in + fan_out))`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor)))
    if mode.lower() not in fans:
        raise errors.value("init", f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fans[mode.lower()], 1))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator = None,
) -> Tensor:
    """Draw uniformly from ±`gain * sqrt(3 / fan)`. `a` is the slope of a leaky ReLU."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator = None,
) -> Tensor:
    """Draw from a normal distribution, `std = gain / sqrt(fan)`. `a` is a leaky ReLU's slope."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator = None) -> Tensor:
    """Fill with orthogonal rows of length `gain`, or such columns if there are fewer of those."""
    if tensor.ndim < 2:
        raise errors.value("orthogonal_", f"expected at least 2 dimensions, got {tensor._shape}")
    if tensor.is_meta:
        return tensor
    # Like every random draw, this happens on the host.
    drawn = tensor.new_empty(tensor.flatten(1).shape, device="cpu").normal_(generator=generator)
    is_wide = drawn.size(0) < drawn.size(1)
    Q, R = qr(drawn.T if is_wide else drawn)
    Q = Q * R.diagonal().sign()  # otherwise the factorisation would favour one sign
    return tensor.copy_((Q.T if is_wide else Q).reshape(tensor.shape) * gain)


__getattr__ = explain_missing(__name__)
