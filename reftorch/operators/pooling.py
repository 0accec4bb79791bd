"""Pooling in any number of dimensions: unfold the image, and reduce over each window's taps.

`nn.functional` has the public functions. These take batches, and checked geometry.
"""

import math
from typing import Any

from reftorch.base import dtypes
from reftorch.base.memory_format import image_strides
from reftorch.base.shapes import Shape
from reftorch.base.window import Window
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Array, Namespace, formula_keeping
from reftorch.core.history import will_record
from reftorch.core.primitive import differentiable
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import check_real
from reftorch.operators.creation import positions
from reftorch.operators.reductions import reduce, restore
from reftorch.operators.reshaping import as_own
from reftorch.operators.unfold import fold, unfold

TAPS = (1,)  # their dimension, in what `unfold` gives


def _patch_shape(pooled: Shape, window: Window) -> Shape:
    return (pooled[0], window.taps, *pooled[1:])


def _pixels_seen(window: Window, backend: Backend) -> Tensor:
    """The number of the pixel under each tap, or -1 for padding: (1, taps, 1, *output)."""
    shape = (1, 1, *window.image)
    numbers = positions(shape, tuple(range(len(shape))), backend)
    return unfold(numbers.int(), window, -1)


def _tap_numbers(window: Window, backend: Backend) -> Tensor:
    """0, 1, 2, ... along the taps, ready to broadcast. A tap that sees padding has -1."""
    numbers = positions(_patch_shape((1, 1, *window.output), window), TAPS, backend)
    if window.sees_padding:
        numbers = numbers.where(_pixels_seen(window, backend) >= 0, -1)
    # The narrower they are, the quicker it is to find each window's winner, and to keep it.
    return numbers.to(dtypes.int8 if window.taps < 2**5 else dtypes.int32)


@formula_keeping("tap")
def _winning_tap(
    xp: Namespace, x: Array, best: Array, tap: Array, *, axis: Shape, middle: int
) -> Array:
    """The first tap with the largest value or, as in PyTorch, the last with a NaN."""
    # The highest score wins, so ties count down and NaNs count up. 0 is a tap that has lost.
    tie, nan = xp.where(tap < 0, 0, middle - tap), middle + 1 + tap
    scores = xp.where(x == best, tie, 0) + xp.where(xp.isnan(x), nan, 0)
    score = xp.max(scores, axis=axis, keepdims=True)
    return xp.maximum(middle - score, score - middle - 1)


@formula_keeping("winner", "tap")
def _to_winner(xp: Namespace, grad: Array, winner: Array, tap: Array) -> Array:
    return xp.where(winner == tap, grad, 0.0)


def _max_rule(grad: Tensor, winners: Tensor, window: Window) -> Tensor:
    shape = _patch_shape(grad._shape, window)
    grad, winners = restore(grad, shape, TAPS), restore(winners, shape, TAPS)
    return fold(evaluate(_to_winner, grad, winners, _tap_numbers(window, grad._backend)), window)


@differentiable("MaxPool", x=_max_rule)
def _max_pool(x: Tensor, largest: Tensor, winners: Tensor | None, window: Window) -> Tensor:
    """Gives `largest`, which was computed along with `winners`, its strides and history."""
    return wrap(largest._array, x.dtype, x._backend, image_strides(largest._shape, x._layout))


def max_pool(x: Tensor, window: Window, locate: bool) -> tuple[Tensor, Any]:
    """Each window's largest value and, if asked to `locate` it, its pixel's number in the image."""
    check_real("max_pool", x)
    lowest = -math.inf if x.dtype.is_floating_point else dtypes.iinfo(x.dtype).min
    patches = unfold(x.detach(), window, lowest)
    largest = patches.amax(TAPS)
    if not locate and not will_record(x):
        return _max_pool(x, largest, None, window), None
    taps = _tap_numbers(window, x._backend)
    best, middle = restore(largest, patches._shape, TAPS), dtypes.iinfo(taps.dtype).max // 2
    how: dict[str, Any] = {"dtype": taps.dtype, "compute": x.dtype.computed_in, "middle": middle}
    winners = reduce(_winning_tap, patches, best, taps, axis=TAPS, keepdim=False, **how)
    return _max_pool(x, largest, winners, window), _pixels_of(winners, window) if locate else None


def _pixels_of(winners: Tensor, window: Window) -> Tensor:
    pixels = _pixels_seen(window, winners._backend).expand(_patch_shape(winners._shape, window))
    return as_own(pixels.gather(1, winners.long().unsqueeze(1)).squeeze(1))


def _sum_rule(grad: Tensor, window: Window) -> Tensor:
    shape = _patch_shape(grad._shape, window)
    return fold(restore(grad, shape, TAPS).expand(shape), window)


@differentiable("SumPool", x=_sum_rule)
def sum_pool(x: Tensor, window: Window) -> Tensor:
    """Each window's sum. Padding counts as zero."""
    sums = unfold(x, window, 0).sum(TAPS, dtype=x.dtype)
    return wrap(sums._array, x.dtype, x._backend, image_strides(sums._shape, x._layout))
