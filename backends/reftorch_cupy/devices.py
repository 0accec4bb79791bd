"""Finding CuPy and a GPU, or saying what is missing."""

import functools
import importlib
import os
import shutil
from typing import Any

from reftorch.base import errors
from reftorch_cupy import wheels

NO_DEVICE = 100  # the status with which both CUDA and HIP say that the driver sees no GPU
OLDEST_FOR_CUDA_13 = (7, 5)  # a compute capability
AMPERE = 8  # the major one that brought bfloat16 and TF32


@functools.cache
def _first_process() -> int:
    return os.getpid()


def check_process() -> None:
    """Refuse a forked child. Even counting the devices ties the driver to a process."""
    if os.getpid() != _first_process():
        fix = "keep forked workers on the cpu, or start them with the 'spawn' method"
        raise errors.backend("cupy", "a GPU can't be used in a process made by fork()", fix)


def import_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise unusable(f"{name} can't be imported", error) from error


def unusable(problem: str, error: Exception) -> errors.BackendError:
    """The error for a fault in the installation. CuPy's own messages may fill a screen."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip("= ")]
    detail = next((line for line in reversed(lines) if "Error" in line), " ".join(lines[:1]))
    return errors.backend("cupy", f"{problem} ({detail})", wheels.fix())


def count(cupy: Any) -> int:
    check_process()
    try:
        return int(cupy.cuda.runtime.getDeviceCount())
    except cupy.cuda.runtime.CUDARuntimeError as error:
        if error.status == NO_DEVICE:
            return 0
        raise unusable("CuPy found no driver that suits it", error) from error


def check(cupy: Any, index: int) -> None:
    """Refuse a device that is missing, or that kernels can't be compiled for."""
    found, runtime = count(cupy), cupy.cuda.runtime
    if not found:
        fix = "see that nvidia-smi or rocm-smi lists it, and CUDA_VISIBLE_DEVICES doesn't hide it"
        raise errors.backend("cupy", "the driver sees no GPU", fix)
    if index >= found:
        listed = "; ".join(f"cupy:{i} is {describe(cupy, i)}" for i in range(found))
        raise errors.backend(f"cupy:{index}", "there is no such device", f"choose one: {listed}")
    properties = runtime.getDeviceProperties(index)
    is_old = (properties["major"], properties["minor"]) < OLDEST_FOR_CUDA_13
    if is_old and not runtime.is_hip and runtime.runtimeGetVersion() >= 13000:
        cause = f"CUDA 13 can't compile for {properties['name'].decode()}"
        raise errors.backend(f"cupy:{index}", cause, wheels.install(wheels.CUDA_12))
    if runtime.is_hip and not shutil.which("hipcc"):
        cause = "hipcc is not on the PATH, and CuPy asks it where ROCm's headers are"
        raise errors.backend("cupy", cause, f"add {wheels.rocm_home() / 'bin'} to the PATH")
    try:
        cupy.cuda.nvrtc.getVersion()
    except (ImportError, RuntimeError) as error:
        raise unusable("the run-time compiler can't be loaded", error) from error


def has_bfloat16_and_tf32(cupy: Any, index: int) -> bool:
    """Whether its BLAS multiplies in them. CuPy passes neither on to hipBLAS."""
    runtime = cupy.cuda.runtime
    return not runtime.is_hip and runtime.getDeviceProperties(index)["major"] >= AMPERE


def describe(cupy: Any, index: int) -> str:
    runtime = cupy.cuda.runtime
    name = runtime.getDeviceProperties(index)["name"].decode()
    version = runtime.driverGetVersion()
    platform = "ROCm" if runtime.is_hip else f"CUDA {version // 1000}.{version % 1000 // 10}"
    return f"{name} ({platform}, CuPy {cupy.__version__})"
