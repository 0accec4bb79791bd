"""Pooling to a given output size.

Its windows may overlap and differ in length. So the image is first spread out, until they lie side
by side and are equally long, and ordinary pooling does the rest:

    5 pixels to 3     [a b] [b c d] [d e]     becomes     a b b | b c d | d e e
"""

from collections.abc import Callable, Sequence
from typing import Any

from reftorch.base import dtypes, errors, shapes
from reftorch.base.shapes import Shape
from reftorch.base.window import Window
from reftorch.core.creation import positions
from reftorch.core.tensor import Tensor
from reftorch.dispatch.operands import check_floating
from reftorch.nn.functional.layout import batched, like_image, unbatched
from reftorch.nn.functional.pooling import average, named
from reftorch.operators.gather import take
from reftorch.operators.pooling import max_pool
from reftorch.operators.unfold import slide

OutputSize = int | Sequence[int | None] | None
Spans = list[list[range]]  # for each dimension of the image, the pixels of each window


def _batched(name: str, input: Tensor, ndim: int, output_size: OutputSize) -> Tensor:
    if ndim > 1 and isinstance(output_size, Sequence) and input.ndim <= len(output_size):
        problem = (
            f"shape {input._shape} has no dimension for channels before those of {output_size}"
        )
        raise errors.value(name, problem)
    return batched(name, input, ndim)


def _spans(name: str, x: Tensor, output_size: OutputSize) -> Spans:
    check_floating(name, x)
    image = x._shape[2:]
    wanted = output_size if isinstance(output_size, Sequence) else [output_size] * len(image)
    if len(wanted) != len(image):
        raise errors.runtime(name, f"output_size needs {len(image)} values, got {output_size}")
    spans = []
    for size, given in zip(image, wanted):
        count = size if given is None else shapes.integer(name, "output_size", given)
        if count <= 0:
            raise errors.runtime(name, f"output_size must be positive, got {output_size}")
        spans.append([range(i * size // count, -(-(i + 1) * size // count)) for i in range(count)])
    return spans


def _spread(x: Tensor, spans: Spans, zero_repeats: bool = False) -> Tensor:
    """A short window is filled up with its last pixel, or with zeros."""
    for dim, windows in enumerate(spans, start=2):
        if x._shape[dim] % len(windows) == 0:
            continue
        taps = [(span, tap) for span in windows for tap in range(max(map(len, windows)))]
        pixels = [span[min(tap, len(span) - 1)] for span, tap in taps]
        x = take(x, [x.new_tensor(pixels, dtype=dtypes.int64)], dim, None)
        if zero_repeats:
            repeats = x.new_tensor([tap >= len(span) for span, tap in taps], dtype=dtypes.bool_)
            x = x.masked_fill(repeats.view(-1, *[1] * (x.ndim - dim - 1)), 0)
    return x


def _side_by_side(name: str, spread: Tensor, spans: Spans) -> Window:
    image = spread._shape[2:]
    kernel: Shape = tuple(size // len(windows) for size, windows in zip(image, spans))
    return slide(name, image, kernel, kernel, (0,) * len(image), (1,) * len(image))


def _declare_average(ndim: int) -> Callable[..., Tensor]:
    name = f"adaptive_avg_pool{ndim}d"

    def pool(input: Tensor, output_size: OutputSize) -> Tensor:
        """Average pooling to `output_size`. A size of None stays as it is."""
        x = _batched(name, input, ndim, output_size)
        spans = _spans(name, x, output_size)
        if all(len(windows) == 1 for windows in spans):
            out = x.mean(tuple(range(2, x.ndim)), keepdim=True)
        else:
            spread = _spread(x, spans, zero_repeats=True)
            lengths = [[len(span) for span in windows] for windows in spans]
            out = average(spread, _side_by_side(name, spread, spans), lengths)
        return unbatched(like_image(out, x), input)

    return named(name, pool)


def _declare_max(ndim: int) -> Callable[..., Any]:
    name = f"adaptive_max_pool{ndim}d"

    def pool(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
        """Max pooling to `output_size`. A size of None stays as it is."""
        x = _batched(name, input, ndim, output_size)
        spans = _spans(name, x, output_size)
        spread = _spread(x, spans)
        largest, winners = max_pool(spread, _side_by_side(name, spread, spans), return_indices)
        out = unbatched(like_image(largest, x), input)
        if not return_indices:
            return out
        pixels = _spread(positions(x._shape, tuple(range(2, x.ndim)), x._backend), spans)
        return out, unbatched(take(pixels.flatten(), [winners], 0, None), input)

    return named(name, pool)


AVERAGES = {ndim: _declare_average(ndim) for ndim in (1, 2, 3)}
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = AVERAGES.values()
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_declare_max, (1, 2, 3))
