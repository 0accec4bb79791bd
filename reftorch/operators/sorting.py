"""Putting elements in order, and searching in that order."""

import math
from typing import Any

from reftorch.base import dtypes, errors
from reftorch.base.memory_format import strides_like
from reftorch.base.shapes import wrap_dim
from reftorch.core import transfer
from reftorch.core.bounds import with_bounds
from reftorch.core.creation import filled
from reftorch.core.primitive import primitive, to_common_device
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.declare import function, operator
from reftorch.dispatch.operands import Operand, as_operand, check_real, common_dtype
from reftorch.operators import results
from reftorch.operators.comparison import where
from reftorch.operators.gather import coordinates, take
from reftorch.operators.masks import any_true
from reftorch.operators.selecting import at_least_1d, shaped_like


def along(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """`gather`, for an index that is known to be in bounds."""
    return take(x, coordinates(index, dim), 0, None)


@primitive("argsort")
def _order(x: Tensor, dim: int, descending: bool) -> Tensor:
    """The indices that sort `x`. Ties keep their order, and NaN counts as the largest value."""
    check_real("sort", x)
    backend = x._backend
    if x.dtype.is_floating_point and any_true(nan := x.isnan()):
        # The standard doesn't say where NaN goes. So sort the numbers, and then move the NaNs.
        order = _order(x.masked_fill(nan, math.inf), dim, descending)
        return along(order, dim, _order(along(nan, dim, order), dim, descending))
    # Sorting the reversed line, and reading it backward, keeps ties in their order.
    keys = transfer.array_as(x.flip(dim) if descending else x, x.dtype.computed_in)
    order = backend.xp.astype(backend.xp.argsort(keys, axis=dim, stable=True), backend.xp.int64)
    indices, last = wrap(order, dtypes.int64, backend), x._shape[dim] - 1
    return with_bounds(last - indices.flip(dim) if descending else indices, ((0, last),))


def _keys(x: Tensor) -> Tensor:
    """Values that are in the order of `x`'s, in a dtype that has comparisons."""
    if x._dtype not in dtypes.WIDE_UNSIGNED:
        return x
    # x - 2⁶³ is an int64, even for a uint64. Subtracting that number flips the top bit.
    return transfer.cast(x, dtypes.int64) ^ -(2**63)


@operator()
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> Tensor:
    """The indices that put `input` in order along `dim`. The sort is always stable."""
    dim = wrap_dim("argsort", dim, input.ndim)
    return shaped_like(_order(_keys(at_least_1d(input)), dim, descending), input)


@operator()
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> Any:
    """The values in order along `dim`, and their indices. The sort is always stable."""
    x, dim = at_least_1d(input), wrap_dim("sort", dim, input.ndim)
    indices = _order(_keys(x), dim, descending)
    strides = x._strides and strides_like(x._layout)
    indices = transfer.with_strides(indices, strides)
    values = take(x, coordinates(indices, dim), 0, strides)
    return results.sort(shaped_like(values, input), shaped_like(indices, input))


@operator()
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """The `k` largest or smallest values along `dim`, always in order, and their indices."""
    x, dim = at_least_1d(input), wrap_dim("topk", dim, input.ndim)
    if not 0 <= k <= x._shape[dim]:
        raise errors.runtime("topk", f"k = {k} is out of range for size {x._shape[dim]}")
    if x.dtype is dtypes.bool_:
        raise errors.dtype("topk", "bool tensors are not supported; use .int() first")
    indices = _order(x, dim, largest).narrow(dim, 0, k if input.ndim else 1).clone()
    values = along(x, dim, indices)
    return results.topk(shaped_like(values, input), shaped_like(indices, input))


def count_before(lines: Tensor, values: Tensor, right: bool) -> Tensor:
    """For each value, how many elements of its sorted line go before it, by binary search."""
    size, last = lines._shape[-1], lines.ndim - 1
    count = values.new_zeros(values._shape, dtype=dtypes.int64)
    for bit in reversed(range(size.bit_length())):
        trial = count + (1 << bit)
        element = along(lines, last, trial.clamp(max=size) - 1)
        too_far = (trial > size) | (element > values if right else element >= values)
        count = where(too_far, count, trial)
    return count


@function()
def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in the last dimension: before its equals, or `right` of them."""
    name, lines = "searchsorted", sorted_sequence.detach()
    if side not in (None, "left", "right") or (right and side == "left"):
        raise errors.runtime(name, f"side must be 'left' or 'right', and agree with {right=}")
    wanted = as_operand(name, input)
    dtype = common_dtype([lines, wanted])
    if dtype is dtypes.bool_:
        raise errors.dtype_not_implemented(name, dtype)
    if not isinstance(wanted, Tensor):
        wanted = filled((), wanted, dtype, lines._backend)
    batched = lines.ndim > 1
    if not lines.ndim or (batched and lines._shape[:-1] != wanted._shape[:-1]):
        raise errors.shape(name, f"can't search shape {lines._shape} for shape {wanted._shape}")
    if sorter is not None:
        if sorter._shape != lines._shape:
            raise errors.shape(name, f"sorter must have shape {lines._shape}, not {sorter._shape}")
        lines = lines.gather(-1, sorter)
    lines, values = to_common_device(name, [lines.to(dtype), wanted.detach().to(dtype)])
    count = count_before(lines, values if batched else values.flatten(), right or side == "right")
    return count.reshape(wanted._shape).to(dtypes.int32 if out_int32 else dtypes.int64)


@function()
def bucketize(
    input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """`searchsorted` in one vector of boundaries."""
    if boundaries.ndim != 1:
        raise errors.shape("bucketize", f"boundaries must be a vector, not {boundaries._shape}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)
