"""The two kinds of image: PIL images, and tensors of (..., channels, height, width)."""

import importlib
import sys
from typing import Any

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import DType
from reftorch.core.tensor import Tensor

PILImage = Any  # a PIL.Image.Image
Image = Any  # a PIL image or a tensor. A transform returns the kind that it was given


def pillow(module: str = "Image") -> Any:
    """Import one of Pillow's modules, on first use: programs with only tensors don't need it."""
    try:
        return importlib.import_module(f"PIL.{module}")
    except ImportError as error:
        raise ImportError("images need Pillow: pip install 'reftorch[vision]'") from error


def is_pil_image(value: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def dimensions(operator: str, image: Image) -> tuple[int, int, int]:
    """The channels, height and width. Anything that is not an image is refused."""
    if is_pil_image(image):
        return len(image.getbands()), image.height, image.width
    if not isinstance(image, Tensor):
        problem = f"expected a PIL image or a tensor, not {type(image).__name__}"
        raise errors.argument(operator, problem, "ToTensor() and ToPILImage() convert an array")
    if image.ndim < 2:
        raise errors.argument(operator, f"a tensor of shape {image._shape} is not an image")
    channels, height, width = (1, *image._shape)[-3:]
    return channels, height, width


def white(dtype: DType) -> int:
    """The largest pixel value: 1 for floats, and the dtype's maximum for integers."""
    return 1 if dtype.is_floating_point else dtypes.iinfo(dtype).max


def as_floats(image: Tensor) -> Tensor:
    """The same numbers, in a dtype that is fine enough to mix pixels in."""
    return image if image.dtype is dtypes.float64 else image.float()


def rounded_to(dtype: DType, image: Tensor) -> Tensor:
    """The way back from `as_floats`."""
    if not dtype.is_floating_point:
        limits = dtypes.iinfo(dtype)
        image = image.round().clamp(float(limits.min), float(limits.max))
    return image.to(dtype)
