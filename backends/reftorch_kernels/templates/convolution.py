"""Which kernels a convolution gets. Each module has `convolve`, `image_grad` and `weight_grad`."""

from types import ModuleType

from reftorch.base.window import Window
from reftorch.compute.convolution import is_convolution_too
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.templates import convolution_cpu, convolution_gpu, depthwise


def kernels_for(
    x: DeviceArray, channels: int, filters: int, window: Window, groups: int
) -> ModuleType | None:
    """For images or a gradient `x`. None leaves the work to the reference."""
    device, is_empty = x.device, 0 in (x.size, channels, filters, *window.image, *window.output)
    if is_empty or not x.dtype.is_floating_point or x.dtype in device.driver.lacks:
        return None
    if channels == filters == groups and (groups > 1 or device.is_gpu):
        return depthwise
    if device.is_gpu:
        return convolution_gpu
    return convolution_cpu if filters > groups else None  # one filter has no use for tiles


def kernels_for_image_grad(
    grad: DeviceArray, weight: DeviceArray, window: Window, groups: int
) -> ModuleType | None:
    """Without a stride, the reference mostly makes this a forward convolution, which will do."""
    kernels = kernels_for(grad, groups * weight.shape[1], weight.shape[0], window, groups)
    if kernels is convolution_cpu:
        return kernels if convolution_cpu.suits_image_grad(grad, weight, window, groups) else None
    return None if is_convolution_too(weight, window, groups) else kernels
