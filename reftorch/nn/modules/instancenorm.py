"""Instance normalisation."""

import warnings

from reftorch.base import errors
from reftorch.base.dtypes import DType
from reftorch.core.device import DeviceLike
from reftorch.core.tensor import Tensor
from reftorch.nn import functional as F
from reftorch.nn.modules.batchnorm import _NormBase


class _InstanceNorm(_NormBase):
    """Normalises each channel of each sample. If it tracks running averages, eval uses those."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        options = (eps, momentum, affine, track_running_stats, device, dtype)
        super().__init__(num_features, *options, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        is_batch = input.ndim == max(self.__input_ndims__)
        x = input if is_batch else input.unsqueeze(0)
        _check_channels(self, x._shape[1])
        state = (self.running_mean, self.running_var, self.weight, self.bias)
        from_input = self.training or not self.track_running_stats
        out = F.instance_norm(x, *state, from_input, self.momentum or 0.0, self.eps)
        return out if is_batch else out.squeeze(0)


def _check_channels(layer: _InstanceNorm, channels: int) -> None:
    """The number of channels must match only if the layer is `affine`."""
    if channels == layer.num_features:
        return
    name = type(layer).__name__
    problem = f"the layer has num_features={layer.num_features}, and the input {channels} channels"
    if layer.affine:
        raise errors.value(name, problem, f"use nn.{name}({channels}, affine=True)")
    warnings.warn(f"{name}: {problem}", stacklevel=2)


class InstanceNorm1d(_InstanceNorm):
    """Instance normalisation of (channels, length), or of a batch of those."""

    __input_ndims__ = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Instance normalisation of (channels, height, width), or of a batch of those."""

    __input_ndims__ = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Instance normalisation of (channels, depth, height, width), or of a batch of those."""

    __input_ndims__ = (4, 5)
