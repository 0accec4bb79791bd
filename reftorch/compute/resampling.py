"""The reference kernel for resampling, where each new pixel is a weighted sum of a few old ones.

    out[i] = sum(weights[k, i] * x[pixels[k, i]] for each tap k)

That is a product with a sparse matrix, along one axis. Resizing, adaptive pooling and padding by
reflection differ only in their tables.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.base.shapes import Shape, replaced
from reftorch.compute.formula import Array, Namespace, formula, sum_formula

if TYPE_CHECKING:
    from reftorch.compute.backend import Backend, HostArray


@dataclass(frozen=True, eq=False)
class Taps:
    """Two tables on the host, of shape (taps, new pixels). They never change."""

    old: int  # the number of old pixels
    pixels: HostArray
    weights: HostArray | None = None  # None for a single tap that just copies its pixel

    @property
    def new(self) -> int:
        return int(self.pixels.shape[1])


@sum_formula
def weighted_sum(xp: Namespace, x: Array, weight: Array, *, axis: Shape) -> Array:
    return xp.sum(x * weight, axis=axis, keepdims=True)


@formula
def _weighted(xp: Namespace, x: Array, weight: Array) -> Array:
    return x * weight


def resample(backend: Backend, array: Array, axis: int, taps: Taps, dtype: DType) -> Array:
    xp, (outer, old, inner) = backend.xp, around(array.shape, axis)
    pixels = backend.from_host(taps.pixels.ravel(), dtypes.int64)
    seen = xp.take(xp.reshape(array, (outer, old, inner)), pixels, axis=1)
    if taps.weights is not None:
        by_tap = xp.reshape(seen, (outer, *taps.pixels.shape, inner))
        weights = backend.from_host(taps.weights[..., None], dtype)
        seen = backend.run(weighted_sum, [by_tap, weights], dtype, dtype, {"axis": (1,)})
    return xp.reshape(seen, replaced(array.shape, axis, taps.new))


def transposed(backend: Backend, array: Array, axis: int, taps: Taps, dtype: DType) -> Array:
    xp, (outer, new, inner) = backend.xp, around(array.shape, axis)
    shares = xp.reshape(array, (outer, 1, new, inner))
    if taps.weights is not None:
        weights = backend.from_host(taps.weights[..., None], dtype)
        shares = backend.run(_weighted, [shares, weights], dtype, dtype)
    pixels = backend.from_host(taps.pixels.ravel(), dtypes.int64)
    rows = xp.reshape(shares, (outer, taps.pixels.size, inner))
    sums = backend.scatter_add(rows, pixels, taps.old)
    return xp.reshape(sums, replaced(array.shape, axis, taps.old))


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The shape with all the dimensions before `axis` merged, and all those after it."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
