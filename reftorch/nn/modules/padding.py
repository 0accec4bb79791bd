"""Padding layers. `functional/padding.py` shows what each mode pads with."""

from reftorch.base import errors
from reftorch.core.tensor import Tensor
from reftorch.nn import functional as F
from reftorch.nn.modules.conv import repeated
from reftorch.nn.modules.module import Module
from reftorch.nn.modules.printing import settings
from reftorch.operators.creation import Sizes


class _PadNd(Module):
    """`padding` is one size for all sides, or (before, after) from the last dimension back."""

    __ndim__: int
    __mode__ = "constant"
    value = 0.0

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = repeated(padding, 2 * self.__ndim__)

    def forward(self, input: Tensor) -> Tensor:
        if self.__mode__ == "circular" and input.ndim - self.__ndim__ not in (1, 2):
            wanted = f"{self.__ndim__ + 1}D or {self.__ndim__ + 2}D"
            raise errors.value(type(self).__name__, f"expected {wanted} input, got {input._shape}")
        return F.pad(input, self.padding, self.__mode__, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return settings(self, "padding", "value")


class ConstantPad1d(_ConstantPadNd):
    """Pads a sequence with `value`."""

    __ndim__ = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads an image with `value`."""

    __ndim__ = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads a volume with `value`."""

    __ndim__ = 3


class ZeroPad1d(_PadNd):
    """Pads a sequence with zeros."""

    __ndim__ = 1


class ZeroPad2d(_PadNd):
    """Pads an image with zeros."""

    __ndim__ = 2


class ZeroPad3d(_PadNd):
    """Pads a volume with zeros."""

    __ndim__ = 3


class ReflectionPad1d(_PadNd):
    """Pads a sequence with its mirror image."""

    __ndim__, __mode__ = 1, "reflect"


class ReflectionPad2d(_PadNd):
    """Pads an image with its mirror image."""

    __ndim__, __mode__ = 2, "reflect"


class ReflectionPad3d(_PadNd):
    """Pads a volume with its mirror image."""

    __ndim__, __mode__ = 3, "reflect"


class ReplicationPad1d(_PadNd):
    """Pads a sequence with copies of its border."""

    __ndim__, __mode__ = 1, "replicate"


class ReplicationPad2d(_PadNd):
    """Pads an image with copies of its border."""

    __ndim__, __mode__ = 2, "replicate"


class ReplicationPad3d(_PadNd):
    """Pads a volume with copies of its border."""

    __ndim__, __mode__ = 3, "replicate"


class CircularPad1d(_PadNd):
    """Pads a sequence by wrapping around."""

    __ndim__, __mode__ = 1, "circular"


class CircularPad2d(_PadNd):
    """Pads an image by wrapping around."""

    __ndim__, __mode__ = 2, "circular"


class CircularPad3d(_PadNd):
    """Pads a volume by wrapping around."""

    __ndim__, __mode__ = 3, "circular"
