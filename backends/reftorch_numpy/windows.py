"""Unfolding and folding with strides, where the reference kernels go by address."""

import itertools
import math

from numpy.lib.stride_tricks import as_strided

from reftorch.base.dtypes import Number
from reftorch.base.window import Window
from reftorch.compute.formula import Array
from reftorch_numpy.blocks import BLOCK_SIZE, empty_in_order
from reftorch_numpy.parallel import available_threads, in_parallel

FEW_CHANNELS = 4


def unfold(images: Array, window: Window, fill: Number, by_tap: bool) -> Array:
    batch, channels, ndim = images.shape[0], images.shape[-1], len(window.image)
    positions, taps = range(1, ndim + 1), range(ndim + 1, 2 * ndim + 1)
    # Copying is fast only in long runs. A few channels make short ones, so they don't go last.
    if by_tap:
        order = (0, *taps, *positions, 2 * ndim + 1)
    elif channels <= FEW_CHANNELS:
        order = (*taps, 2 * ndim + 1, 0, *positions)
    else:
        order = (0, *positions, *taps, 2 * ndim + 1)
    patches = empty_in_order((batch, *window.output, *window.kernel, channels), images.dtype, order)

    def copy(part: slice) -> None:
        padded = images[part]
        if window.sees_padding:
            padded, interior = _canvas(padded, window, not by_tap and channels <= FEW_CHANNELS)
            padded[...] = fill
            interior[...] = images[part]
        patches[part] = _taps(padded, window)

    in_parallel(copy, _parts(patches))
    return patches.reshape(batch, *window.output, window.taps, channels)


def fold(patches: Array, window: Window) -> Array:
    padded, interior = _canvas(patches, window)
    taps = _taps(padded, window)
    sees_each_pixel_once = window.stride == window.kernel and window.reach == padded.shape[1:-1]

    def add(part: slice) -> None:
        if sees_each_pixel_once and set(window.dilation) == {1}:
            taps[part] = patches[part].reshape(taps[part].shape)
            return
        padded[part] = 0
        # Windows overlap, but one tap never sees a pixel twice, so each += is safe.
        for number, tap in enumerate(itertools.product(*map(range, window.kernel))):
            taps[(part, ..., *tap, slice(None))] += patches[part, ..., number, :]

    in_parallel(add, _parts(patches))
    return interior


def _parts(patches: Array) -> list[slice]:
    """Runs of the batch, for threads to share."""
    batch = len(patches)
    count = min(patches.size // BLOCK_SIZE, 4 * available_threads())
    step = max(1, math.ceil(batch / max(count, 1))) if available_threads() > 1 else max(batch, 1)
    return [slice(start, start + step) for start in range(0, batch, step)]


def _canvas(like: Array, window: Window, by_channel: bool = False) -> tuple[Array, Array]:
    """An empty array that reaches as far as the window does, and the image's place in it."""
    shape, last = (like.shape[0], *window.padded, like.shape[-1]), len(window.image) + 1
    order = (0, last, *range(1, last)) if by_channel else range(last + 1)
    padded = empty_in_order(shape, like.dtype, order)
    return padded, padded[(slice(None), *window.interior)]


def _taps(padded: Array, window: Window) -> Array:
    """A view of shape (batch, *output, *kernel, channels)."""
    batch_step, *steps, channel_step = padded.strides
    shape = (padded.shape[0], *window.output, *window.kernel, padded.shape[-1])
    sliding, within = window.strides_over(steps)
    return as_strided(padded, shape, (batch_step, *sliding, *within, channel_step))
