"""Reference kernels that compare elements: `argsort` and `argmax`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.base.shapes import Shape
from reftorch.compute.addressing import narrow, take_along
from reftorch.compute.formula import Array, Namespace, formula_keeping

if TYPE_CHECKING:
    from reftorch.compute.backend import Backend


def has_nan(backend: Backend, x: Array, dtype: DType) -> bool:
    xp = backend.xp
    return dtype.is_floating_point and backend.has_values and bool(xp.any(xp.isnan(x)))


def argsort(
    backend: Backend, x: Array, dtype: DType, axis: int, descending: bool, ranks: range
) -> Array:
    """Sort whole lines, and keep the part that is wanted."""
    xp, keys = backend.xp, backend.load(x, dtype.computed_in)
    if has_nan(backend, keys, dtype):
        # The standard doesn't say where NaN goes. So sort the numbers, and then move the NaNs.
        nan = xp.isnan(keys)
        order = _stable_order(xp, xp.where(nan, math.inf, keys), axis, descending)
        is_nan = xp.astype(take_along(xp, nan, order, axis), xp.uint8)
        order = take_along(xp, order, _stable_order(xp, is_nan, axis, descending), axis)
    else:
        order = _stable_order(xp, keys, axis, descending)
    if len(ranks) == x.shape[axis]:
        return order
    return xp.astype(narrow(order, axis, ranks.start, ranks.stop), xp.int64, copy=True)


def _stable_order(xp: Namespace, keys: Array, axis: int, descending: bool) -> Array:
    if not descending:
        return xp.astype(xp.argsort(keys, axis=axis, stable=True), xp.int64)
    # Sorting the reversed line, and reading it backward, keeps ties in their order.
    backward = xp.argsort(xp.flip(keys, axis=axis), axis=axis, stable=True)
    return keys.shape[axis] - 1 - xp.astype(xp.flip(backward, axis=axis), xp.int64, copy=False)


@formula_keeping("position", "size")
def _first_extreme(
    xp: Namespace, x: Array, position: Array, size: Array, *, axis: Shape, largest: bool
) -> Array:
    best = (xp.max if largest else xp.min)(x, axis=axis, keepdims=True)
    candidates = xp.where((x == best) | xp.isnan(x), position, xp.astype(size, position.dtype))
    return xp.min(candidates, axis=axis, keepdims=True)


def argmax(backend: Backend, x: Array, dtype: DType, axis: Shape, largest: bool) -> Array:
    """The least of the positions at which the extreme stands."""
    xp, sizes = backend.xp, tuple([n if dim in axis else 1 for dim, n in enumerate(x.shape)])
    count = math.prod(sizes)
    # In int64 they would be twice the size of a float32 input.
    positions = xp.arange(count, dtype=xp.int32 if count < 2**31 else xp.int64)
    operands, flags = [x, xp.reshape(positions, sizes), count], {"axis": axis, "largest": largest}
    return backend.run(_first_extreme, operands, dtype.computed_in, dtypes.int64, flags)
