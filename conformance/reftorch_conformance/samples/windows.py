"""Convolution, pooling and resizing."""

import functools
import math

from reftorch.base import dtypes
from reftorch.base.window import Window
from reftorch.operators.unfold import smallest_image
from reftorch_conformance.case import Call, call
from reftorch_conformance.draws import Draw
from reftorch_conformance.samples.table import declare
from reftorch_conformance.tolerances import CHOICE, COMPOUND, EXACT


def window(d: Draw, ndim: int, dilated: bool = True) -> Window:
    """A window that fits its image, whose last dimension has about the plan's size."""
    dims = []
    for dim in range(ndim):
        kernel, stride = d.small(), d.between(1, 2)
        padding, dilation = d.between(0, kernel // 2), d.between(1, 1 + dilated)
        reach = dilation * (kernel - 1) + 1
        image = max(reach, d.upto(257 // ndim**2) if dim == ndim - 1 else d.between(2, 6))
        output = (image + 2 * padding - reach) // stride + 1
        dims.append((image, output, kernel, stride, padding, dilation))
    return Window(*zip(*dims))


def convolution(ndim: int, d: Draw) -> Call:
    w, groups = window(d, ndim), d.pick(1, 1, 2)
    channels, filters = d.pick(2, 1, 5), groups * d.pick(3, 1, 9)
    x, weight = [d.small(), groups * channels, *w.image], [filters, channels, *w.kernel]
    bias = d.pick(d.tensor([filters]), None)
    return call(d.tensor(x), d.tensor(weight), bias, w.stride, w.padding, w.dilation, groups)


def transposed(ndim: int, d: Draw) -> Call:
    w, groups = window(d, ndim), d.pick(1, 1, 2)
    channels, filters = groups * d.pick(2, 1, 5), d.pick(3, 1, 9)
    x, weight = [d.small(), channels, *w.output], [channels, filters, *w.kernel]
    bias = d.pick(d.tensor([groups * filters]), None)
    smallest = map(smallest_image, w.output, w.kernel, w.stride, w.padding, w.dilation)
    extra = tuple(size - least for size, least in zip(w.image, smallest))
    return call(d.tensor(x), d.tensor(weight), bias, w.stride, w.padding, extra, groups, w.dilation)


def unfold(d: Draw) -> Call:
    w = window(d, 2)
    return call(d.tensor([2, d.small(), *w.image]), w.kernel, w.dilation, w.padding, w.stride)


def fold(d: Draw) -> Call:
    w = window(d, 2)
    columns = d.tensor([2, d.small() * w.taps, math.prod(w.output)])
    return call(columns, w.image, w.kernel, w.dilation, w.padding, w.stride)


def max_pool(ndim: int, d: Draw) -> Call:
    w = window(d, ndim)
    x = d.tensor([d.small(), d.pick(2, 9), *w.image])
    return call(x, w.kernel, w.stride, w.padding, w.dilation, d.flag(), d.flag())


def avg_pool(ndim: int, d: Draw) -> Call:
    w = window(d, ndim, dilated=False)
    x = d.tensor([d.small(), d.pick(2, 9), *w.image])
    return call(x, w.kernel, w.stride, w.padding, d.flag(), d.flag())


def adaptive(ndim: int, d: Draw) -> Call:
    x = d.tensor([2, d.small(), *window(d, ndim).image])
    return call(x, tuple(d.small() for _ in range(ndim)))


def resize(d: Draw, ndim: int, mode: str, **options: bool) -> Call:
    """The factors are powers of two, so that the new pixels' places are exact in any dtype."""
    image = [4, d.upto(65) + 3][-ndim:]
    factors = [d.pick(2.0, 0.5, 4.0) for _ in image]
    return call(d.tensor([1, 2, *image]), None, factors, mode, **options)


declare("F.unfold", EXACT, unfold)
declare("F.fold", COMPOUND, fold)
declare("pixel_shuffle", EXACT, lambda d: call(d.tensor([8, d.small(), d.size]), 2))
declare("pixel_unshuffle", EXACT, lambda d: call(d.tensor([3, 2, 2 * d.size]), 2))
declare(
    "F.interpolate",
    COMPOUND,
    lambda d: resize(d, 2, d.pick("nearest", "nearest-exact")),
    lambda d: resize(d, *d.pick((2, "bilinear"), (1, "linear"), (2, "bicubic"))),
    lambda d: resize(d, 2, d.pick("bilinear", "bicubic", "lanczos"), antialias=True),
)
declare(
    "F.interpolate:bytes",
    EXACT,
    lambda d: call(d.tensor([1, 2, 4, d.upto(65) + 3])),
    code='result = F.interpolate(a.byte(), (2, 8), mode="bicubic", antialias=True)',
    only=(dtypes.uint8, dtypes.int64),
    widens=False,
)
for _n in (1, 2, 3):
    declare(f"conv{_n}d", COMPOUND, functools.partial(convolution, _n))
    declare(f"F.max_pool{_n}d", CHOICE, functools.partial(max_pool, _n))
    declare(f"F.avg_pool{_n}d", COMPOUND, functools.partial(avg_pool, _n))
    declare(f"F.adaptive_max_pool{_n}d", CHOICE, functools.partial(adaptive, _n))
    declare(f"F.adaptive_avg_pool{_n}d", COMPOUND, functools.partial(adaptive, _n))
    declare(f"conv_transpose{_n}d", COMPOUND, functools.partial(transposed, _n))
