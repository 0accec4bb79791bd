"""Padding, one dimension at a time.

constant     0 0 | a b c d | 0 0          replicate    a a | a b c d | d d
reflect      c b | a b c d | c b          circular     c d | a b c d | a b
"""

from collections.abc import Sequence

from reftorch.base import dtypes, errors, shapes
from reftorch.base.dtypes import Number
from reftorch.base.memory_format import contiguous_format
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import public
from reftorch.nn.functional.layout import like_image
from reftorch.operators.gather import take
from reftorch.operators.joining import cat


def _cropped(size: int, before: int, after: int) -> range:
    """The positions that negative padding leaves."""
    start, stop = max(-before, 0), size + min(after, 0)
    if start > stop:
        raise errors.shape("pad", f"{(before, after)} cuts off more than the size, {size}")
    return range(start, stop)


def _with_constant(x: Tensor, dim: int, before: int, after: int, value: Number) -> Tensor:
    kept = _cropped(x._shape[dim], before, after)
    left, right = (
        x.new_full(shapes.replaced(x._shape, dim, max(margin, 0)), value)
        for margin in (before, after)
    )
    middle = x if len(kept) == x._shape[dim] else x.narrow(dim, kept.start, len(kept))
    return cat([left, middle, right], dim)


def _sources(mode: str, size: int, before: int, after: int) -> list[int]:
    """For each position of the result, the position that it copies."""
    last, places = size - 1, range(-before, size + after)
    if not size or not places:
        raise errors.shape("pad", f"{mode} padding of size {size} by {(before, after)} is empty")
    if mode == "replicate":
        return [min(max(place, 0), last) for place in places]
    kept = _cropped(size, before, after) if mode == "circular" else range(size)
    if max(before, after) > (len(kept) if mode == "circular" else last):
        raise errors.shape("pad", f"size {size} is too small to {mode}-pad by {(before, after)}")
    if mode == "reflect":
        return [last - abs(last - abs(place)) for place in places]
    return [kept[(place - kept.start) % len(kept)] for place in places]


def _check(input: Tensor, count: int, mode: str, value: Number | None) -> None:
    if count % 2 or count > 2 * input.ndim:
        problem = f"expected two sizes each for at most {input.ndim} dimensions, got {count}"
        raise errors.runtime("pad", problem)
    if mode == "constant":
        return
    if mode not in ("reflect", "replicate", "circular"):
        raise errors.unsupported("pad", f"unknown mode {mode!r}")
    if value:
        raise errors.runtime("pad", f"mode {mode!r} takes no value")
    if not 2 <= count <= 6 or input.ndim - count // 2 not in (1, 2):
        problem = f"mode {mode!r} pads 1 to 3 dimensions, after channels and perhaps a batch"
        raise errors.unsupported("pad", f"{problem}; got {count} sizes for shape {input._shape}")


@public
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: Number | None = None
) -> Tensor:
    """Add margins, or cut with negative ones. `pad` has (before, after) from the last dim back."""
    margins = shapes.integers("pad", "a size", list(pad))
    _check(input, len(margins), mode, value)
    out = input
    for dim, before, after in zip(reversed(range(input.ndim)), margins[::2], margins[1::2]):
        if before == after == 0:
            continue
        if mode == "constant":
            out = _with_constant(out, dim, before, after, value or 0)
        else:
            sources = _sources(mode, out._shape[dim], before, after)
            out = take(out, [out.new_tensor(sources, dtype=dtypes.int64)], dim, None)
    return like_image(input.clone(memory_format=contiguous_format) if out is input else out, input)
