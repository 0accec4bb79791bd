"""Transforms between PIL images and tensors, and between ranges of values."""

from collections.abc import Sequence

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.compute.backend import HostArray
from reftorch.core.tensor import Tensor
from reftorch.nn.modules.module import Module
from reftorch.nn.modules.printing import settings
from reftorch.vision.images import PILImage
from reftorch.vision.transforms import functional as F


class ToTensor:
    """A PIL image or an array as a tensor. uint8 becomes floats from 0 to 1."""

    def __call__(self, pic: PILImage | HostArray) -> Tensor:
        return F.to_tensor(pic)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class PILToTensor:
    """A PIL image as a tensor with the same values."""

    def __call__(self, pic: PILImage) -> Tensor:
        return F.pil_to_tensor(pic)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class ToPILImage:
    """A tensor or an array as a PIL image."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Tensor | HostArray) -> PILImage:
        return F.to_pil_image(pic, self.mode)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({settings(self, 'mode') if self.mode else ''})"


class ConvertImageDtype(Module):
    """Changes the dtype, and rescales the values: 255 in uint8 is 1.0 in a float."""

    def __init__(self, dtype: DType = dtypes.float32) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, image: Tensor) -> Tensor:
        return F.convert_image_dtype(image, self.dtype)


class Normalize(Module):
    """(value - mean) / std, with a mean and a std for each channel."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: Tensor) -> Tensor:
        return F.normalize(tensor, self.mean, self.std, self.inplace)

    def extra_repr(self) -> str:
        return settings(self, "mean", "std")
