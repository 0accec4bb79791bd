"""Cropping, padding and flipping, which only move pixels."""

from typing import Any

import numpy as np

from reftorch import nn
from reftorch.base import errors
from reftorch.core.tensor import Tensor
from reftorch.operators.creation import as_tensor
from reftorch.operators.joining import cat
from reftorch.vision.images import Image, PILImage, dimensions, is_pil_image, pillow
from reftorch.vision.transforms.functional.arguments import (
    Fill,
    Sizes,
    as_list,
    pair,
    per_channel,
    pillow_color,
)

_PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


def get_dimensions(img: Image) -> list[int]:
    """[channels, height, width]"""
    return list(dimensions("get_dimensions", img))


def get_image_size(img: Image) -> list[int]:
    """[width, height]"""
    _, height, width = dimensions("get_image_size", img)
    return [width, height]


def hflip(img: Image) -> Image:
    """Swap left and right."""
    dimensions("hflip", img)
    return pillow("ImageOps").mirror(img) if is_pil_image(img) else img.flip(-1)


def vflip(img: Image) -> Image:
    """Swap top and bottom."""
    dimensions("vflip", img)
    return pillow("ImageOps").flip(img) if is_pil_image(img) else img.flip(-2)


def crop(img: Image, top: int, left: int, height: int, width: int) -> Image:
    """A box of the image. Where it sticks out, it holds zeros."""
    _, rows, columns = dimensions("crop", img)
    bottom, right = top + height, left + width
    if is_pil_image(img):
        return img.crop((left, top, right, bottom))
    before, above = max(-left, 0), max(-top, 0)
    border = before, above, max(right - columns, 0), max(bottom - rows, 0)
    whole = pad(img, border) if any(border) else img
    return whole[..., top + above : bottom + above, left + before : right + before]


def center_crop(img: Image, output_size: Sizes) -> Image:
    """The middle of the image. One that is too small is padded with zeros."""
    _, rows, columns = dimensions("center_crop", img)
    height, width = pair("center_crop", output_size)
    return crop(img, _margin(rows - height), _margin(columns - width), height, width)


def _margin(spare: int) -> int:
    """Half of `spare` pixels, rounded as torchvision rounds it."""
    return round(spare / 2) if spare >= 0 else -(-spare // 2)


def pad(img: Image, padding: Sizes, fill: Fill = 0, padding_mode: str = "constant") -> Image:
    """Add a border: all round, (at the sides, above and below), or (left, top, right, bottom)."""
    _, height, width = dimensions("pad", img)
    sides = as_list(padding)
    if len(sides) not in (1, 2, 4):
        raise errors.value("pad", f"padding must have 1, 2 or 4 numbers, got {padding}")
    if padding_mode not in _PADDING_MODES:
        problem = f"padding_mode must be one of {_PADDING_MODES}, got {padding_mode!r}"
        raise errors.value("pad", problem)
    left, top, right, bottom = sides * (4 // len(sides))
    if padding_mode != "constant":
        rows = _sources(height, top, bottom, padding_mode)
        return _picked(img, rows, _sources(width, left, right, padding_mode))
    if not is_pil_image(img):
        return _padded_tensor(img, (left, right, top, bottom), fill)
    size = left + width + right, top + height + bottom
    canvas = pillow().new(img.mode, size, pillow_color("pad", fill, img))
    canvas.paste(img, (left, top))
    return _with_palette_of(img, canvas)


def _padded_tensor(image: Tensor, border: tuple[int, ...], fill: Fill) -> Tensor:
    values = per_channel("pad", fill, dimensions("pad", image)[0])
    if len(set(values)) == 1:
        return nn.functional.pad(image, border, value=values[0])
    planes = zip(image.split(1, -3), values)
    return cat([nn.functional.pad(plane, border, value=value) for plane, value in planes], -3)


def _sources(size: int, before: int, after: int, mode: Any) -> list[int]:
    """Which old position each new one shows. A negative border is cut off first."""
    kept = np.arange(max(-before, 0), size - max(-after, 0))
    positions: list[int] = np.pad(kept, (max(before, 0), max(after, 0)), mode).tolist()
    return positions


def _picked(image: Image, rows: list[int], columns: list[int]) -> Image:
    if not is_pil_image(image):
        image = image.index_select(-2, as_tensor(rows, device=image.device))
        return image.index_select(-1, as_tensor(columns, device=image.device))
    pixels = np.asarray(image)[rows][:, columns]
    packing = "1;8" if image.mode == "1" else image.mode  # NumPy has a byte for each bit
    result = pillow().frombytes(
        image.mode, (len(columns), len(rows)), pixels.tobytes(), "raw", packing
    )
    return _with_palette_of(image, result)


def _with_palette_of(model: PILImage, picture: PILImage) -> PILImage:
    if model.mode == "P":
        picture.putpalette(model.getpalette())
    return picture
