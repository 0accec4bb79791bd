"""Pooling in any number of dimensions: unfold the image, and reduce over each window's taps.

A tap is one position within the kernel. `nn.functional` has the public functions. These take
batches, and checked geometry.
"""

import math
from typing import Any

from reftorch.base import dtypes
from reftorch.base.memory_format import image_strides
from reftorch.base.shapes import Shape
from reftorch.base.window import Window
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Array, Namespace, formula_keeping
from reftorch.core.creation import positions
from reftorch.core.joint_rules import JointRule
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import with_strides
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import check_real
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


def _max_rule(grads: Any, winners: Tensor, window: Window) -> list[Tensor]:
    shape = _patch_shape(winners._shape, window)
    grad, winners = restore(grads[0], shape, TAPS), restore(winners, shape, TAPS)
    return [fold(evaluate(_to_winner, grad, winners, _tap_numbers(window, grad._backend)), window)]


def _patches_and_largest(x: Tensor, window: Window) -> tuple[Tensor, Tensor]:
    lowest = -math.inf if x.dtype.is_floating_point else dtypes.iinfo(x.dtype).min
    patches = unfold(x, window, lowest)
    largest = patches.amax(TAPS)
    return patches, with_strides(largest, image_strides(largest._shape, x._layout))


@primitive(joint_rule=JointRule(_max_rule, inputs=["x"], outputs=["out", "winners"]))
def _max_pool(x: Tensor, window: Window) -> tuple[Tensor, Tensor]:
    """Each window's largest value, and its position within the kernel."""
    patches, largest = _patches_and_largest(x, window)
    taps = _tap_numbers(window, x._backend)
    best, middle = restore(largest, patches._shape, TAPS), dtypes.iinfo(taps.dtype).max // 2
    how: dict[str, Any] = {"dtype": taps.dtype, "compute": x.dtype.computed_in, "middle": middle}
    return largest, reduce(_winning_tap, patches, best, taps, axis=TAPS, keepdim=False, **how)


@primitive(decomposition=lambda x, window: _max_pool(x, window)[0])
def _max_pool_values(x: Tensor, window: Window) -> Tensor:
    """Each window's largest value."""
    return _patches_and_largest(x, window)[1]


def max_pool(x: Tensor, window: Window, locate: bool) -> tuple[Tensor, Any]:
    """Each window's largest value and, if asked to `locate` it, its pixel's number in the image."""
    check_real("max_pool", x)
    if not locate:
        return _max_pool_values(x, window), None
    largest, winners = _max_pool(x, window)
    return largest, _pixels_of(winners, window)


def _pixels_of(winners: Tensor, window: Window) -> Tensor:
    pixels = _pixels_seen(window, winners._backend).expand(_patch_shape(winners._shape, window))
    return as_own(pixels.gather(1, winners.long().unsqueeze(1)).squeeze(1))


def _sum_rule(grad: Tensor, window: Window) -> Tensor:
    shape = _patch_shape(grad._shape, window)
    return fold(restore(grad, shape, TAPS).expand(shape), window)


@primitive(x=_sum_rule)
def sum_pool(x: Tensor, window: Window) -> Tensor:
    """Each window's sum. Padding counts as zero."""
    sums = unfold(x, window, 0).sum(TAPS, dtype=x.dtype)
    return with_strides(sums, image_strides(sums._shape, x._layout))
