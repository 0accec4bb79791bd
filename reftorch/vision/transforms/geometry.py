"""Transforms that resize, crop, pad, flip or rotate an image."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

from reftorch.base import errors
from reftorch.nn.modules.module import Module
from reftorch.nn.modules.printing import settings
from reftorch.operators.creation import tensor
from reftorch.vision.images import Image, dimensions
from reftorch.vision.transforms import draws
from reftorch.vision.transforms import functional as F
from reftorch.vision.transforms.functional.arguments import (
    Fill,
    Interpolation,
    InterpolationMode,
    Sizes,
    interpolation_mode,
    pair,
)
from reftorch.vision.transforms.functional.resizing import resized

Box = tuple[int, int, int, int]  # top, left, height, width

_ATTEMPTS = 10  # at a random box that fits


class Resize(Module):
    """Resizes to (height, width) or, keeping the aspect ratio, the shorter side to one size."""

    _in_bytes = False

    def __init__(
        self,
        size: Sizes,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        pair("Resize", size)
        self.size, self.max_size, self.antialias = size, max_size, antialias
        self.interpolation = interpolation_mode(interpolation)

    def forward(self, img: Image) -> Image:
        how = self.interpolation, self.max_size, self.antialias, self._in_bytes
        return resized(img, self.size, *how)

    def extra_repr(self) -> str:
        rest = settings(self, "max_size", "antialias")
        return f"size={self.size}, interpolation={self.interpolation.value}, {rest}"


class CenterCrop(Module):
    """The middle of the image. One that is too small is padded with zeros."""

    def __init__(self, size: Sizes) -> None:
        super().__init__()
        self.size = pair("CenterCrop", size)

    def forward(self, img: Image) -> Image:
        return F.center_crop(img, self.size)

    def extra_repr(self) -> str:
        return settings(self, "size")


class Pad(Module):
    """Adds a border: all round, (at the sides, above and below), or (left, top, right, bottom)."""

    def __init__(self, padding: Sizes, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Image) -> Image:
        return F.pad(img, self.padding, self.fill, self.padding_mode)

    def extra_repr(self) -> str:
        return settings(self, "padding", "fill", "padding_mode")


class RandomCrop(Module):
    """A part of the image, at a random place, after any padding."""

    def __init__(
        self,
        size: Sizes,
        padding: Sizes | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__()
        self.size = pair("RandomCrop", size)
        self.padding, self.pad_if_needed = padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    @classmethod
    def get_params(cls, img: Image, output_size: tuple[int, int]) -> Box:
        """A random box, for `crop`."""
        _, height, width = dimensions("RandomCrop", img)
        spare = height - output_size[0], width - output_size[1]
        if min(spare) < 0:
            problem = f"cannot take {tuple(output_size)} out of an image of {(height, width)}"
            raise errors.value("RandomCrop", problem, "resize it first, or set pad_if_needed=True")
        return *cls._corner(*spare), *output_size

    @staticmethod
    def _corner(spare_rows: int, spare_columns: int) -> tuple[int, int]:
        if not spare_rows and not spare_columns:
            return 0, 0
        return draws.up_to(spare_rows), draws.up_to(spare_columns)

    def forward(self, img: Image) -> Image:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        _, height, width = dimensions("RandomCrop", img)
        lacking = max(self.size[1] - width, 0), max(self.size[0] - height, 0)
        if self.pad_if_needed and any(lacking):
            img = F.pad(img, lacking, self.fill, self.padding_mode)
        return F.crop(img, *self.get_params(img, self.size))

    def extra_repr(self) -> str:
        return settings(self, "size", "padding")


class RandomResizedCrop(Module):
    """A random part, resized. `scale` bounds its share of the area, `ratio` its width / height."""

    _in_bytes = False

    def __init__(
        self,
        size: Sizes,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        for name, bounds in ("scale", scale), ("ratio", ratio):
            if not isinstance(bounds, Sequence) or len(bounds) != 2:
                raise errors.argument("RandomResizedCrop", f"{name} must be a pair, got {bounds}")
        self.size = pair("RandomResizedCrop", size)
        self.scale, self.ratio, self.antialias = scale, ratio, antialias
        self.interpolation = interpolation_mode(interpolation)

    @staticmethod
    def get_params(img: Image, scale: Sequence[float], ratio: Sequence[float]) -> Box:
        """A random box, for `resized_crop`."""
        _, height, width = dimensions("RandomResizedCrop", img)
        # Log-uniform, so that a ratio is as likely as its inverse.
        logarithms = tensor([float(bound) for bound in ratio], device="cpu").log().tolist()
        for _ in range(_ATTEMPTS):
            area = height * width * draws.uniform(*scale)
            aspect = math.exp(draws.uniform(*logarithms))
            rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < rows <= height and 0 < columns <= width:
                return draws.up_to(height - rows), draws.up_to(width - columns), rows, columns
        # None fitted, so take as much of the middle as `ratio` allows.
        rows, columns = (
            min(height, round(width / min(ratio))),
            min(width, round(height * max(ratio))),
        )
        return (height - rows) // 2, (width - columns) // 2, rows, columns

    def forward(self, img: Image) -> Image:
        part = F.crop(img, *self.get_params(img, self.scale, self.ratio))
        return resized(part, self.size, self.interpolation, None, self.antialias, self._in_bytes)

    def extra_repr(self) -> str:
        scale, ratio = (tuple(round(x, 4) for x in xs) for xs in (self.scale, self.ratio))
        how = f"interpolation={self.interpolation.value}, antialias={self.antialias}"
        return f"size={self.size}, scale={scale}, ratio={ratio}, {how}"


class _RandomFlip(Module):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p

    def extra_repr(self) -> str:
        return settings(self, "p")


class RandomHorizontalFlip(_RandomFlip):
    """Swaps left and right, with probability `p`."""

    def forward(self, img: Image) -> Image:
        return F.hflip(img) if draws.chance(self.p) else img


class RandomVerticalFlip(_RandomFlip):
    """Swaps top and bottom, with probability `p`."""

    def forward(self, img: Image) -> Image:
        return F.vflip(img) if draws.chance(self.p) else img


class RandomRotation(Module):
    """Rotates by a random angle in the range `degrees`. A single number d means (-d, d)."""

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__()
        self.degrees = _range_of_angles(degrees)
        self.interpolation = interpolation_mode(interpolation)
        self.expand, self.center, self.fill = expand, center, fill or 0

    @staticmethod
    def get_params(degrees: Sequence[float]) -> float:
        """A random angle, for `rotate`."""
        return draws.uniform(*degrees)

    def forward(self, img: Image) -> Image:
        angle = self.get_params(self.degrees)
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)

    def extra_repr(self) -> str:
        rest = ["expand", "fill"] if self.center is None else ["expand", "center", "fill"]
        mode = self.interpolation.value
        return f"degrees={self.degrees}, interpolation={mode}, {settings(self, *rest)}"


def _range_of_angles(degrees: Any) -> list[float]:
    bounds: Any = [-degrees, degrees] if isinstance(degrees, Real) else degrees
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        problem = f"degrees must be a positive number or a (low, high) pair, got {degrees}"
        raise errors.value("RandomRotation", problem)
    return [float(bound) for bound in bounds]
