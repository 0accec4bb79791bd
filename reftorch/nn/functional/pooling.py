"""Max and average pooling with windows of a fixed size, in one, two or three dimensions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from reftorch.base import dtypes, errors
from reftorch.base.window import Window
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import cast
from reftorch.dispatch.declare import public
from reftorch.dispatch.operands import Operand, check_floating
from reftorch.nn.functional.layout import batched, unbatched
from reftorch.operators.creation import Sizes
from reftorch.operators.pooling import max_pool, sum_pool
from reftorch.operators.unfold import per_dim, slide


def named(name: str, body: Callable[..., Any]) -> Callable[..., Any]:
    """One of the near-twins that share `body`, as a public function."""
    body.__name__ = body.__qualname__ = name
    return public(body)


def _window(
    name: str,
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> Window:
    ndim = x.ndim - 2
    kernel = per_dim(name, "kernel_size", kernel_size, ndim)
    steps = (
        kernel if stride is None or stride in ((), []) else per_dim(name, "stride", stride, ndim)
    )
    margins = per_dim(name, "padding", padding, ndim)
    if any(margin > size // 2 for margin, size in zip(margins, kernel)):
        raise errors.runtime(name, f"padding {margins} is more than half the kernel {kernel}")
    gaps = per_dim(name, "dilation", dilation, ndim)
    return slide(name, x._shape[2:], kernel, steps, margins, gaps, ceil_mode=ceil_mode)


def _declare_max(ndim: int) -> Callable[..., Any]:
    name = f"max_pool{ndim}d"

    def pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """Each window's largest value, and if asked its position in the flattened image."""
        x = batched(name, input, ndim)
        window = _window(name, x, kernel_size, stride, padding, dilation, ceil_mode)
        largest, winners = max_pool(x, window, return_indices)
        out = unbatched(largest, input)
        return (out, unbatched(winners.long(), input)) if return_indices else out

    return named(name, pool)


max_pool1d, max_pool2d, max_pool3d = _declare_max(1), _declare_max(2), _declare_max(3)


def average(x: Tensor, window: Window, lengths: Sequence[Sequence[float]]) -> Tensor:
    """Each window's sum over its size. `lengths` has the windows' lengths along each dimension."""
    sums = sum_pool(cast(x, x.dtype.computed_in), window)
    sizes: Operand = math.prod(along[0] for along in lengths if len(set(along)) == 1)
    for dim, along in enumerate(lengths):
        if len(set(along)) > 1:
            sizes = sums.new_tensor(along).view(-1, *[1] * (len(lengths) - dim - 1)) * sizes
    return cast(sums.div(sizes, rounding_mode=None if x.is_floating_point() else "trunc"), x.dtype)


def _lengths(window: Window, count_include_pad: bool) -> list[list[int]]:
    """How much of each window lies in the image, or in the padded image."""
    lengths = []
    for size, output, kernel, stride, padding, _ in zip(*window):
        low, high = (-padding, size + padding) if count_include_pad else (0, size)
        starts = [position * stride - padding for position in range(output)]
        lengths.append([min(start + kernel, high) - max(start, low) for start in starts])
    return lengths


def _declare_average(ndim: int) -> Callable[..., Tensor]:
    name = f"avg_pool{ndim}d"

    def pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: float | None = None,
    ) -> Tensor:
        """Each window's average. Padding counts as zeros, or else not at all."""
        if input.dtype is not dtypes.int64:  # narrower integers would wrap around in the sum
            check_floating(name, input)
        if divisor_override == 0:
            raise errors.runtime(name, "divisor_override can't be zero")
        x = batched(name, input, ndim)
        window = _window(name, x, kernel_size, stride, padding, 1, ceil_mode)
        lengths = [[divisor_override]] if divisor_override else _lengths(window, count_include_pad)
        return unbatched(average(x, window, lengths), input)

    return named(name, pool)


avg_pool1d, avg_pool2d, avg_pool3d = _declare_average(1), _declare_average(2), _declare_average(3)
