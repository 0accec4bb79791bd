"""The backend for NVIDIA's and AMD's GPUs: CuPy's memory, and our kernels in CUDA and HIP."""

import os

from reftorch.base import errors
from reftorch_cupy import devices
from reftorch_cupy.backend import MATMULS, CupyBackend
from reftorch_cupy.driver import CupyDriver
from reftorch_kernels.dry import DryBackend


def create(index: int | None) -> CupyBackend:
    matmul = os.environ.get("REFTORCH_MATMUL", "").strip().lower() or "blas"
    if matmul not in MATMULS:
        fix = f"set it to {' or '.join(MATMULS)}, or leave it unset"
        raise errors.backend("cupy", f"REFTORCH_MATMUL is {matmul!r}", fix)
    cupy = devices.import_module("cupy")
    devices.check(cupy, index or 0)
    xp = devices.import_module("array_api_compat.cupy")
    return CupyBackend(CupyDriver(cupy, index or 0), xp, matmul)


def create_dry(kernel_variant: str) -> DryBackend:
    """For `reftorch.explain.kernel`."""
    return DryBackend("cupy", CupyDriver, kernel_variant)
