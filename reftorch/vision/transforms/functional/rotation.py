"""Rotating an image, by inverse mapping: each output pixel is sampled where it came from."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from reftorch.base import errors
from reftorch.compute.backend import HostArray
from reftorch.core.tensor import Tensor
from reftorch.operators.creation import as_tensor
from reftorch.vision.images import Image, as_floats, dimensions, is_pil_image, rounded_to
from reftorch.vision.transforms.functional.arguments import (
    PILLOW_FILTERS,
    Fill,
    Interpolation,
    InterpolationMode,
    interpolation_mode,
    per_channel,
    pillow_color,
)

# A point is the complex number x + iy, with y downward, so a rotation is a multiplication.


def rotate(
    img: Image,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Image:
    """Rotate by `angle` degrees, anticlockwise, about the point `center`, an (x, y).

    `expand` makes the result large enough for the whole image.
    """
    channels, height, width = dimensions("rotate", img)
    mode = interpolation_mode(interpolation)
    if is_pil_image(img):
        color = pillow_color("rotate", fill, img)
        return img.rotate(angle, PILLOW_FILTERS[mode], expand, center, fillcolor=color)
    if mode not in (InterpolationMode.NEAREST, InterpolationMode.BILINEAR):
        raise errors.value("rotate", f"a tensor takes nearest or bilinear, not {mode.value}")
    sources = _sources(complex(width, height), angle, expand, center)
    turned, coverage = _sample(as_floats(img), sources, mode)
    if fill is not None:
        background = turned.new_tensor(per_channel("rotate", fill, channels))
        background = background.view(-1, 1, 1) if channels > 1 else background
        turned = turned * coverage + background * (1 - coverage)
    return rounded_to(img.dtype, turned)


def _sources(
    size: complex, angle: float, expand: bool, center: Sequence[float] | None
) -> HostArray:
    """For each new pixel, the old column and row that its middle comes from."""
    back = complex(math.cos(math.radians(angle)), math.sin(math.radians(angle)))
    pivot = size / 2 if center is None else complex(*center)
    width, height = int(size.real), int(size.imag)
    if expand:
        corners = (np.array([0, width, 1j * height, size]) - pivot) * back + pivot
        width, height = _extent(corners.real), _extent(corners.imag)
    points = np.arange(width) + 1j * np.arange(height)[:, None]
    half_pixel, growth = 0.5 + 0.5j, complex(width, height) - size
    sources: HostArray = (points + half_pixel - growth / 2 - pivot) * back + pivot - half_pixel
    return sources


def _extent(coordinates: HostArray) -> int:
    exact = coordinates.round(4)  # or the noise in cos(90°) would add a pixel
    return int(np.ceil(exact.max()) - np.floor(exact.min()))


def _sample(image: Tensor, sources: HostArray, mode: InterpolationMode) -> tuple[Tensor, Tensor]:
    """The image at `sources`, with zeros around it, and how much of each new pixel it covers."""
    height, width = image._shape[-2:]
    pixels, total = image.flatten(-2), image.new_zeros(())
    coverage = np.zeros(sources.shape)
    neighbours = itertools.product(
        _taps(sources.imag, height, mode), _taps(sources.real, width, mode)
    )
    for (row, row_weight), (column, column_weight) in neighbours:
        weight = row_weight * column_weight
        index = as_tensor(row * width + column, device=image.device)
        total = total + pixels[..., index] * _like(image, weight)
        coverage += weight
    return total, _like(image, coverage)


def _taps(at: HostArray, size: int, mode: InterpolationMode) -> list[tuple[HostArray, HostArray]]:
    """Along one direction, the old pixels to mix and their weights. Those outside weigh nothing."""
    if mode is InterpolationMode.NEAREST:
        taps = [(at.round(), np.ones(at.shape))]
    else:
        before = np.floor(at)
        taps = [(before, 1 - (at - before)), (before + 1, at - before)]
    return [
        (index.clip(0, size - 1).astype(np.int64), weight * ((index >= 0) & (index < size)))
        for index, weight in taps
    ]


def _like(image: Tensor, values: HostArray) -> Tensor:
    return as_tensor(values, image.dtype, image.device)
