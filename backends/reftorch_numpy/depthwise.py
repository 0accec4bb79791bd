"""Depthwise convolution, in which each channel has one filter of its own.

There is no matrix for BLAS here, and unfolding would cost more than the arithmetic. So `einsum`
reads the padded images where they lie, with its inner loop along the channels.
"""

import functools

import numpy as np

from reftorch.base.window import Window
from reftorch.compute.convolution import FEW_CHANNELS, is_depthwise
from reftorch.compute.formula import Array
from reftorch_numpy import windows
from reftorch_numpy.parallel import in_parallel

LONGEST_RUN = 2**15  # elements


def applies(images: Array, filters: int, groups: int) -> bool:
    return is_depthwise(images, filters, groups) and groups > FEW_CHANNELS


def convolve(images: Array, weight: Array, window: Window) -> Array:
    pixels, copies = np.moveaxis(images, 1, -1), _pixels_in_a_run(images, window)
    out = np.empty((len(images), *window.output, len(weight)), images.dtype)
    filters = np.tile(np.moveaxis(weight[:, 0], 0, -1).copy(), copies)  # einsum follows the strides
    place, tap = _subscripts(window)

    def of_part(part: slice) -> None:
        taps, sums = _taps(pixels[part], window, copies), _in_runs(out[part], copies)
        np.einsum(f"{place}{tap}z,{tap}z->{place}z", taps, filters, out=sums)

    in_parallel(of_part, windows.parts_of(out))
    return np.moveaxis(out, -1, 1)


def weight_grad(grad: Array, images: Array, window: Window) -> Array:
    pixels, grads = np.moveaxis(images, 1, -1), np.moveaxis(grad, 1, -1)
    copies, (place, tap) = _pixels_in_a_run(images, window), _subscripts(window)

    def of_part(part: slice) -> Array:
        taps, runs = _taps(pixels[part], window, copies), _in_runs(_packed(grads[part]), copies)
        return np.einsum(f"{place}{tap}z,{place}z->{tap}z", taps, runs)

    sums = functools.reduce(np.add, in_parallel(of_part, windows.parts_of(grads)))
    return np.moveaxis(sums.reshape(*window.kernel, copies, -1).sum(-2), -1, 0)[:, None]


def _pixels_in_a_run(images: Array, window: Window) -> int:
    """Without a stride, a whole row of pixels is one run of memory, which makes a longer loop."""
    row = window.output[-1]
    return row if window.stride[-1] == 1 and row * images.shape[1] <= LONGEST_RUN else 1


def _taps(pixels: Array, window: Window, copies: int) -> Array:
    """A view of shape (batch, *output, *kernel, run), where a run has `copies` pixels."""
    canvas = windows.padded(pixels, window, 0, planar=False)
    taps = windows.taps_of(canvas, window, planar=False)
    positions = (*window.output[:-1], window.output[-1] // copies)
    shape = (len(pixels), *positions, *window.kernel, copies * pixels.shape[-1])
    return np.ndarray(shape, taps.dtype, canvas, 0, taps.strides)


def _in_runs(pixels: Array, copies: int) -> Array:
    return pixels.reshape(*pixels.shape[:-2], -1, copies * pixels.shape[-1])


def _packed(pixels: Array) -> Array:
    if pixels.flags.c_contiguous:
        return pixels
    packed = np.empty(pixels.shape, pixels.dtype)
    windows.copy_pixels(packed, pixels)
    return packed


def _subscripts(window: Window) -> tuple[str, str]:
    """For the batch and the positions, and for the taps."""
    ndim = len(window.image)
    return "abcd"[: ndim + 1], "ijk"[:ndim]
