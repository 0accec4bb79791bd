"""Which old pixels make each new one, when a row of pixels is resized or padded.

Pixel i covers the stretch from i to i + 1, so its centre is at i + 0.5. The tables are small, and
are worked out on the host, so that every backend picks the same pixels.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from reftorch.base.dtypes import DType
from reftorch.compute.backend import HostArray
from reftorch.compute.resampling import Taps

F = TypeVar("F", bound=Callable[..., Any])

LONGEST_REMEMBERED = 2**15  # pixels


class Row(NamedTuple):
    """One dimension of a resize."""

    old: int
    new: int
    step: float = 1.0  # from one new pixel to the next, measured in old pixels


class Filter(NamedTuple):
    radius: int
    weight: Callable[[HostArray], HostArray]  # of a pixel at this distance, which is not negative


def _cubic(slope: float) -> Filter:
    """Keys' cubic convolution. Its curve passes through zero at distance 1, with this slope."""

    def weight(d: HostArray) -> HostArray:
        near = ((slope + 2) * d - (slope + 3)) * d * d + 1
        return np.where(d < 1, near, slope * (d - 1) * (np.minimum(d, 2) - 2) ** 2)

    return Filter(2, weight)


TRIANGLE = Filter(1, lambda d: np.maximum(1 - d, 0))
SHARP_CUBIC = _cubic(-0.75)
SOFT_CUBIC = _cubic(-0.5)
LANCZOS = Filter(3, lambda d: np.where(d < 3, np.sinc(d) * np.sinc(d / 3), 0))


def _remembered(table_of: F) -> F:
    """Most programs ask for the same few tables at every step. Long ones take too much memory."""
    cached = functools.lru_cache(maxsize=64)(table_of)

    @functools.wraps(table_of)
    def table(row: Row, *options: Any) -> Any:
        is_short = row.old + row.new <= LONGEST_REMEMBERED
        return (cached if is_short else table_of)(row, *options)

    return cast(F, table)


@_remembered
def nearest(row: Row, from_centre: bool) -> Taps:
    """The old pixel under each new one's centre, or else under its left edge."""
    places = (np.arange(row.new, dtype=np.float32) + 0.5 * from_centre) * row.step
    return Taps(row.old, np.minimum(places.astype(np.int64), row.old - 1)[None])


@_remembered
def interpolating(row: Row, filter: Filter, align_corners: bool, dtype: DType) -> Taps:
    """The filter, laid over the nearest old pixels. Beyond the border, the last pixel repeats."""
    centre = 0.0 if align_corners else 0.5
    # The step is rounded to the dtype, and then each place once, as by PyTorch's multiply-add.
    step = np.array(row.step, dtype.name)
    places = ((np.arange(row.new) + centre) * step - centre).astype(dtype.name)
    offsets = np.arange(1 - filter.radius, 1 + filter.radius, dtype=dtype.name)[:, None]
    pixels = np.floor(places) + offsets
    weights = filter.weight(np.abs(pixels - places))
    return Taps(row.old, pixels.astype(np.int64).clip(0, row.old - 1), weights)


@_remembered
def antialiasing(row: Row, filter: Filter, dtype: DType) -> Taps:
    """When shrinking, the filter is stretched so that it skips no pixel. The border cuts it off."""
    stretch = max(row.step, 1.0)
    reach = filter.radius * stretch
    centres = (np.arange(row.new, dtype=dtype.name) + 0.5) * row.step
    start = np.maximum(np.floor(centres - reach + 0.5), 0)
    stop = np.minimum(np.floor(centres + reach + 0.5), row.old)
    pixels, copies = _from_start_to_stop(start, stop)
    weights = filter.weight(np.abs(pixels - centres + 0.5) / stretch) / copies
    return Taps(row.old, pixels.astype(np.int64), weights / weights.sum(0))


def _from_start_to_stop(start: HostArray, stop: HostArray) -> tuple[HostArray, HostArray]:
    """A column of pixels for each new one, and how many times each is in its column.

    A short column repeats its last pixel, and the copies share its weight. A weight of zero would
    turn an infinite pixel into NaN.
    """
    ranks = np.arange((stop - start).max(), dtype=start.dtype)[:, None]
    pixels = np.minimum(start + ranks, stop - 1)
    is_last = pixels == stop - 1
    return pixels, np.where(is_last, is_last.sum(0, dtype=start.dtype), 1)


@_remembered
def adaptive(row: Row) -> tuple[Taps, Taps, HostArray]:
    """Adaptive pooling's windows: their sums, their pixels side by side, and their lengths."""
    edges = np.arange(row.new + 1) * row.old
    start, stop = edges[:-1] // row.new, -(-edges[1:] // row.new)
    pixels, copies = _from_start_to_stop(start, stop)
    return Taps(row.old, pixels, 1 / copies), Taps(row.old, pixels.T.reshape(1, -1)), stop - start


@_remembered
def padding(row: Row, before: int, mode: str, kept: range) -> Taps:
    """The pixel that each place of a padded row copies. Circular padding repeats those `kept`."""
    last, places = row.old - 1, np.arange(-before, row.new - before)[None]
    if mode == "replicate":
        return Taps(row.old, places.clip(0, last))
    if mode == "reflect":
        return Taps(row.old, last - np.abs(last - np.abs(places)))
    return Taps(row.old, kept.start + (places - kept.start) % len(kept))


@functools.lru_cache(maxsize=16)
def in_fixed_point(taps: Taps) -> tuple[Taps, int]:
    """Whole weights that fit into 16 bits, and the number that stands for 1. For 8-bit images."""
    assert taps.weights is not None
    # A pixel that repeats at the border has its weights added up before they are rounded.
    first, weights = taps.pixels[0], np.zeros_like(taps.weights)
    np.add.at(weights, (taps.pixels - first, np.arange(taps.new)), taps.weights)
    pixels = np.minimum(first + np.arange(len(weights))[:, None], taps.pixels[-1])
    one, largest = 2**22, float(weights.max())
    while largest * one + 0.5 >= 2**15:
        one //= 2
    return Taps(taps.old, pixels, (weights * one + 0.5 * np.sign(weights)).astype(np.int32)), one
