"""Convolution layers, in one, two and three dimensions."""

from collections.abc import Iterable, Sequence

from reftorch.base import errors
from reftorch.base.dtypes import DType
from reftorch.base.shapes import Shape
from reftorch.core.device import DeviceLike
from reftorch.core.tensor import Tensor
from reftorch.nn import functional as F
from reftorch.nn.modules.module import Module
from reftorch.nn.modules.printing import settings
from reftorch.nn.modules.weights import add_parameter, reset_by_fan_in
from reftorch.operators.creation import Sizes
from reftorch.operators.unfold import smallest_image

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


def repeated(value: Sizes, count: int) -> Shape:
    """A setting as a tuple. A single number stands for `count` equal ones."""
    return tuple(value) if isinstance(value, Iterable) else (value,) * count


class _ConvNd(Module):
    __ndim__: int
    transposed = False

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
        self.kernel_size = repeated(kernel_size, self.__ndim__)
        self.stride = repeated(stride, self.__ndim__)
        self.padding = padding if isinstance(padding, str) else repeated(padding, self.__ndim__)
        self.dilation = repeated(dilation, self.__ndim__)
        self.padding_mode = padding_mode
        _check_settings(self)
        self.output_padding = (0,) * self.__ndim__
        rows, columns = (
            (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        )
        add_parameter(self, "weight", (rows, columns // groups, *self.kernel_size), device, dtype)
        add_parameter(self, "bias", (out_channels,), device, dtype, wanted=bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_by_fan_in(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Sizes | str = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, margins(self), self.padding_mode), 0
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self.__ndim__ - 1]
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self.__ndim__, (1,) * self.__ndim__
        usual = {"padding": zeros, "dilation": ones, "output_padding": zeros, "groups": 1}
        unusual = [name for name, value in usual.items() if getattr(self, name, value) != value]
        text = f"{self.in_channels}, {self.out_channels}, "
        text += settings(self, "kernel_size", "stride", *unusual)
        if self.bias is None:
            text += ", bias=False"
        if self.padding_mode != "zeros":
            text += f", padding_mode={self.padding_mode}"
        return text


def _check_settings(layer: _ConvNd) -> None:
    name = type(layer).__name__
    if layer.groups <= 0 or layer.in_channels % layer.groups or layer.out_channels % layer.groups:
        given = settings(layer, "groups", "in_channels", "out_channels")
        raise errors.value(name, f"groups must be positive and divide the channels: {given}")
    if isinstance(layer.padding, str) and layer.padding not in ("same", "valid"):
        raise errors.value(name, f"padding can be 'same' or 'valid', not {layer.padding!r}")
    if layer.padding == "same" and any(step != 1 for step in layer.stride):
        raise errors.value(name, "padding='same' is not possible with a stride")
    if layer.padding_mode not in _PADDING_MODES:
        problem = f"padding_mode must be one of {_PADDING_MODES}, not {layer.padding_mode!r}"
        raise errors.value(name, problem)


def margins(layer: _ConvNd) -> list[int]:
    """The padding as `pad` takes it: before and after, from the last dimension back."""
    if isinstance(layer.padding, str):
        reaches = [gap * (size - 1) for size, gap in zip(layer.kernel_size, layer.dilation)]
        totals = reaches if layer.padding == "same" else [0] * layer.__ndim__
    else:
        totals = [2 * size for size in layer.padding]
    return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]


class Conv1d(_ConvNd):
    """A 1-d convolution (a cross-correlation) of (batch, channels, length)."""

    __ndim__ = 1


class Conv2d(_ConvNd):
    """A 2-d convolution (a cross-correlation) of (batch, channels, height, width)."""

    __ndim__ = 2


class Conv3d(_ConvNd):
    """A 3-d convolution (a cross-correlation) of (batch, channels, depth, height, width)."""

    __ndim__ = 3


class _ConvTransposeNd(_ConvNd):
    """The gradient of a convolution with respect to its input, so it undoes its change of size."""

    transposed = True
    padding: Shape

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        if padding_mode != "zeros" or isinstance(padding, str):
            problem = "the padding must be sizes, and padding_mode must be 'zeros'"
            raise errors.value(type(self).__name__, problem)
        window = (kernel_size, stride, padding, dilation)
        super().__init__(in_channels, out_channels, *window, groups, bias, "zeros", device, dtype)
        self.output_padding = repeated(output_padding, self.__ndim__)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size`, with or without batch and channels, takes the place of output_padding."""
        extra = (
            self.output_padding
            if output_size is None
            else _output_padding_for(self, input, output_size)
        )
        convolve = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self.__ndim__ - 1]
        options = (self.stride, self.padding, extra, self.groups, self.dilation)
        return convolve(input, self.weight, self.bias, *options)


def _output_padding_for(
    layer: _ConvTransposeNd, input: Tensor, output_size: Sequence[int]
) -> Shape:
    """The output padding that gives `output_size`."""
    name, ndim = type(layer).__name__, layer.__ndim__
    if len(output_size) not in (ndim, input.ndim):
        problem = f"output_size needs {ndim} or {input.ndim} values, got {output_size}"
        raise errors.value(name, problem)
    geometry = (layer.kernel_size, layer.stride, layer.padding, layer.dilation)
    smallest = [*map(smallest_image, input._shape[-ndim:], *geometry)]
    extras = tuple(size - least for size, least in zip(output_size[-ndim:], smallest))
    if not all(0 <= extra < step for extra, step in zip(extras, layer.stride)):
        largest = [least + step - 1 for least, step in zip(smallest, layer.stride)]
        problem = f"this input gives sizes from {smallest} to {largest}, not {list(output_size)}"
        raise errors.value(name, problem)
    return extras


class ConvTranspose1d(_ConvTransposeNd):
    """A 1-d transposed convolution of (batch, channels, length)."""

    __ndim__ = 1


class ConvTranspose2d(_ConvTransposeNd):
    """A 2-d transposed convolution of (batch, channels, height, width)."""

    __ndim__ = 2


class ConvTranspose3d(_ConvTransposeNd):
    """A 3-d transposed convolution of (batch, channels, depth, height, width)."""

    __ndim__ = 3
