"""Unfolding and folding with strides, where the reference kernels go by address."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import as_strided

from reftorch.base.dtypes import Number
from reftorch.base.window import Window
from reftorch.compute.formula import Array


def unfold(images: Array, window: Window, fill: Number, by_tap: bool) -> Array:
    padded = images
    if window.sees_padding:
        padded, interior = _canvas(images, window, fill)
        interior[...] = images
    taps, batch, channels = _taps(padded, window), images.shape[0], images.shape[-1]
    if not by_tap:
        return np.array(taps, order="C").reshape(batch, *window.output, window.taps, channels)
    ndim = len(window.image)
    order = (0, *range(ndim + 1, 2 * ndim + 1), *range(1, ndim + 1), -1)
    patches = np.array(taps.transpose(order), order="C")
    return np.moveaxis(patches.reshape(batch, window.taps, *window.output, channels), 1, -2)


def fold(patches: Array, window: Window) -> Array:
    padded, interior = _canvas(patches, window, 0)
    taps = _taps(padded, window)
    # Windows overlap, but one tap never sees a pixel twice, so each += is safe.
    for number, tap in enumerate(itertools.product(*map(range, window.kernel))):
        taps[(..., *tap, slice(None))] += patches[..., number, :]
    return interior


def _canvas(like: Array, window: Window, fill: Number) -> tuple[Array, Array]:
    """An array that reaches as far as the window does, and the image's place in it."""
    place = [slice(before, before + size) for before, size in zip(window.padding, window.image)]
    sizes = [max(cut.stop, reach) for cut, reach in zip(place, window.reach)]
    padded = np.full((like.shape[0], *sizes, like.shape[-1]), fill, like.dtype)
    return padded, padded[(slice(None), *place)]


def _taps(padded: Array, window: Window) -> Array:
    """A view of shape (batch, *output, *kernel, channels)."""
    batch_step, *steps, channel_step = padded.strides
    shape = (padded.shape[0], *window.output, *window.kernel, padded.shape[-1])
    sliding = [step * stride for step, stride in zip(steps, window.stride)]
    within = [step * dilation for step, dilation in zip(steps, window.dilation)]
    return as_strided(padded, shape, (batch_step, *sliding, *within, channel_step))
