"""Putting elements in order, and what order makes easy: searching and counting."""

import math
from typing import Any

from reftorch.base import dtypes, errors, shapes
from reftorch.base.memory_format import strides_like
from reftorch.base.shapes import wrap_dim
from reftorch.core import transfer
from reftorch.core.tensor import Tensor, wrap
from reftorch.ops import results
from reftorch.ops.comparison import where
from reftorch.ops.creation import filled, positions
from reftorch.ops.declare import function, operator
from reftorch.ops.gather import scatter_add, take
from reftorch.ops.joining import cat
from reftorch.ops.operands import Operand, as_operand, common_dtype
from reftorch.ops.selecting import at_least_1d, coordinates, shaped_like


def _along(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """`gather`, for an index that is known to be in bounds."""
    return take(x, coordinates(index, dim), 0, None)


def _order(x: Tensor, dim: int, descending: bool) -> Tensor:
    """The indices that sort `x`. Ties keep their order, and NaN counts as the largest value."""
    backend = x._backend
    if x.dtype.is_floating_point and (nan := x.isnan()).any():
        # The standard doesn't say where NaN goes. So sort the numbers, and then move the NaNs.
        order = _order(x.detach().masked_fill(nan, math.inf), dim, descending)
        return _along(order, dim, _order(_along(nan, dim, order), dim, descending))
    # Sorting the reversed line, and reading it backward, keeps ties in their order.
    line = x.detach().flip(dim) if descending else x
    keys = transfer.converted_array(line, x.dtype.computed_in, backend)
    order = backend.xp.astype(backend.xp.argsort(keys, axis=dim, stable=True), backend.xp.int64)
    indices = wrap(order, dtypes.int64, backend)
    return x._shape[dim] - 1 - indices.flip(dim) if descending else indices


@operator()
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> Tensor:
    """The indices that put `input` in order along `dim`. The sort is always stable."""
    dim = wrap_dim("argsort", dim, input.ndim)
    return shaped_like(_order(at_least_1d(input), dim, descending), input)


@operator()
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> Any:
    """The values in order along `dim`, and their indices. The sort is always stable."""
    x, dim = at_least_1d(input), wrap_dim("sort", dim, input.ndim)
    indices = _order(x, dim, descending)
    strides = x._strides and strides_like(x._layout)
    indices = wrap(indices._array, dtypes.int64, x._backend, strides)
    values = results.named("SortBackward0", take(x, coordinates(indices, dim), 0, strides))
    return results.sort(shaped_like(values, input), shaped_like(indices, input))


@operator()
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """The `k` largest or smallest values along `dim`, always in order, and their indices."""
    x, dim, k = (
        at_least_1d(input),
        wrap_dim("topk", dim, input.ndim),
        shapes.integer("topk", "k", k),
    )
    if not 0 <= k <= x._shape[dim]:
        raise errors.runtime("topk", f"k = {k} is out of range for size {x._shape[dim]}")
    if x.dtype is dtypes.bool_:
        raise errors.dtype("topk", "bool tensors are not supported; use .int() first")
    indices = _order(x, dim, largest).narrow(dim, 0, k if input.ndim else 1).clone()
    values = results.named("TopkBackward0", _along(x, dim, indices))
    return results.topk(shaped_like(values, input), shaped_like(indices, input))


def _bisect(lines: Tensor, values: Tensor, right: bool) -> Tensor:
    """For each value, how many elements of its line go before it. All search in step."""
    size, last = lines._shape[-1], lines.ndim - 1
    count = values.new_zeros(values._shape, dtype=dtypes.int64)
    for bit in reversed(range(size.bit_length())):
        trial = count + (1 << bit)
        element = _along(lines, last, trial.clamp(max=size) - 1)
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
    lines, values = transfer.meet(name, [lines.to(dtype), wanted.detach().to(dtype)])
    count = _bisect(lines, values if batched else values.flatten(), right or side == "right")
    return count.reshape(wanted._shape).to(dtypes.int32 if out_int32 else dtypes.int64)


@function()
def bucketize(
    input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """`searchsorted` in one vector of boundaries."""
    if boundaries.ndim != 1:
        raise errors.shape("bucketize", f"boundaries must be a vector, not {boundaries._shape}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@operator()
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs, or the total weight that goes with it."""
    if input.dtype not in dtypes.INTEGERS:
        raise errors.dtype_not_implemented("bincount", input.dtype)
    (minlength,) = shapes.new_shape("bincount", [minlength])
    if input.ndim != 1 or (input < 0).any():
        raise errors.runtime("bincount", "expected a vector of integers, none of them negative")
    if not input.numel():
        return input.new_zeros(minlength, dtype=dtypes.int64)
    if weights is None:
        weights = input.new_ones(input._shape, dtype=dtypes.int64)
    elif weights._shape != input._shape:
        raise errors.shape("bincount", f"got weights of shape {weights._shape} for {input._shape}")
    elif weights.dtype is not dtypes.float32:
        weights = weights.double()
    size = max(int(input.max()) + 1, minlength)
    return scatter_add(transfer.join("bincount", input, weights), [input], 0, (size,))


def _distinct(lines: Tensor) -> tuple[Tensor, Tensor]:
    """A matrix's distinct rows in dictionary order, and each row's place among them."""
    order = positions(lines._shape[:1], (0,), lines._backend)
    # The sort is stable, so the column that is sorted last decides first.
    for column in reversed(lines.unbind(1)):
        order = order[argsort(column[order])]
    ordered = lines[order]
    first = ordered.new_ones(min(len(lines), 1), dtype=dtypes.bool_)
    starts_run = cat([first, (ordered[1:] != ordered[:-1]).any(1).bool()])
    return ordered[starts_run], scatter_add(starts_run.cumsum(0) - 1, [order], 0, order._shape)


@operator()
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct values, or the distinct slices along `dim`, always in order.

    If asked, also each one's place among them, and how often each of them occurs.
    """
    if dim is None:
        rows, inverse = _distinct(input.reshape(input.numel(), 1))
        values, inverse = rows.flatten(), inverse.reshape(input._shape)
    else:
        size = input.size(dim)
        if size and not input.numel():
            raise errors.shape("unique", f"the slices of shape {input._shape} are empty")
        slices = input.movedim(dim, 0)
        rows, inverse = _distinct(slices.reshape(size, math.prod(slices._shape[1:])))
        values = rows.reshape(len(rows), *slices._shape[1:]).movedim(0, dim)
    outputs = [values]
    if return_inverse:
        outputs.append(inverse)
    if return_counts:
        outputs.append(bincount(inverse.flatten()))
    return tuple(outputs) if len(outputs) > 1 else outputs[0]
