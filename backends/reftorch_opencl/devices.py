"""Finding an OpenCL device, or saying what is missing."""

import functools
import importlib
import os
import shutil
import sys
from typing import Any

from reftorch.base import errors
from reftorch.compute.threads import get_num_threads

POCL = "Portable Computing Language"


@functools.cache
def _first_process() -> int:
    return os.getpid()


def check_process() -> None:
    """Refuse a forked child. Even listing the devices ties OpenCL to a process."""
    if os.getpid() != _first_process():
        fix = "keep forked workers on the cpu, or start them with the 'spawn' method"
        raise errors.backend("opencl", "OpenCL hangs in a process made by fork()", fix)


def import_pyopencl() -> Any:
    # PoCL would otherwise compile each kernel again for the first launch, and for large ones.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    os.environ.setdefault("POCL_MAX_PTHREAD_COUNT", str(get_num_threads()))
    try:
        importlib.import_module("pyopencl.tools")
    except ImportError as error:
        fix = 'install the extra: pip install ".[opencl]" in a checkout, or pip install pyopencl'
        raise errors.backend("opencl", f"PyOpenCL can't be imported ({error})", fix) from error
    return sys.modules["pyopencl"]


def available(cl: Any) -> list[Any]:
    """Every device of every platform, GPUs first."""
    check_process()
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # which is how the loader says that there are none
        return []
    found = []
    for platform in platforms:
        try:
            found += platform.get_devices()
        except cl.Error:
            continue
    return sorted(found, key=lambda device: not is_gpu(cl, device))


def is_gpu(cl: Any, device: Any) -> bool:
    """A simulator claims to be of every type at once."""
    return bool(device.type & cl.device_type.GPU) and not device.type & cl.device_type.CPU


def choose(cl: Any, index: int) -> Any:
    found = available(cl)
    if not found:
        fix = (
            "install your GPU's OpenCL driver, or PoCL to run on the CPU "
            "(apt install pocl-opencl-icd, or pip install 'pyopencl[pocl]')"
        )
        raise errors.backend("opencl", "no OpenCL device was found", fix)
    if index >= len(found):
        listed = "; ".join(f"opencl:{i} is {describe(device)}" for i, device in enumerate(found))
        raise errors.backend(f"opencl:{index}", "there is no such device", f"choose one: {listed}")
    if found[index].platform.name == POCL and sys.platform == "linux" and not shutil.which("ld"):
        # PoCL would abort the whole process at the first kernel.
        cause = "PoCL links its kernels with `ld`, which is not on the PATH"
        raise errors.backend("opencl", cause, "install binutils (apt install binutils)")
    return found[index]


def describe(device: Any) -> str:
    return f"{device.name.strip()} ({device.platform.name}, driver {device.driver_version})"
