"""Unfolding and folding with strides, where the reference kernels go by address."""

import itertools

import numpy as np

from reftorch.base.dtypes import Number
from reftorch.base.window import Window
from reftorch.compute.formula import Array


def unfold(images: Array, window: Window, fill: Number) -> Array:
    padded, interior = _canvas(images, window, fill)
    interior[...] = images
    patches = np.array(_taps(padded, window), order="C")
    return patches.reshape(images.shape[0], *window.output, window.taps, images.shape[-1])


def fold(patches: Array, window: Window) -> Array:
    padded, interior = _canvas(patches, window, 0)
    taps = _taps(padded, window)
    # Windows overlap, but one tap never sees a pixel twice, so each += is safe.
    for number, tap in enumerate(itertools.product(*map(range, window.kernel))):
        taps[(..., *tap, slice(None))] += patches[..., number, :]
    return interior


def _canvas(like: Array, window: Window, fill: Number) -> tuple[Array, Array]:
    """An array that reaches as far as the window does, and the image's place in it."""
    sizes, place = [], []
    for size, output, kernel, stride, padding, dilation in zip(*window):
        reach = (output - 1) * stride + (kernel - 1) * dilation + 1
        sizes.append(max(padding + size, reach))
        place.append(slice(padding, padding + size))
    padded = np.full((like.shape[0], *sizes, like.shape[-1]), fill, like.dtype)
    return padded, padded[(slice(None), *place)]


def _taps(padded: Array, window: Window) -> Array:
    """A view of shape (batch, *output, *kernel, channels)."""
    batch_step, *steps, channel_step = padded.strides
    shape = (padded.shape[0], *window.output, *window.kernel, padded.shape[-1])
    sliding = [step * stride for step, stride in zip(steps, window.stride)]
    within = [step * dilation for step, dilation in zip(steps, window.dilation)]
    return np.ndarray(shape, padded.dtype, padded, 0, (batch_step, *sliding, *within, channel_step))
