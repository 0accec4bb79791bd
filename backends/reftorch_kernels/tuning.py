"""Measuring the GPU matmul's tilings on a device, for `reftorch tune`."""

import textwrap
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from reftorch.base import dtypes, errors
from reftorch.compute.backend import HostArray
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import Device
from reftorch_kernels.templates import matmul_gpu, matmul_tiling
from reftorch_kernels.templates.matmul_tiling import Tiling

# The (m, k, n) that stand for each size of product.
TIMED = {"large": (2048, 512, 2048), "medium": (768, 512, 768)}
CHECKED = (131, 37, 134)  # more than a block each way, with ragged edges
SHORTEST_TRIAL, TRIALS = 0.05, 3  # seconds, and how many to take the best of
NOISE = 1.03  # a tiling must be this many times quicker, to replace an earlier one


def tune(device: Device) -> Iterator[str]:
    chosen = {}
    for size, (m, k, n) in TIMED.items():
        yield f"{size.capitalize()} products, timed at {m} x {k} x {n} in float32:"
        least = np.inf
        for tiling in matmul_tiling.candidates(device, size):
            if fault := _fault(device, tiling):
                yield f"  {tiling}: {fault}"
                continue
            seconds = _time(device, tiling, m, k, n)
            yield f"  {tiling}: {2e-9 * m * k * n / seconds:,.1f} GFLOP/s"
            if seconds * NOISE < least:
                least, chosen[size] = seconds, tiling
        if size not in chosen:
            problem = f"no kernel for {size} products works, so nothing was kept"
            raise errors.BackendError(f"{problem}; try another driver for the device")
        yield f"  Chosen: {chosen[size]}"
    try:
        yield f"Kept in {matmul_tiling.keep(device, chosen)}"
    except OSError as error:
        fix = "set REFTORCH_CACHE_DIR to a folder that you can write to"
        raise errors.BackendError(f"the choice can't be kept ({error}); {fix}") from error


def _fault(device: Device, tiling: Tiling) -> str | None:
    """Why this tiling can't be used here, if it can't."""
    a, b = _whole_numbers(*CHECKED)
    try:
        products = [np.asarray(product())[0, 0] for product in _products(device, tiling, a, b)]
    except Exception as error:  # each driver has its own way to refuse a kernel
        return "refused by the driver: " + textwrap.shorten(str(error), 200)
    return None if all(np.array_equal(c, a @ b) for c in products) else "wrong results"


def _time(device: Device, tiling: Tiling, m: int, k: int, n: int) -> float:
    """The seconds for one product, averaged over the layouts."""
    products = _products(device, tiling, *_whole_numbers(m, k, n))

    def trial(repeats: int) -> float:
        device.driver.synchronize()
        start = time.perf_counter()
        for product in products * repeats:
            product()
        device.driver.synchronize()
        return time.perf_counter() - start

    repeats = 1
    while trial(repeats) < SHORTEST_TRIAL:  # which also brings the device's clock up to speed
        repeats *= 2
    return min(trial(repeats) for _ in range(TRIALS)) / (repeats * len(products))


def _products(
    device: Device, tiling: Tiling, a: HostArray, b: HostArray
) -> list[Callable[[], DeviceArray]]:
    """`a @ b` in the three layouts of a linear layer: its forward pass, and its two gradients."""
    left, right, left_t, right_t = (
        device.upload(x, dtypes.float32)[None, None] for x in (a, b, a.T, b.T)
    )
    pairs = [(left, right_t.mT), (left, right), (left_t.mT, right)]
    return [partial(matmul_gpu.multiply_with, tiling, len(b), *pair, None) for pair in pairs]


def _whole_numbers(m: int, k: int, n: int) -> tuple[HostArray, HostArray]:
    """Two matrices of small integers, whose sums are exact in any order."""
    random = np.random.default_rng(0)
    return random.integers(-4, 5, (m, k)), random.integers(-4, 5, (k, n))
