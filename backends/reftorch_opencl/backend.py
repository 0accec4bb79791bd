"""The shared kernels, and what OpenCL knows about its devices and their memory."""

from reftorch_kernels.backend import KernelBackend
from reftorch_opencl import devices
from reftorch_opencl.driver import OpenCLDriver


class OpenCLBackend(KernelBackend):
    def __init__(self, index: int, driver: OpenCLDriver, kernel_shape: str | None) -> None:
        super().__init__("opencl", index, driver, kernel_shape)
        self._driver = driver

    def device_count(self) -> int:
        return len(devices.available(self._driver.cl))

    def reset_peak(self) -> None:
        self._driver.peak = self._driver.in_use
