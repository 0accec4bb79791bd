"""Images and matplotlib's figures as summaries."""

import importlib
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary

from reftorch.base import errors
from reftorch.compute.backend import HostArray
from reftorch.utils.tensorboard.summaries import as_array, summary

_COLUMNS = 8


def image(tag: str, values: Any, dataformats: str) -> Summary:
    """One image, or a batch as a grid."""
    batch = as_batch("add_image", values, dataformats)
    pixels = grid(batch, min(len(batch), _COLUMNS))
    height, width, channels = pixels.shape
    encoded = Summary.Image(
        height=height, width=width, colorspace=channels, encoded_image_string=png(pixels)
    )
    return summary(tag, image=encoded)


def as_batch(operator: str, values: Any, dataformats: str) -> HostArray:
    """Bytes of shape (count, height, width, 3 or 4). Any other dtype goes from 0 to 1."""
    array, letters = as_array(operator, values), dataformats.upper()
    if len(letters) != array.ndim or "".join(sorted(letters)) not in ("HW", "CHW", "CHNW"):
        problem = f"dataformats {dataformats!r} does not describe an image of shape {array.shape}"
        raise errors.assertion(operator, problem, "give a letter of NCHW for each dimension")
    letters += "".join(letter for letter in "NC" if letter not in letters)
    array = array.reshape(array.shape + (1,) * (4 - array.ndim))
    array = array.transpose([letters.index(letter) for letter in "NHWC"])
    if array.shape[-1] not in (1, 3, 4) or not array.size:
        problem = f"expected 1, 3 or 4 channels of pixels, and as NHWC the shape is {array.shape}"
        raise errors.argument(operator, problem, "name the order of dimensions in dataformats")
    if array.dtype != np.uint8:
        array = np.nan_to_num(array.astype(np.float32).clip(0, 1) * 255).astype(np.uint8)
    return array.repeat(3, -1) if array.shape[-1] == 1 else array


def grid(batch: HostArray, columns: int) -> HostArray:
    count, height, width, channels = batch.shape
    rows = math.ceil(count / columns)
    tiles = np.pad(batch, [(0, rows * columns - count), (0, 0), (0, 0), (0, 0)])
    tiles = tiles.reshape(rows, columns, height, width, channels).swapaxes(1, 2)
    return tiles.reshape(rows * height, columns * width, channels)


def png(pixels: HostArray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def rendered(figures: Sequence[Any], close: bool) -> HostArray:
    """The pixels of matplotlib's figures, as NHWC."""
    canvas_for = importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg
    images = []
    for figure in figures:
        canvas = canvas_for(figure)
        canvas.draw()
        images.append(np.array(canvas.buffer_rgba())[..., :3])
        if close:
            importlib.import_module("matplotlib.pyplot").close(figure)
    return np.stack(images)
