"""The reference kernel behind `cumsum` and its kin: `out[i] = operation(out[i - 1], x[i])`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch.base.promotion import promote_types
from reftorch.compute.addressing import narrow
from reftorch.compute.formula import Array

if TYPE_CHECKING:
    from reftorch.compute.backend import Backend

_IN_THE_STANDARD = {"add": "cumulative_sum", "multiply": "cumulative_prod"}


def accumulator(backend: Backend, dtype: DType) -> DType:
    """The dtype of a running total, which is wide since rounding errors pile up in it."""
    return promote_types(dtype, backend.widest_float) if dtype.is_inexact else dtypes.int64


def accumulate(backend: Backend, x: Array, dtype: DType, axis: int, operation: str) -> Array:
    xp, size = backend.xp, x.shape[axis]
    if operation in _IN_THE_STANDARD:
        wide = accumulator(backend, dtype)
        terms = x if wide is dtype else backend.cast(x, dtype, wide)
        running = getattr(xp, _IN_THE_STANDARD[operation])(terms, axis=axis)
        return running if wide is dtype else backend.cast(running, wide, dtype)
    running, combine, reach = backend.load(x, dtype.computed_in), getattr(xp, operation), 1
    while reach < size:  # each step doubles how far back an element reaches
        later = combine(narrow(running, axis, 0, size - reach), narrow(running, axis, reach, size))
        running = xp.concat([narrow(running, axis, 0, reach), later], axis=axis)
        reach *= 2
    return backend.cast(running, dtype.computed_in, dtype)
