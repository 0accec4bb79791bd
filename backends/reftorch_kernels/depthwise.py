"""Depthwise convolution, in which each channel has one filter of its own.

There is no matrix to multiply. It is a formula, on a view of the windows as they overlap.
"""

from reftorch.base.shapes import Shape
from reftorch.base.window import Window
from reftorch.compute.convolution import channels_first, channels_last
from reftorch.compute.resampling import weighted_sum
from reftorch_kernels import formulas
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.manipulation import contiguous, reshape
from reftorch_kernels.templates.convolution_cpu import padded


def convolve(images: DeviceArray, weight: DeviceArray, window: Window) -> DeviceArray:
    xp, ndim = images.device.xp, len(window.image)
    filters = contiguous(channels_last(xp, reshape(weight, (1, weight.shape[0], *window.kernel))))
    sums = _summed(images, filters, window, tuple(range(ndim + 1, 2 * ndim + 1)))
    out: DeviceArray = channels_first(
        xp, reshape(sums, (images.shape[0], *window.output, weight.shape[0]))
    )
    return out


def weight_grad(grad: DeviceArray, images: DeviceArray, window: Window) -> DeviceArray:
    xp, ndim, channels = images.device.xp, len(window.image), images.shape[1]
    grads = contiguous(channels_last(xp, grad))
    along_taps = reshape(grads, (*grads.shape[:-1], *[1] * ndim, channels))
    sums = _summed(images, along_taps, window, tuple(range(ndim + 1)))
    by_channel = channels_first(xp, reshape(sums, (1, *window.kernel, channels)))
    return reshape(by_channel, (channels, 1, *window.kernel))


def _summed(images: DeviceArray, factor: DeviceArray, window: Window, axis: Shape) -> DeviceArray:
    """The windows, of shape (batch, *output, *kernel, channels), times a factor and summed."""
    pixels = padded(channels_last(images.device.xp, images), window)
    batch_step, *steps, _ = pixels.layout.strides
    sliding, within = window.strides_over(steps)
    shape = (images.shape[0], *window.output, *window.kernel, images.shape[1])
    taps, dtype = pixels.view(shape, (batch_step, *sliding, *within, 1)), images.dtype
    operands = [taps, factor]
    sums: DeviceArray = formulas.run(
        taps.device, weighted_sum, operands, dtype, dtype, {"axis": axis}
    )
    return sums
