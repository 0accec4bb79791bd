"""The sizes of the GPU matmul's blocks and tiles, and which of them a product gets."""

import functools
import json
from typing import NamedTuple

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch_kernels import cache
from reftorch_kernels.device import Device
from reftorch_kernels.templates.matmul_blocks import ceil

ENOUGH = 2**15  # work-items, to keep a large GPU busy
SHORTEST_SPAN = 1024  # of K: a shorter sum is over before a second launch could pay
MOST_PADDING = 1.25  # how much more than the small blocks the larger ones may cover
REVISION = 1  # of the kernel; raise it when a change makes earlier measurements stale


class Tiling(NamedTuple):
    """A work-group computes a block of the result, and each of its members a tile of that."""

    rows: int
    columns: int
    tile_rows: int  # the sides of a tile are multiples of four
    tile_columns: int
    depth: int  # the steps along K that shared memory holds
    unroll: int  # how many of those are written out in the source

    def __str__(self) -> str:
        return "block {}x{}, tile {}x{}, depth {}, unroll {}".format(*self)

    @property
    def members(self) -> int:
        return self.rows * self.columns // (self.tile_rows * self.tile_columns)

    def blocks(self, m: int, n: int) -> int:
        return ceil(m, self.rows) * ceil(n, self.columns)

    def fits(self, device: Device, dtype: DType) -> bool:
        """Whether a work-group can be this large, and hold two slabs with their padding."""
        shared = self.depth * (self.rows + self.columns + 8) * max(dtype.itemsize, 4)
        return self.members <= device.driver.largest_group and shared <= device.driver.shared_bytes


SMALL = Tiling(32, 32, 4, 4, 16, 16)
# What `reftorch tune` tries for each size of product. The default is the first that fits.
CANDIDATES = {
    "large": [
        Tiling(128, 128, 8, 8, 8, 8),
        Tiling(128, 128, 8, 8, 16, 16),
        Tiling(128, 128, 8, 8, 16, 4),
        Tiling(128, 64, 8, 8, 8, 8),
        Tiling(128, 64, 8, 4, 16, 16),
        Tiling(64, 64, 8, 8, 8, 8),
        Tiling(64, 64, 4, 4, 16, 16),
    ],
    "medium": [
        Tiling(64, 64, 4, 4, 16, 16),
        Tiling(64, 64, 4, 4, 16, 4),
        Tiling(64, 64, 8, 4, 8, 8),
        Tiling(64, 64, 8, 8, 8, 8),
        Tiling(64, 32, 4, 4, 16, 16),
    ],
}


def candidates(device: Device, size: str, dtype: DType = dtypes.float32) -> list[Tiling]:
    return [tiling for tiling in CANDIDATES[size] if tiling.fits(device, dtype)]


@functools.lru_cache(maxsize=4096)
def choose(
    device: Device, dtype: DType, batches: int, m: int, k: int, n: int
) -> tuple[Tiling, int]:
    """The tiling for a product, and the span of K that one work-group sums.

    A large block loads least for each product, but leaves few work-items. So take the largest
    that still fills the device. Only if none does, fill it by cutting K into spans (split-K).
    """

    def work_items(tiling: Tiling) -> int:
        return batches * tiling.blocks(m, n) * tiling.members

    def area(tiling: Tiling) -> int:
        return tiling.blocks(m, n) * tiling.rows * tiling.columns

    most_spans = max(k // SHORTEST_SPAN, 1)
    snug = [t for t in _tilings(device, dtype) if area(t) <= MOST_PADDING * area(SMALL)]
    filling = (t for spans in (1, most_spans) for t in snug if work_items(t) * spans >= ENOUGH)
    tiling = next(filling, SMALL)
    spans = min(most_spans, ceil(ENOUGH, work_items(tiling)))
    if iterations := device.driver.longest_loop:  # a step along K takes less than one
        spans = max(spans, ceil(k, iterations))
    return tiling, ceil(k, spans * tiling.depth) * tiling.depth


def _tilings(device: Device, dtype: DType) -> list[Tiling]:
    """Those in use, from large to small. Other dtypes than float32 need more registers."""
    if dtype is not dtypes.float32:
        return [*candidates(device, "medium", dtype)[:1], SMALL]
    return [*in_use(device).values(), SMALL]


@functools.cache
def in_use(device: Device) -> dict[str, Tiling]:
    """For each size of product, the tiling that `reftorch tune` chose, or else the default."""
    saved = json.loads(cache.load("tuning", _key(device)) or "{}")
    return {
        size: next((tiling for tiling in fitting if str(tiling) == saved.get(size)), fitting[0])
        for size in CANDIDATES
        if (fitting := candidates(device, size))
    }


def keep(device: Device, chosen: dict[str, Tiling]) -> str:
    """Use these tilings from now on, in later processes too. Returns the path of their file."""
    text = json.dumps({size: str(tiling) for size, tiling in chosen.items()})
    path = cache.save("tuning", _key(device), text.encode())
    in_use.cache_clear()
    choose.cache_clear()
    return str(path)


def _key(device: Device) -> str:
    """A device's description names its driver's version too."""
    return f"matmul {REVISION} on {device.name}: {device.driver.description}"
