"""Laying images out in a grid, and saving them."""

import math
import os
from collections.abc import Sequence
from typing import IO, Any

from reftorch.base import errors
from reftorch.base.names import explain_missing
from reftorch.core.grad_mode import no_grad
from reftorch.core.tensor import Tensor
from reftorch.nn.functional import pad
from reftorch.operators.joining import stack
from reftorch.vision.transforms.functional import to_pil_image

__all__ = ["make_grid", "save_image"]

_SMALLEST_RANGE = 1e-5  # so that a constant image is not divided by zero


@no_grad()
def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """One colour image of a batch, with `nrow` images in each row.

    `normalize` maps `value_range` to [0, 1]. By default that is the range of the whole batch or,
    with `scale_each`, of each image.
    """
    if nrow < 1 or padding < 0:
        raise errors.value("make_grid", f"cannot lay out rows of {nrow} with padding {padding}")
    images = _as_batch(tensor)
    if normalize:
        images = _normalized(images, value_range, scale_each)
    return images[0] if len(images) == 1 else _tiled(images, nrow, padding, pad_value)


def _as_batch(given: Tensor | Sequence[Tensor]) -> Tensor:
    images = stack(given) if isinstance(given, list) else given
    if not isinstance(images, Tensor):
        raise errors.wrong_type("make_grid", "tensor", "a tensor or a list of them", given)
    if not 2 <= images.ndim <= 4 or not len(images):
        problem = f"expected (batch, channels, height, width) or one image, got {images._shape}"
        raise errors.shape("make_grid", problem)
    images = images.reshape((1, 1, *images._shape)[-4:])
    return images.repeat(1, 3, 1, 1) if images.size(1) == 1 else images


def _normalized(images: Tensor, bounds: tuple[float, float] | None, scale_each: bool) -> Tensor:
    if not images.is_floating_point():
        raise errors.dtype("make_grid", f"normalize needs floating point, not {images.dtype}")
    if scale_each and bounds is None:
        return stack([_normalized(image, None, False) for image in images])
    low, high = (float(images.min()), float(images.max())) if bounds is None else bounds
    return (images.clamp(low, high) - low) / max(high - low, _SMALLEST_RANGE)


def _tiled(images: Tensor, nrow: int, padding: int, value: float) -> Tensor:
    count, channels, height, width = images._shape
    columns = min(nrow, count)
    rows = math.ceil(count / columns)
    # Each tile has a border above it and to its left, and blank tiles fill up the last row.
    blank = rows * columns - count
    tiles = pad(images, (padding, 0, padding, 0, 0, 0, 0, blank), value=value)
    tiles = tiles.unflatten(0, (rows, columns)).permute(2, 0, 3, 1, 4)
    grid = tiles.reshape(channels, rows * (height + padding), columns * (width + padding))
    return pad(grid, (0, padding, 0, padding), value=value).contiguous()


def save_image(
    tensor: Tensor | Sequence[Tensor],
    fp: str | os.PathLike[str] | IO[bytes],
    format: str | None = None,
    **kwargs: Any,
) -> None:
    """Save an image with values from 0 to 1, or the grid that `kwargs` make of a batch."""
    levels = make_grid(tensor, **kwargs).detach().cpu() * 255
    to_pil_image((levels + 0.5).clamp(0, 255).byte()).save(fp, format=format)


__getattr__ = explain_missing(__name__)
