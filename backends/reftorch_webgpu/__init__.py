"""The WebGPU backend: a wgpu driver and the WGSL dialect, under the shared kernels."""

from reftorch_kernels.backend import KernelBackend
from reftorch_kernels.dry import DryBackend
from reftorch_webgpu import adapters
from reftorch_webgpu.driver import WebGPUDriver


def create(index: int | None) -> KernelBackend:
    wgpu = adapters.import_wgpu()
    driver = WebGPUDriver(wgpu, adapters.choose(wgpu, index or 0))
    return KernelBackend("webgpu", index or 0, driver)


def create_dry(kernel_variant: str) -> DryBackend:
    """For `reftorch.explain.kernel`."""
    return DryBackend("webgpu", WebGPUDriver, kernel_variant)
