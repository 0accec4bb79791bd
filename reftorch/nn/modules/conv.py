"""Convolution layers, in one, two and three dimensions."""

from collections.abc import Iterable

from reftorch.base import errors
from reftorch.base.dtypes import DType
from reftorch.base.shapes import Shape
from reftorch.core.device import DeviceLike
from reftorch.core.tensor import Tensor
from reftorch.nn import functional as F
from reftorch.nn.modules.module import Module
from reftorch.nn.modules.printing import settings
from reftorch.nn.modules.weights import add_parameter, reset_by_fan_in
from reftorch.ops.creation import Sizes

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


def repeated(value: Sizes, count: int) -> Shape:
    """A setting as a tuple. A single number stands for `count` equal ones."""
    return tuple(value) if isinstance(value, Iterable) else (value,) * count


class _ConvNd(Module):
    _ndim: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = repeated(kernel_size, self._ndim)
        self.stride = repeated(stride, self._ndim)
        self.padding = padding if isinstance(padding, str) else repeated(padding, self._ndim)
        self.dilation = repeated(dilation, self._ndim)
        self.padding_mode = padding_mode
        self._check_settings()
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        add_parameter(self, "weight", shape, device, dtype)
        add_parameter(self, "bias", (out_channels,), device, dtype, wanted=bias)
        self.reset_parameters()

    def _check_settings(self) -> None:
        name = type(self).__name__
        if self.groups <= 0 or self.in_channels % self.groups or self.out_channels % self.groups:
            given = settings(self, "groups", "in_channels", "out_channels")
            raise errors.value(name, f"groups must be positive and divide the channels: {given}")
        if isinstance(self.padding, str) and self.padding not in ("same", "valid"):
            raise errors.value(name, f"padding can be 'same' or 'valid', not {self.padding!r}")
        if self.padding == "same" and any(step != 1 for step in self.stride):
            raise errors.value(name, "padding='same' is not possible with a stride")
        if self.padding_mode not in _PADDING_MODES:
            problem = f"padding_mode must be one of {_PADDING_MODES}, not {self.padding_mode!r}"
            raise errors.value(name, problem)

    def reset_parameters(self) -> None:
        reset_by_fan_in(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Sizes | str = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._margins(), self.padding_mode), 0
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self._ndim - 1]
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def _margins(self) -> list[int]:
        """The padding as `pad` takes it: before and after, from the last dimension back."""
        if isinstance(self.padding, str):
            reaches = [gap * (size - 1) for size, gap in zip(self.kernel_size, self.dilation)]
            totals = reaches if self.padding == "same" else [0] * self._ndim
        else:
            totals = [2 * size for size in self.padding]
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]

    def extra_repr(self) -> str:
        usual = {"padding": (0,) * self._ndim, "dilation": (1,) * self._ndim, "groups": 1}
        unusual = [name for name, value in usual.items() if getattr(self, name) != value]
        text = f"{self.in_channels}, {self.out_channels}, "
        text += settings(self, "kernel_size", "stride", *unusual)
        if self.bias is None:
            text += ", bias=False"
        if self.padding_mode != "zeros":
            text += f", padding_mode={self.padding_mode}"
        return text


class Conv1d(_ConvNd):
    """Slides learned filters over (batch, channels, length)."""

    _ndim = 1


class Conv2d(_ConvNd):
    """Slides learned filters over (batch, channels, height, width)."""

    _ndim = 2


class Conv3d(_ConvNd):
    """Slides learned filters over (batch, channels, depth, height, width)."""

    _ndim = 3
