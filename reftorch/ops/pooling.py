"""Pooling in any number of dimensions: unfold the image, and reduce over each window's taps.

`nn.functional` has the public functions. These take batches, and checked geometry.
"""

import math

from reftorch.base import dtypes
from reftorch.base.memory_format import image_strides
from reftorch.base.shapes import Shape
from reftorch.base.window import Window
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Array, Namespace, formula_keeping
from reftorch.core.tensor import Tensor, wrap
from reftorch.ops.creation import positions
from reftorch.ops.evaluate import evaluate
from reftorch.ops.operands import check_real
from reftorch.ops.primitive import differentiable
from reftorch.ops.reductions import reduce, restore
from reftorch.ops.windows import fold, unfold


def _pixels_seen(window: Window, backend: Backend) -> Tensor:
    """The number of the pixel under each tap, or -1 for padding: (1, 1, *output, taps)."""
    shape = (1, 1, *window.image)
    numbers = positions(shape, tuple(range(len(shape))), backend)
    return unfold(numbers.int(), window, -1)


@formula_keeping("pixel")
def _winning_pixel(xp: Namespace, x: Array, best: Array, pixel: Array, *, axis: Shape) -> Array:
    """The first pixel with the largest value or, as in PyTorch, the last with a NaN."""
    first = xp.min(xp.where((x == best) & (pixel >= 0), pixel, 2**31 - 1), axis=axis, keepdims=True)
    last_nan = xp.max(xp.where(xp.isnan(x), pixel, -1), axis=axis, keepdims=True)
    return xp.where(last_nan >= 0, last_nan, first)


@formula_keeping("winner", "pixel")
def _to_winner(xp: Namespace, grad: Array, winner: Array, pixel: Array) -> Array:
    return xp.where(winner == pixel, grad, 0.0)


def _max_rule(grad: Tensor, winners: Tensor, window: Window) -> Tensor:
    shape, taps = (*grad._shape, window.taps), (grad.ndim,)
    grad, winners = restore(grad, shape, taps), restore(winners, shape, taps)
    return fold(evaluate(_to_winner, grad, winners, _pixels_seen(window, grad._backend)), window)


@differentiable("MaxPool", x=_max_rule)
def _max_pool(x: Tensor, largest: Tensor, winners: Tensor, window: Window) -> Tensor:
    """Gives `largest`, which was computed along with `winners`, its strides and history."""
    return wrap(largest._array, x.dtype, x._backend, image_strides(largest._shape, x._layout))


def max_pool(x: Tensor, window: Window) -> tuple[Tensor, Tensor]:
    """Each window's largest value, and its pixel's number within the image as an int32."""
    check_real("max_pool", x)
    lowest = -math.inf if x.dtype.is_floating_point else dtypes.iinfo(x.dtype).min
    patches, taps = unfold(x.detach(), window, lowest), (x.ndim,)
    largest = patches.amax(taps)
    operands = (restore(largest, patches._shape, taps), _pixels_seen(window, x._backend))
    how = {"dtype": dtypes.int32, "compute": x.dtype.computed_in}
    winners = reduce(_winning_pixel, patches, *operands, axis=taps, keepdim=False, **how)
    return _max_pool(x, largest, winners, window), winners


def _sum_rule(grad: Tensor, window: Window) -> Tensor:
    shape = (*grad._shape, window.taps)
    return fold(restore(grad, shape, (grad.ndim,)).expand(shape), window)


@differentiable("SumPool", x=_sum_rule)
def sum_pool(x: Tensor, window: Window) -> Tensor:
    """Each window's sum. Padding counts as zero."""
    sums = unfold(x, window, 0).sum(-1, dtype=x.dtype)
    return wrap(sums._array, x.dtype, x._backend, image_strides(sums._shape, x._layout))
