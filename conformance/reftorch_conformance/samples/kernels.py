"""The methods that a backend may override. Each is held to its reference."""

from reftorch.base import dtypes
from reftorch.base.layout import Layout
from reftorch.base.window import Window
from reftorch_conformance.case import Call, Data, call
from reftorch_conformance.draws import Draw
from reftorch_conformance.samples.table import declare
from reftorch_conformance.samples.windows import window
from reftorch_conformance.tolerances import CHOICE, COMPOUND, EXACT, SERIAL


def _cells(d: Draw, overlapping: bool) -> tuple[Data, Layout]:
    rows, step, offset = d.small(), d.between(1, 2), d.between(0, 3)
    strides = d.pick((d.size * step + 1, step), (step, rows * step))
    if overlapping:
        strides = d.pick(strides, strides, (0, step), (1, 1))
    end = offset + rows * strides[0] + d.size * strides[1] + 2
    return d.tensor([end]), Layout((rows, d.size), strides, offset)


def write(d: Draw) -> Call:
    d.size = max(d.size, 1)  # the core writes nothing to an empty layout
    cells, layout = _cells(d, overlapping=False)
    return call(cells, layout, d.tensor(layout.shape))


def put(d: Draw) -> Call:
    return call(d.tensor([d.size + 3]), d.index([d.size], d.size + 3), d.tensor([d.size]))


def by_index(d: Draw, writes: bool) -> Call:
    d.size = max(d.size, 1)
    cells, layout = _cells(d, overlapping=False)
    if d.pick(False, True):
        layout = Layout(layout.shape, (d.size, 1), layout.offset)
        cells = d.tensor([layout.end + 2])
    (rows, columns), count = layout.shape, d.pick(3, 1, 17)
    first, sizes, shape = d.pick(
        (0, [rows], [count, columns]), (1, [columns], [rows, count]), (0, [rows, columns], [count])
    )
    values = [d.tensor(shape)] if writes else []
    return call(
        cells, layout, first, *values, *[d.index([count], size, from_end=True) for size in sizes]
    )


def scatter_add(d: Draw) -> Call:
    size = d.pick(3, d.size + 1)
    return call(d.tensor([d.small(), d.size, d.pick(2, 1, 17)]), d.index([d.size], size), size)


def scatter_reduce(d: Draw) -> Call:
    values, index, size = scatter_add(d).args
    start = d.tensor([values.shape[0], size, values.shape[2]])
    return call(start, values, index, d.pick("maximum", "minimum"))


def _lines(d: Draw) -> tuple[Data, int]:
    d.size = max(d.size, 1)
    x = d.tensor(d.shape(1))
    return x, d.dim(x) % x.ndim


def accumulate(d: Draw) -> Call:
    """`cumsum` and the other operators check the operations that round."""
    return call(*_lines(d), d.pick("maximum", "minimum"))


def argsort(d: Draw) -> Call:
    x, axis = _lines(d)
    size = x.shape[axis]
    ranks = d.pick(range(size), range(min(size, 5)), range(size // 2, size // 2 + 1))
    return call(x, axis, d.flag(), ranks)


def argmax(d: Draw) -> Call:
    x, axis = _lines(d)
    return call(x, d.pick((axis,), tuple(range(x.ndim))), d.flag())


def unfold(d: Draw) -> Call:
    w = window(d, d.pick(2, 1, 3))
    return call(d.tensor([d.small(), *w.image, d.pick(3, 1, 17)]), w, d.number())


def fold(d: Draw) -> Call:
    w = window(d, d.pick(2, 1, 3))
    return call(d.tensor([d.small(), *w.output, w.taps, d.pick(3, 1, 17)]), w)


def _convolution(d: Draw) -> tuple[Data, Data, Data, Window, int]:
    w, batch, groups = window(d, d.pick(2, 1, 3)), d.small(), d.pick(1, 2)
    channels, filters = d.pick(2, 1, 17), groups * d.pick(3, 1, 17)
    images = d.tensor([batch, groups * channels, *w.image])
    weight = d.tensor([filters, channels, *w.kernel])
    return images, weight, d.tensor([batch, filters, *w.output]), w, groups


def convolve(d: Draw) -> Call:
    images, weight, _, w, groups = _convolution(d)
    return call(images, weight, w, groups)


def image_grad(d: Draw) -> Call:
    _, weight, grad, w, groups = _convolution(d)
    return call(grad, weight, w, groups)


def weight_grad(d: Draw) -> Call:
    images, _, grad, w, groups = _convolution(d)
    return call(grad, images, w, groups)


declare("Backend.flatten", EXACT, lambda d: call(d.tensor()))
declare("Backend.read", EXACT, lambda d: call(*_cells(d, overlapping=True)))
declare("Backend.write", EXACT, write)
declare("Backend.put", EXACT, put)
declare("Backend.index_take", EXACT, lambda d: by_index(d, writes=False))
declare("Backend.index_put", EXACT, lambda d: by_index(d, writes=True))
declare("Backend.index_add", SERIAL, lambda d: by_index(d, writes=True))
declare("Backend.scatter_add", SERIAL, scatter_add)
declare(
    "Backend.scatter_reduce",
    CHOICE,
    scatter_reduce,
    only=(*dtypes.INTEGERS, dtypes.float32, dtypes.float64),
)
declare("Backend.accumulate", CHOICE, accumulate)
declare("Backend.argsort", EXACT, argsort)
declare("Backend.argmax", EXACT, argmax)
declare("Backend.unfold", EXACT, unfold)
declare("Backend.fold", SERIAL, fold)
declare("Backend.convolve", SERIAL, convolve)
declare("Backend.convolve_image_grad", SERIAL, image_grad)
declare("Backend.convolve_weight_grad", SERIAL, weight_grad)

# Each new pixel is made of two old ones, some way apart.
_RESAMPLE = """import numpy
from reftorch.compute.resampling import Taps
old, new = %s
pixels = (numpy.arange(new) * old // new + numpy.array([[0], [3]])) %% old
taps = Taps(old, pixels, numpy.cos(numpy.arange(2 * new)).reshape(2, new))
result = kernel("resample", a, 1, taps, a.dtype, %s)"""

for _name, _setting in {
    "Backend.resample": ("a.shape[1], 2 * a.shape[1] + 1", False),
    "Backend.resample:transposed": ("a.shape[1] // 2 + 1, a.shape[1]", True),
}.items():
    declare(
        _name,
        SERIAL,
        lambda d: call(d.tensor([d.small(), d.size + 1, d.pick(2, 1, 17)])),
        code=_RESAMPLE % _setting,
        only=(dtypes.float32, dtypes.float64),
    )

# The draws of REFTORCH_RNG=device, as many as `a` has elements.
_DRAW = """from reftorch.compute import threefry
from reftorch.core.tensor import wrap
draws = threefry.draw(a._backend, threefry.%s, a.numel(), (12345, -678), %s, a.dtype, a.dtype)
result = wrap(draws, a.dtype, a._backend)"""

for _name, _parameters in {"uniform": (-1, 2), "normal": (0.5, 2), "bernoulli": (0.25,)}.items():
    declare(
        f"Backend.run:{_name}",
        COMPOUND,
        lambda d: call(d.tensor([d.size])),
        code=_DRAW % (_name, _parameters),
        only=(dtypes.float32, dtypes.float64),
        widens=False,
    )
