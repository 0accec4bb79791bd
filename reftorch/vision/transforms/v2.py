"""`transforms.v2`, for one image at a time. Most of its transforms are those of v1."""

from typing import Any

import numpy as np

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import DType
from reftorch.base.names import explain_missing
from reftorch.compute.backend import HostArray
from reftorch.core.tensor import Tensor
from reftorch.nn.modules.module import Module
from reftorch.nn.modules.printing import settings
from reftorch.vision.images import Image, dimensions, is_pil_image
from reftorch.vision.transforms import draws, geometry
from reftorch.vision.transforms import functional as F
from reftorch.vision.transforms.color import ColorJitter, Grayscale
from reftorch.vision.transforms.composition import Compose, Lambda
from reftorch.vision.transforms.conversion import (
    ConvertImageDtype,
    Normalize,
    PILToTensor,
    ToPILImage,
    ToTensor,
)
from reftorch.vision.transforms.functional import InterpolationMode
from reftorch.vision.transforms.functional.conversion import channels_first
from reftorch.vision.transforms.geometry import (
    CenterCrop,
    Pad,
    RandomHorizontalFlip,
    RandomRotation,
    RandomVerticalFlip,
)

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "ConvertImageDtype",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "ToDtype",
    "ToImage",
    "ToPILImage",
    "ToTensor",
]


class ToImage(Module):
    """A PIL image, an array or a tensor as a tensor with channels first, and the same values."""

    def forward(self, image: Image | HostArray) -> Tensor:
        if is_pil_image(image) or isinstance(image, np.ndarray):
            return channels_first("ToImage", image)
        dimensions("ToImage", image)
        result: Tensor = image[None] if image.ndim == 2 else image
        return result


class ToDtype(Module):
    """Changes a tensor's dtype, and with `scale` its range. A PIL image passes unchanged."""

    def __init__(self, dtype: DType, scale: bool = False) -> None:
        super().__init__()
        if not isinstance(dtype, dtypes.DType):
            raise errors.value("ToDtype", f"expected one dtype, got {dtype!r}")
        self.dtype, self.scale = dtype, scale

    def forward(self, image: Image) -> Any:
        if is_pil_image(image):
            return image
        if not isinstance(image, Tensor):
            raise errors.wrong_type("ToDtype", "the image", "a Tensor", image)
        return F.convert_image_dtype(image, self.dtype) if self.scale else image.to(self.dtype)

    def extra_repr(self) -> str:
        return settings(self, "scale")


class Resize(geometry.Resize):
    """As in v1, but a uint8 tensor is resized with Pillow's rounding."""

    _in_bytes = True


class RandomResizedCrop(geometry.RandomResizedCrop):
    """As in v1, but a uint8 tensor is resized with Pillow's rounding."""

    _in_bytes = True


class RandomCrop(geometry.RandomCrop):
    """As in v1, but no random number is drawn for a dimension that the crop fills."""

    @staticmethod
    def _corner(spare_rows: int, spare_columns: int) -> tuple[int, int]:
        top, left = (draws.up_to(spare) if spare else 0 for spare in (spare_rows, spare_columns))
        return top, left


__getattr__ = explain_missing(__name__)
