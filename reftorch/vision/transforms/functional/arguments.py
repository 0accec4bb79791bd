"""The arguments that several transforms share, in each of their spellings."""

import enum
from collections.abc import Sequence
from numbers import Real
from typing import Any

from reftorch.base import errors
from reftorch.vision.images import PILImage


class InterpolationMode(enum.Enum):
    """How a new pixel is made of the old ones around it."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


Interpolation = InterpolationMode | str | int  # an integer is one of Pillow's constants
Sizes = int | Sequence[int]
Fill = float | Sequence[float] | None  # one value, or one for each channel

PILLOW_FILTERS = {
    InterpolationMode.NEAREST: 0,
    InterpolationMode.LANCZOS: 1,
    InterpolationMode.BILINEAR: 2,
    InterpolationMode.BICUBIC: 3,
    InterpolationMode.BOX: 4,
    InterpolationMode.HAMMING: 5,
    InterpolationMode.NEAREST_EXACT: 0,
}


def interpolation_mode(given: Interpolation) -> InterpolationMode:
    for mode, constant in PILLOW_FILTERS.items():
        if given in (mode, mode.value, constant):
            return mode
    raise errors.argument("interpolation", f"expected an InterpolationMode, got {given!r}")


def as_list(given: Any) -> list[Any]:
    return [given] if isinstance(given, Real) else list(given)


def pair(operator: str, size: Sizes) -> tuple[int, int]:
    """(height, width), where a single number stands for both."""
    if not isinstance(size, (Real, Sequence)) or isinstance(size, str):
        raise errors.wrong_type(operator, "size", "a number or a pair", size)
    sides = as_list(size)
    if len(sides) not in (1, 2):
        raise errors.value(operator, f"size must be a number or (height, width), got {size}")
    return int(sides[0]), int(sides[-1])


def per_channel(operator: str, fill: Fill, channels: int) -> list[float]:
    values = as_list(0 if fill is None else fill)
    if len(values) not in (1, channels):
        raise errors.value(operator, f"fill has {len(values)} values, for {channels} channel(s)")
    return values * (channels // len(values))


def pillow_color(operator: str, fill: Fill, picture: PILImage) -> Any:
    values = per_channel(operator, fill, len(picture.getbands()))
    values = values if picture.mode == "F" else [int(value) for value in values]
    return tuple(values) if len(values) > 1 else values[0]
