"""Changing the size of images: by a table of taps for each dimension, or with a constant margin.

`nn.functional` has the public functions, and works out the tables.
"""

from collections.abc import Sequence

from reftorch.base.dtypes import Number
from reftorch.base.layout import Layout, contiguous_strides
from reftorch.base.shapes import Shape, new_shape, remembered
from reftorch.compute.resampling import Taps
from reftorch.core.bounds import can_keep_bounds, with_bounds_of
from reftorch.core.creation import filled
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.operators.matmul import narrowed, widened

Tables = Sequence[tuple[int, Taps]]  # at least one dimension with its taps, in the order of use


@primitive(
    conjugate=False,
    new_gradients=True,
    x=lambda grad, tables: _transposed_resample(grad, tables),  # type: ignore[has-type]
)
def resample(x: Tensor, tables: Tables) -> Tensor:
    """`out[i] = sum(weights[k, i] * x[pixels[k, i]])`, along one dimension after another."""
    backend, array = x._backend, x._array
    for dim, taps in tables:
        array = backend.resample(array, dim, taps, x._dtype.stored_as)
    out = wrap(array, x._dtype, backend)
    only_copies = can_keep_bounds(out) and all(taps.weights is None for _, taps in tables)
    return with_bounds_of(out, [x]) if only_copies else out


@primitive(conjugate=False, new_gradients=True, g=lambda grad, tables: resample(grad, tables))
def _transposed_resample(g: Tensor, tables: Tables) -> Tensor:
    """The gradient of `resample`: each new pixel gives its taps their weighted shares."""
    array = widened(g)
    for dim, taps in reversed(tables):
        array = g._backend.resample(array, dim, taps, g._dtype.computed_in, transposed=True)
    return narrowed(array, g)


def _cut_off(grad: Tensor, before: Shape, after: Shape) -> Tensor:
    return constant_pad(grad, tuple([-n for n in before]), tuple([-n for n in after]), 0)


@primitive("constant_pad_nd", conjugate=False, new_gradients=True, x=_cut_off)
def constant_pad(x: Tensor, before: Shape, after: Shape, value: Number) -> Tensor:
    """`x` within margins of one value, a pair for each dimension. A negative margin cuts it."""
    backend, (shape, kept, place) = x._backend, _placement(x._shape, before, after)
    canvas = filled(shape, value, x._dtype, backend)
    if 0 in place.shape:
        return canvas
    cells = backend.write(backend.flatten(canvas._array), place, x._array[kept])
    return with_bounds_of(wrap(backend.xp.reshape(cells, shape), x._dtype, backend), [x, canvas])


@remembered
def _placement(
    shape: Shape, before: Shape, after: Shape
) -> tuple[Shape, tuple[slice, ...], Layout]:
    """The padded shape, the part of the input that is kept, and its place in the result."""
    margins = list(zip(shape, before, after))
    padded = new_shape("pad", [left + size + right for size, left, right in margins])
    kept = tuple([slice(max(-left, 0), size + min(right, 0)) for size, left, right in margins])
    strides = contiguous_strides(padded)
    offset = sum(max(left, 0) * stride for left, stride in zip(before, strides))
    sizes = tuple([max(part.stop - part.start, 0) for part in kept])
    return padded, kept, Layout(sizes, strides, offset)
