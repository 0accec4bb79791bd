"""Binary search in sorted lines."""

import math

from reftorch.base import dtypes
from reftorch.compute.formula import Array, Namespace, formula_keeping
from reftorch.compute.ordering import has_nan
from reftorch.core import transfer
from reftorch.core.bounds import with_bounds
from reftorch.core.creation import filled
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.operands import check_real


@formula_keeping("start", "end")
def _halve(
    xp: Namespace, start: Array, end: Array, element: Array, value: Array, *, right: bool
) -> Array:
    """The half of the range in which the value goes, and the middle of that half."""
    middle = (start + end) >> 1
    is_before = (element > value if right else element >= value) | (start == end)
    start, end = xp.where(is_before, start, middle + 1), xp.where(is_before, middle, end)
    return start, end, (start + end) >> 1


def _bisect(lines: Tensor, values: Array, right: bool) -> Array:
    """Search all the lines at once, as ranges of one flat array."""
    backend, xp, size = lines._backend, lines._backend.xp, lines._shape[-1]
    count, compute = math.prod(lines._shape[:-1]), lines._dtype.computed_in
    cells, values = xp.reshape(lines._array, (-1,)), xp.reshape(values, (count, -1))
    first = xp.arange(0, count * size, size, dtype=xp.int64)[:, None]
    start, end, middle = first, first + size, first + size // 2
    for _ in range(size.bit_length()):
        # A range that has closed may lie past the last cell.
        probes = xp.reshape(xp.minimum(middle, count * size - 1), (-1,))
        operands = [start, end, xp.reshape(xp.take(cells, probes), middle.shape), values]
        start, end, middle = backend.run(_halve, operands, compute, dtypes.int64, {"right": right})
    return start - first


@primitive("searchsorted")
def count_before(lines: Tensor, values: Tensor, right: bool) -> Tensor:
    """For each value, how many elements of its sorted line go before it. All go before NaN."""
    check_real("searchsorted", lines)
    backend, xp, size = lines._backend, lines._backend.xp, lines._shape[-1]
    if not size or 0 in values._shape:
        return filled(values._shape, 0, dtypes.int64, backend)
    dtype = lines._dtype.computed_in
    line, wanted = transfer.array_as(lines, dtype), transfer.array_as(values, dtype)
    # The standard searches one line, and doesn't say where NaN goes.
    if lines.ndim > 1 or has_nan(backend, line[-1:], dtype) or has_nan(backend, wanted, dtype):
        count = _bisect(lines, wanted, right)
    else:
        count = xp.searchsorted(line, xp.reshape(wanted, (-1,)), side="right" if right else "left")
    count = xp.reshape(xp.astype(count, xp.int64, copy=False), values._shape)
    return with_bounds(wrap(count, dtypes.int64, backend), ((0, size),))
