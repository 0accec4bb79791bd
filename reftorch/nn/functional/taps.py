"""Which old pixels make each new one, when a row of pixels is resized.

Pixel i covers the stretch from i to i + 1, so its centre is at i + 0.5. The tables are small, and
are worked out on the cpu, so that every backend picks the same pixels.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.core.tensor import Tensor
from reftorch.operators.creation import arange, tensor


class Row(NamedTuple):
    """One dimension of a resize."""

    old: int
    new: int
    step: float  # from one new pixel to the next, measured in old pixels


class Taps(NamedTuple):
    """Both are (taps, new pixels): a new pixel is the weighted sum down its column."""

    pixels: Tensor
    weights: Tensor


class Filter(NamedTuple):
    radius: int
    weight: Callable[[Tensor], Tensor]  # of a pixel at this distance, which is not negative


def _cubic(slope: float) -> Filter:
    """Keys' cubic convolution. Its curve passes through zero at distance 1, with this slope."""

    def weight(d: Tensor) -> Tensor:
        near = ((slope + 2) * d - (slope + 3)) * d * d + 1
        return near.where(d < 1, slope * (d - 1) * (d.clamp_max(2) - 2) ** 2)

    return Filter(2, weight)


def _lanczos(d: Tensor) -> Tensor:
    angle = math.pi * d
    ripple = 3 * angle.sin() * (angle / 3).sin() / (angle * angle)
    return ripple.masked_fill(d == 0, 1).masked_fill(d >= 3, 0)


TRIANGLE = Filter(1, lambda d: (1 - d).clamp_min(0))
SHARP_CUBIC = _cubic(-0.75)
SOFT_CUBIC = _cubic(-0.5)
LANCZOS = Filter(3, _lanczos)


def _counting(count: int, dtype: DType) -> Tensor:
    return arange(count, dtype=dtype, device="cpu")


def nearest(row: Row, from_centre: bool) -> Tensor:
    """The old pixel under each new one's centre, or else under its left edge."""
    places = (_counting(row.new, dtypes.float32) + 0.5 * from_centre) * row.step
    return places.long().clamp_max(row.old - 1)


def interpolating(row: Row, filter: Filter, align_corners: bool, dtype: DType) -> Taps:
    """The filter, laid over the nearest old pixels. Beyond the border, the last pixel repeats."""
    centre = 0.0 if align_corners else 0.5
    # The step is rounded to the dtype, and then each place once, as by PyTorch's multiply-add.
    step = tensor(row.step, dtype=dtype, device="cpu")
    places = ((_counting(row.new, dtypes.float64) + centre) * step - centre).to(dtype)
    offsets = _counting(2 * filter.radius, dtype).unsqueeze(1) - (filter.radius - 1)
    pixels = places.floor() + offsets
    return Taps(pixels.long().clamp(0, row.old - 1), filter.weight((pixels - places).abs()))


def antialiasing(row: Row, filter: Filter, dtype: DType) -> Taps:
    """When shrinking, the filter is stretched so that it skips no pixel. The border cuts it off."""
    stretch = max(row.step, 1.0)
    reach = filter.radius * stretch
    centres = (_counting(row.new, dtype) + 0.5) * row.step
    start = (centres - reach + 0.5).floor().clamp_min(0)
    stop = (centres + reach + 0.5).floor().clamp_max(row.old)
    pixels = (start + _counting(int((stop - start).max()), dtype).unsqueeze(1)).minimum(stop - 1)
    weights = filter.weight((pixels - centres + 0.5).abs() / stretch)
    # A short column repeats its last pixel, and the copies share its weight. A weight of zero
    # would turn an infinite pixel into NaN.
    is_last = pixels == stop - 1
    weights = (weights / is_last.sum(0)).where(is_last, weights)
    return Taps(pixels.long(), weights / weights.sum(0))


def in_fixed_point(taps: Taps) -> tuple[Taps, int]:
    """Whole weights that fit into 16 bits, and the number that stands for 1. For 8-bit images."""
    # A pixel that repeats at the border has its weights added up before they are rounded.
    rank = taps.pixels - taps.pixels[0]
    weights = taps.weights.new_zeros(rank._shape).scatter_add(0, rank, taps.weights)
    pixels = (taps.pixels[0] + _counting(len(rank), dtypes.int64)[:, None]).minimum(taps.pixels[-1])
    one, largest = 2**22, float(weights.max())
    while largest * one + 0.5 >= 2**15:
        one //= 2
    return Taps(pixels, (weights * one + 0.5 * weights.sign()).int()), one
