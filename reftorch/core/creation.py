"""The primitives that make a tensor out of no other: constants, counting and uploads."""

import math

import numpy as np

from reftorch.base import dtypes
from reftorch.base.dtypes import DType, Number
from reftorch.base.shapes import Shape, remembered
from reftorch.compute import casting, selection
from reftorch.compute.backend import Backend, HostArray, quietly
from reftorch.core.bounds import bounds_on_host, can_keep_bounds, with_bounds
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap


@primitive("full")
def filled(
    shape: Shape, value: Number, dtype: DType, backend: Backend, strides: Shape | None = None
) -> Tensor:
    """One number everywhere."""
    if dtype.is_shell:
        value = casting.bits_on_host(np.array(dtypes.convert(value, dtype)), dtype).item()
    elif (
        dtype.is_floating_point and value and (dtype.itemsize < 4 or not 1e-37 < abs(value) < 1e38)
    ):
        value = float(rounded(np.array(float(value)), dtype))
    value = dtypes.convert(value, dtype.stored_as)
    array = backend.xp.full(shape, value, dtype=backend.native(dtype.stored_as))
    out = wrap(array, dtype, backend, strides)
    return with_bounds(out, ((value, value),)) if type(value) is int else out


@primitive("arange")
def progression(start: int, step: int, shape: Shape, dtype: DType, backend: Backend) -> Tensor:
    """Integers `step` apart, in reading order."""
    xp, stop = backend.xp, start + math.prod(shape) * step
    values = xp.arange(start, stop, step, dtype=backend.native(dtype))
    out = wrap(values if len(shape) == 1 else xp.reshape(values, shape), dtype, backend)
    return with_bounds(out, ((start, stop - step) if step > 0 else (stop - step, start),))


def positions(shape: Shape, dims: Shape, backend: Backend, dtype: DType = dtypes.int64) -> Tensor:
    """0, 1, 2, ... through some dimensions of `shape`, ready to broadcast along the others."""
    return progression(0, 1, _only_along(shape, dims), dtype, backend)


@remembered
def _only_along(shape: Shape, dims: Shape) -> Shape:
    return tuple([size if dim in dims else 1 for dim, size in enumerate(shape)])


@primitive()
@quietly
def from_host(values: HostArray, dtype: DType, backend: Backend) -> Tensor:
    """A copy of a NumPy array's values."""
    if values.dtype.kind == "c" and not dtype.is_complex:
        values = values != 0 if dtype is dtypes.bool_ else values.real
    if dtype in dtypes.HALVES:
        values = rounded(values, dtype)
    elif dtype.is_shell:
        values = casting.bits_on_host(values, dtype)
    out = wrap(backend.from_host(values, dtype.stored_as), dtype, backend)
    if can_keep_bounds(out):
        return with_bounds(out, bounds_on_host(values.astype(dtype.name, copy=False)))
    return out


@quietly
def rounded(values: HostArray, dtype: DType) -> HostArray:
    """`values` in a floating-point dtype. PyTorch rounds to the 16-bit ones by way of float32."""
    native = selection.host().native
    return values.astype(native(dtype.computed_in)).astype(native(dtype), copy=False)
