"""The OpenCL backend: a PyOpenCL driver and the OpenCL C dialect, under the shared kernels."""

from reftorch_kernels.backend import KernelBackend
from reftorch_kernels.dry import DryBackend
from reftorch_opencl import devices
from reftorch_opencl.driver import OpenCLDriver


def create(index: int | None, kernel_variant: str | None = None) -> KernelBackend:
    cl = devices.import_pyopencl()
    index = devices.preferred(cl) if index is None else index
    driver = OpenCLDriver(cl, devices.choose(cl, index))
    return KernelBackend("opencl", index, driver, kernel_variant)


def create_dry(kernel_variant: str) -> DryBackend:
    """For `reftorch.explain.kernel`."""
    return DryBackend("opencl", OpenCLDriver, kernel_variant)
