"""Pooling layers, which take the maximum or the average of each window of an image."""

from collections.abc import Callable
from typing import Any

from reftorch.core.tensor import Tensor
from reftorch.nn import functional as F
from reftorch.nn.functional.adaptive import OutputSize
from reftorch.nn.modules.conv import repeated
from reftorch.nn.modules.module import Module
from reftorch.nn.modules.printing import settings
from reftorch.operators.creation import Sizes


class _Pool(Module):
    """Calls `__function__` with the attributes that `__shown__` and `__hidden__` name."""

    __function__: Callable[..., Any]
    __shown__: tuple[str, ...]
    __hidden__: tuple[str, ...] = ()

    def forward(self, input: Tensor) -> Any:
        options = {name: getattr(self, name) for name in (*self.__shown__, *self.__hidden__)}
        return type(self).__function__(input, **options)

    def extra_repr(self) -> str:
        return settings(self, *self.__shown__)


class _MaxPoolNd(_Pool):
    __shown__ = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")
    __hidden__ = ("return_indices",)

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode


class MaxPool1d(_MaxPoolNd):
    """The largest value in each window of a sequence."""

    __function__ = F.max_pool1d


class MaxPool2d(_MaxPoolNd):
    """The largest value in each window of an image."""

    __function__ = F.max_pool2d


class MaxPool3d(_MaxPoolNd):
    """The largest value in each window of a volume."""

    __function__ = F.max_pool3d


class _AvgPoolNd(_Pool):
    __shown__ = ("kernel_size", "stride", "padding")
    __hidden__: tuple[str, ...] = ("ceil_mode", "count_include_pad", "divisor_override")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override


class AvgPool1d(_AvgPoolNd):
    """The average of each window of a sequence."""

    __function__ = F.avg_pool1d
    __hidden__ = ("ceil_mode", "count_include_pad")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        steps = None if stride is None else repeated(stride, 1)
        kernel, margin = repeated(kernel_size, 1), repeated(padding, 1)
        super().__init__(kernel, steps, margin, ceil_mode, count_include_pad)


class AvgPool2d(_AvgPoolNd):
    """The average of each window of an image."""

    __function__ = F.avg_pool2d


class AvgPool3d(_AvgPoolNd):
    """The average of each window of a volume."""

    __function__ = F.avg_pool3d


class _AdaptiveMaxPoolNd(_Pool):
    __shown__ = ("output_size",)
    __hidden__ = ("return_indices",)

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Max pooling of a sequence, to a given length."""

    __function__ = F.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Max pooling of an image, to a given size."""

    __function__ = F.adaptive_max_pool2d


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Max pooling of a volume, to a given size."""

    __function__ = F.adaptive_max_pool3d


class _AdaptiveAvgPoolNd(_Pool):
    __shown__ = ("output_size",)

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Average pooling of a sequence, to a given length."""

    __function__ = F.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Average pooling of an image, to a given size."""

    __function__ = F.adaptive_avg_pool2d


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Average pooling of a volume, to a given size."""

    __function__ = F.adaptive_avg_pool3d
