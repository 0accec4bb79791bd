"""Unfolding and folding with strides, where the reference kernels go by address.

Images here have the shape (batch, *image, channels). They are planar if, in memory, each channel
is a plane of its own. NumPy is quick only along long runs, so the order in memory matters.
"""

import itertools
import math

import numpy as np

from reftorch.base.dtypes import Number
from reftorch.base.window import Window
from reftorch.compute.convolution import FEW_CHANNELS
from reftorch.compute.formula import Array
from reftorch_numpy.blocks import BLOCK_SIZE, empty_in_order
from reftorch_numpy.parallel import available_threads, in_parallel

CACHE_LINE, ALIASING_STRIDE = 64, 1024  # bytes


def unfold(images: Array, window: Window, fill: Number, by_tap: bool) -> Array:
    batch, channels, ndim = images.shape[0], images.shape[-1], len(window.image)
    positions, taps, channel = range(1, ndim + 1), range(ndim + 1, 2 * ndim + 1), 2 * ndim + 1
    planar = channels <= FEW_CHANNELS or (by_tap and _is_planar(images, -2))
    if by_tap:
        order = (0, *taps, channel, *positions) if planar else (0, *taps, *positions, channel)
    else:
        order = (*taps, channel, 0, *positions) if planar else (0, *positions, *taps, channel)
    patches = empty_in_order((batch, *window.output, *window.kernel, channels), images.dtype, order)

    def copy(part: slice) -> None:
        patches[part] = taps_of(padded(images[part], window, fill, planar), window, planar)

    if patches.size:
        in_parallel(copy, parts_of(patches))
    return patches.reshape(batch, *window.output, window.taps, channels)


def fold(patches: Array, window: Window) -> Array:
    # Where a single copy does it all, the result may as well lie as a convolution's does.
    planar = _is_planar(patches, -3) and (
        patches.shape[-1] <= FEW_CHANNELS or not window.tiles_image
    )
    canvas = _canvas(patches, window, planar)
    taps = taps_of(canvas, window, planar)

    def add(part: slice) -> None:
        if window.tiles_image:
            taps[part] = patches[part].reshape(taps[part].shape)
            return
        canvas[part] = 0
        # Windows overlap, but one tap never sees a pixel twice, so each += is safe.
        for number, tap in enumerate(itertools.product(*map(range, window.kernel))):
            taps[(part, ..., *tap, slice(None))] += patches[part, ..., number, :]

    in_parallel(add, parts_of(patches))
    return canvas[(slice(None), *window.interior)]


def padded(images: Array, window: Window, fill: Number, planar: bool) -> Array:
    """The images with all the padding that the window needs, in one block of memory."""
    if window.sees_padding:
        canvas = _canvas(images, window, planar)
        canvas[...] = fill
        copy_pixels(canvas[(slice(None), *window.interior)], images)
        return canvas
    if _as_in_memory(images, planar).flags.c_contiguous:
        return images
    canvas = _canvas(images, window, planar)
    copy_pixels(canvas, images)
    return canvas


def copy_pixels(destination: Array, images: Array) -> None:
    """Planes of 32 x 32 floats, say, all map to the same sets of the cache.

    Reading across them is then four times slower than moving them apart first.
    """
    is_aliased = images.strides[-1] % ALIASING_STRIDE == 0 and images.shape[-1] > FEW_CHANNELS
    if is_aliased and not _is_planar(destination, -2):
        planes = _as_in_memory(images, planar=True)
        area = math.prod(planes.shape[2:])
        room = np.empty((*planes.shape[:2], area + CACHE_LINE // images.itemsize), images.dtype)
        apart = room[..., :area].reshape(planes.shape)
        apart[...] = planes
        images = np.moveaxis(apart, 1, -1)
    destination[...] = images


def taps_of(canvas: Array, window: Window, planar: bool) -> Array:
    """A view of padded images, of shape (batch, *output, *kernel, channels)."""
    batch_step, *steps, channel_step = canvas.strides
    shape = (canvas.shape[0], *window.output, *window.kernel, canvas.shape[-1])
    sliding, within = window.strides_over(steps)
    strides = (batch_step, *sliding, *within, channel_step)
    return np.ndarray(shape, canvas.dtype, _as_in_memory(canvas, planar), 0, strides)


def parts_of(array: Array) -> list[slice]:
    """Runs of the batch that fit the cache, for threads to share."""
    if array.size <= BLOCK_SIZE:
        return [slice(None)]
    batch, count = len(array), max(array.size // BLOCK_SIZE, available_threads())
    step = math.ceil(batch / count)
    return [slice(start, start + step) for start in range(0, batch, step)]


def _is_planar(array: Array, pixel_axis: int) -> bool:
    return bool(abs(array.strides[-1]) > abs(array.strides[pixel_axis]) > 0)


def _as_in_memory(images: Array, planar: bool) -> Array:
    return images.transpose(0, -1, *range(1, images.ndim - 1)) if planar else images


def _canvas(like: Array, window: Window, planar: bool) -> Array:
    """An empty array that reaches as far as the window does."""
    batch, channels = like.shape[0], like.shape[-1]
    if not planar:
        return np.empty((batch, *window.padded, channels), like.dtype)
    planes = np.empty((batch, channels, *window.padded), like.dtype)
    return planes.transpose(0, *range(2, planes.ndim), 1)
