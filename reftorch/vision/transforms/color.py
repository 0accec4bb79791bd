"""Transforms of colour."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

from reftorch.base import errors
from reftorch.nn.modules.module import Module
from reftorch.nn.modules.printing import settings
from reftorch.vision.images import Image
from reftorch.vision.transforms import draws
from reftorch.vision.transforms import functional as F

Spread = float | Sequence[float] | None


class Grayscale(Module):
    """Converts to grayscale, in one channel or in three."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def forward(self, img: Image) -> Image:
        return F.rgb_to_grayscale(img, self.num_output_channels)

    def extra_repr(self) -> str:
        return settings(self, "num_output_channels")


class ColorJitter(Module):
    """Randomly changes brightness, contrast, saturation and hue, in a random order.

    Each argument is a range (min, max), or a number x for (1 - x, 1 + x), or for hue (-x, x).
    """

    def __init__(
        self, brightness: Spread = 0, contrast: Spread = 0, saturation: Spread = 0, hue: Spread = 0
    ) -> None:
        super().__init__()
        self.brightness = _range("brightness", brightness)
        self.contrast = _range("contrast", contrast)
        self.saturation = _range("saturation", saturation)
        self.hue = _range("hue", hue)

    def forward(self, img: Image) -> Image:
        adjustments = F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue
        ranges = self.brightness, self.contrast, self.saturation, self.hue
        order = draws.order(len(adjustments))
        factors = [None if bounds is None else draws.uniform(*bounds) for bounds in ranges]
        for step in order:
            if (factor := factors[step]) is not None:
                img = adjustments[step](img, factor)
        return img

    def extra_repr(self) -> str:
        return settings(self, "brightness", "contrast", "saturation", "hue")


def _range(name: str, given: Any) -> tuple[float, float] | None:
    """None for an adjustment that is left out, and so draws nothing."""
    neutral, lowest, highest = (0.0, -0.5, 0.5) if name == "hue" else (1.0, 0.0, math.inf)
    if given is None:
        return None
    if isinstance(given, Real):
        low, high = neutral - float(given), neutral + float(given)
        low = low if name == "hue" else max(low, lowest)
    elif isinstance(given, Sequence) and len(given) == 2:
        low, high = map(float, given)
    else:
        raise errors.wrong_type("ColorJitter", name, "a number or a pair", given)
    if not lowest <= low <= high <= highest:
        problem = f"{name}={given} does not give a range between {lowest} and {highest}"
        raise errors.value("ColorJitter", problem)
    return None if low == high == neutral else (low, high)
