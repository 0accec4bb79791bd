"""Finding a WebGPU adapter, or saying what is missing."""

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Hashable
from typing import Any

from reftorch.base import errors
from reftorch.compute.threads import get_num_threads
from reftorch_kernels.cards import count_cards

_DRIVERS = {
    "linux": "install your GPU's Vulkan driver, or Mesa's, which can also run on the CPU "
    "(apt install libvulkan1 mesa-vulkan-drivers)",
    "darwin": "use a Mac that has Metal; a virtual machine may not",
}


@functools.cache
def _first_process() -> int:
    return os.getpid()


def check_process() -> None:
    """Refuse a forked child, which would wait for ever for the driver's lost threads."""
    if os.getpid() != _first_process():
        fix = "keep forked workers on the cpu, or start them with the 'spawn' method"
        raise errors.backend("webgpu", "WebGPU hangs in a process made by fork()", fix)


def import_wgpu() -> Any:
    check_process()
    if sys.platform == "linux" and not {"XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT"} & {*os.environ}:
        # With no desktop, Mesa's search for the GPU that has the screen only prints errors.
        os.environ.setdefault("NODEVICE_SELECT", "1")
    os.environ.setdefault("LP_NUM_THREADS", str(get_num_threads()))  # for Mesa's software device
    try:
        wgpu = importlib.import_module("wgpu")
        extras = importlib.import_module("wgpu.backends.wgpu_native.extras")
    except (ImportError, OSError, RuntimeError) as error:  # the last two are about its library
        fix = 'install the extra: pip install ".[webgpu]" in a checkout, or pip install wgpu'
        raise errors.backend("webgpu", f"wgpu can't be imported ({error})", fix) from error
    with contextlib.suppress(RuntimeError):  # too late, if the program already uses wgpu
        extras.set_instance_extras(backends=["Primary"])  # don't start OpenGL
    return wgpu


def available(wgpu: Any) -> list[Any]:
    """The adapters of Vulkan, Metal and Direct3D 12, discrete GPUs first, then other GPUs."""
    found = wgpu.gpu.enumerate_adapters_sync()
    modern = [x for x in found if not x.info["backend_type"].startswith("OpenGL")]
    return sorted(modern, key=lambda x: (not is_gpu(x), is_integrated(x)))


def count(wgpu: Any) -> int:
    """The GPUs, which Windows lists once for each API; or without any, the software adapters."""
    found = available(wgpu)
    return count_cards(map(_model_and_driver, filter(is_gpu, found))) or len(found)


def _model_and_driver(adapter: Any) -> tuple[Hashable, Hashable]:
    info = adapter.info
    return (info["vendor_id"], info["device_id"]), (info["backend_type"], info["description"])


def choose(wgpu: Any, index: int) -> Any:
    found = available(wgpu)
    if not found:
        fix = _DRIVERS.get(sys.platform, "install or update your GPU's driver")
        raise errors.backend("webgpu", "no Vulkan, Metal or Direct3D 12 adapter was found", fix)
    if index >= len(found):
        listed = "; ".join(f"webgpu:{i} is {describe(adapter)}" for i, adapter in enumerate(found))
        raise errors.backend(f"webgpu:{index}", "there is no such device", f"choose one: {listed}")
    return found[index]


def open_device(wgpu: Any, adapter: Any) -> Any:
    """A device with all that the adapter can do, and not just the standard's least."""
    try:
        return adapter.request_device_sync(required_limits=adapter.limits)
    except (wgpu.GPUError, RuntimeError) as error:
        cause = f"{describe(adapter)} failed to start ({error})"
        raise errors.backend("webgpu", cause, "update its driver, or choose another") from error


def is_gpu(adapter: Any) -> bool:
    return str(adapter.info["adapter_type"]).endswith("GPU")


def is_integrated(adapter: Any) -> bool:
    return is_gpu(adapter) and adapter.info["adapter_type"] != "DiscreteGPU"


def describe(adapter: Any) -> str:
    info = adapter.info
    details = ", ".join(filter(None, [info["backend_type"], info["description"]]))
    return f"{info['device']} ({details})"
