"""Resizing, by Pillow for PIL images and by `interpolate` for tensors."""

import warnings

from reftorch.base import dtypes, errors
from reftorch.core.tensor import Tensor
from reftorch.nn.functional import interpolate
from reftorch.vision.images import Image, as_floats, dimensions, is_pil_image, rounded_to
from reftorch.vision.transforms.functional.arguments import (
    PILLOW_FILTERS,
    Interpolation,
    InterpolationMode,
    Sizes,
    as_list,
    interpolation_mode,
    pair,
)
from reftorch.vision.transforms.functional.framing import crop

_SMOOTH = (InterpolationMode.BILINEAR, InterpolationMode.BICUBIC, InterpolationMode.LANCZOS)


def resize(
    img: Image,
    size: Sizes,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Image:
    """Resize to (height, width) or, keeping the aspect ratio, the shorter side to one size.

    `max_size` limits the longer side.
    """
    return resized(img, size, interpolation, max_size, antialias, in_bytes=False)


def resized_crop(
    img: Image,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Sizes,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Image:
    """A box of the image, resized."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def resized(
    image: Image,
    size: Sizes,
    interpolation: Interpolation,
    max_size: int | None,
    antialias: bool | None,
    in_bytes: bool,
) -> Image:
    """With `in_bytes`, uint8 is rounded after each direction, as in Pillow, and not just once."""
    _, height, width = dimensions("resize", image)
    mode, target = interpolation_mode(interpolation), _new_size(height, width, size, max_size)
    if target == (height, width):
        return image
    if is_pil_image(image):
        if antialias is False:
            warnings.warn("resize: a PIL image is always antialiased", stacklevel=3)
        return image.resize(target[::-1], PILLOW_FILTERS[mode])
    antialias = bool(antialias) and mode in _SMOOTH
    if in_bytes and image.dtype is dtypes.uint8:
        return _interpolated(image, target, mode, antialias)
    return rounded_to(image.dtype, _interpolated(as_floats(image), target, mode, antialias))


def _interpolated(
    image: Tensor, size: tuple[int, int], mode: InterpolationMode, antialias: bool
) -> Tensor:
    if image.ndim == 4:
        return interpolate(image, size, mode=mode.value, antialias=antialias)
    batch = image.reshape(-1, *dimensions("resize", image))
    return _interpolated(batch, size, mode, antialias).reshape(*image._shape[:-2], *size)


def _new_size(height: int, width: int, size: Sizes, max_size: int | None) -> tuple[int, int]:
    sides = pair("resize", size)
    if len(as_list(size)) == 2:
        if max_size is not None:
            raise errors.value("resize", "max_size needs a size that is a single number")
        return sides
    short = sides[0]
    long = short * max(height, width) // min(height, width)
    if max_size is not None and max_size <= short:
        raise errors.value("resize", f"max_size must be above size {short}, got {max_size}")
    if max_size is not None and long > max_size:
        short, long = max_size * short // long, max_size
    return (long, short) if width <= height else (short, long)
