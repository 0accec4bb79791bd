"""The normalisations: which dimensions each one covers, and what it checks."""

from collections.abc import Sequence
from typing import Any

from reftorch.base import dtypes, errors, shapes
from reftorch.base.memory_format import image_strides
from reftorch.base.shapes import Dims, Shape
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import public
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import Operand, check_floating, check_real
from reftorch.nn.functional.layout import like_image
from reftorch.operators import normalization as primitives
from reftorch.operators.normalization import Statistics, mean_and_rstd, moving_average
from reftorch.operators.reductions import count
from reftorch.operators.reshaping import as_own
from reftorch.operators.updates import update


def _check(name: str, input: Tensor, shape: Shape, **companions: Tensor | None) -> None:
    """A 16-bit input may have float32 companions. In `rms_norm`, any dtypes may meet."""
    check_floating(name, input)
    for role, tensor in companions.items():
        if tensor is None:
            continue
        check_real(name, tensor)
        if tensor._shape != shape:
            raise errors.shape(name, f"{role} needs shape {shape}, got {tensor._shape}")
        if name != "rms_norm" and tensor.dtype not in (input.dtype, input.dtype.computed_in):
            raise errors.dtype(name, f"the input is {input.dtype}, but {role} is {tensor.dtype}")


def _affine(weight: Tensor | None, bias: Tensor | None, shape: Shape) -> list[Operand]:
    """The scale and the shift, in a shape that broadcasts against the input."""
    return [
        neutral if tensor is None else tensor if tensor._shape == shape else tensor.reshape(shape)
        for tensor, neutral in ((weight, 1.0), (bias, 0.0))
    ]


def _channels(name: str, input: Tensor) -> int:
    if input.ndim < 2:
        raise errors.shape(name, f"expected a batch and channels, got shape {input._shape}")
    return input._shape[1]


@public
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel: by the batch if `training`, and otherwise by the running statistics.

    Training also moves those, if given, a fraction `momentum` toward the batch's.
    """
    if input._shape == (0,):  # an empty batch, with no dimension of channels
        return input.clone()
    name, channels = "batch_norm", _channels("batch_norm", input)
    if eps < 0 or (training and eps == 0):
        raise errors.value(name, f"eps must be positive, got {eps}")
    running = {"running_mean": running_mean, "running_var": running_var}
    _check(name, input, (channels,), weight=weight, bias=bias, **running)
    statistics = Statistics((0, *range(2, input.ndim)), eps) if training else None
    if statistics is not None:
        mean, rstd = _input_statistics(
            name, input.detach(), statistics, running_mean, running_var, momentum
        )
    else:
        mean, rstd = _running_statistics(name, input, running_mean, running_var, eps)
    strides = image_strides(input._shape, input._layout) if input._strides else None
    affine = _affine(weight, bias, _per_channel(input))
    return primitives.batch_norm(input, mean, rstd, *affine, statistics, strides)


@public
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`batch_norm` of each sample on its own. The running statistics follow their average."""
    name, channels = "instance_norm", _channels("instance_norm", input)
    running = {"running_mean": running_mean, "running_var": running_var}
    _check(name, input, (channels,), weight=weight, bias=bias, **running)
    statistics = Statistics(tuple(range(2, input.ndim)), eps) if use_input_stats else None
    if statistics is not None:
        mean, rstd = _input_statistics(
            name, input.detach(), statistics, running_mean, running_var, momentum
        )
    else:
        mean, rstd = _running_statistics(name, input, running_mean, running_var, eps)
    affine = _affine(weight, bias, _per_channel(input))
    return primitives.instance_norm(input, mean, rstd, *affine, statistics, None)


def _per_channel(x: Tensor) -> Shape:
    return (1, x._shape[1], *[1] * (x.ndim - 2))


def _running_statistics(
    name: str, x: Tensor, running_mean: Tensor | None, running_var: Tensor | None, eps: float
) -> Any:
    """The mean and rstd of the running statistics."""
    if running_mean is None or running_var is None:
        raise errors.runtime(name, "running_mean and running_var are needed outside training")
    fixed = [tensor.detach().reshape(_per_channel(x)) for tensor in (running_mean, running_var)]
    return evaluate(mean_and_rstd, *fixed, eps, dtype=x.dtype.computed_in)


def _input_statistics(
    name: str,
    x: Tensor,
    statistics: Statistics,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
) -> tuple[Tensor, Tensor]:
    """The input's own mean and rstd. The running variance follows the unbiased estimate."""
    n = count(x._shape, statistics.axis)
    if n == 1:
        problem = f"Expected more than 1 value per channel when training, got shape {x._shape}"
        raise errors.value(name, problem)
    mean, rstd, variance = statistics.of(x)
    for running, new, factor in ((running_mean, mean, 1.0), (running_var, variance, n / (n - 1))):
        if running is not None and x.numel():
            average = new if new._shape[0] == 1 else new.mean(0)
            update([running], moving_average, running, average.flatten(), factor, momentum)
    return mean, rstd


def _last_dims(name: str, input: Tensor, normalized_shape: Sequence[int]) -> Shape:
    shape = shapes.integers(name, "normalized_shape", [normalized_shape])
    if not shape or input._shape[-len(shape) :] != shape:
        raise errors.shape(name, f"the input's shape {input._shape} must end in {shape}")
    return tuple(range(input.ndim - len(shape), input.ndim))


@public
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give the last dimensions, of `normalized_shape`, mean 0 and variance 1."""
    statistics = Statistics(_last_dims("layer_norm", input, normalized_shape), eps)
    shape = input._shape[statistics.axis[0] :]
    _check("layer_norm", input, shape, weight=weight, bias=bias)
    mean, rstd, _ = statistics.of(input.detach())
    return primitives.layer_norm(input, mean, rstd, *_affine(weight, bias, shape), statistics, None)


@public
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Give the last dimensions, of `normalized_shape`, a root mean square of 1."""
    axis = _last_dims("rms_norm", input, normalized_shape)
    shape = input._shape[axis[0] :]
    _check("rms_norm", input, shape, weight=weight)
    eps = dtypes.finfo(input.dtype.computed_in).eps if eps is None else eps
    statistics = Statistics(axis, eps, centered=False)
    mean, rstd, _ = statistics.of(input.detach())
    return primitives.rms_norm(input, mean, rstd, *_affine(weight, None, shape), statistics, None)


@public
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give each group of channels, in each sample, mean 0 and variance 1."""
    channels = _channels("group_norm", input)
    if num_groups <= 0 or channels % num_groups:
        raise errors.shape("group_norm", f"{channels} channels can't make {num_groups} groups")
    _check("group_norm", input, (channels,), weight=weight, bias=bias)
    x = input.unflatten(1, (num_groups, channels // num_groups))
    statistics = Statistics(tuple(range(2, x.ndim)), eps)
    mean, rstd, _ = statistics.of(x.detach())
    affine = _affine(weight, bias, (1, *x._shape[1:3], *[1] * (x.ndim - 3)))
    out = primitives.group_norm(x, mean, rstd, *affine, statistics, None)
    return like_image(as_own(out.flatten(1, 2)), input)


@public
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """`input / max(norm(input), eps)`, with the `p`-norm along `dim`."""
    return input / input.norm(p, dim, keepdim=True).clamp_min(eps)
