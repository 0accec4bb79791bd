"""Which values occur, and how often."""

import math
from typing import Any

from reftorch.base import dtypes, errors, shapes
from reftorch.core import transfer
from reftorch.core.creation import filled, positions
from reftorch.core.primitive import to_common_device
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import function, operator
from reftorch.dispatch.operands import (
    Operand,
    as_number,
    as_operand,
    check_floating,
    check_real,
    common_dtype,
)
from reftorch.operators.checks import NOT_NEGATIVE, require
from reftorch.operators.gather import scatter_add
from reftorch.operators.joining import cat
from reftorch.operators.masks import where_true
from reftorch.operators.sorting import argsort, count_before


@operator()
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs, or the total weight that goes with it."""
    if input.dtype not in dtypes.INTEGERS:
        raise errors.dtype_not_implemented("bincount", input.dtype)
    (minlength,) = shapes.new_shape("bincount", [minlength])
    problem = "expected a vector of integers, none of them negative"
    if input.ndim != 1:
        raise errors.runtime("bincount", problem)
    require(input, NOT_NEGATIVE, "bincount", problem)
    if not input.numel():
        return input.new_zeros(minlength, dtype=dtypes.int64)
    if weights is None:
        weights = input.new_ones(input._shape, dtype=dtypes.int64)
    elif weights._shape != input._shape:
        raise errors.shape("bincount", f"got weights of shape {weights._shape} for {input._shape}")
    elif weights.dtype is not dtypes.float32:
        weights = weights.double()
    size = max(int(input.max()) + 1, minlength)
    return scatter_add(transfer.to_device_of("bincount", input, weights), [input], 0, (size,))


@operator()
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """A histogram, with `bins` bins of equal width from `min` to `max`.

    If the two are equal, the range is that of the elements.
    """
    check_floating("histc", input)
    x = input.detach().flatten()
    low, high = as_number("histc", min), as_number("histc", max)
    if low == high and x.numel() and x._backend.has_values:
        low, high = x.min().item(), x.max().item()
    if low == high:
        low, high = low - 1, high + 1
    if bins <= 0 or not -math.inf < low < high < math.inf:
        raise errors.runtime("histc", f"can't cut the range from {low} to {high} into {bins} bins")
    inside = where_true((x >= low) & (x <= high), x).to(x.dtype.computed_in)
    chosen = ((inside - low) * bins / (high - low)).long().clamp(0, bins - 1)
    return bincount(chosen, minlength=bins).to(input.dtype)


@function()
def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each element occurs in `test_elements`. `assume_unique` is a hint about speed."""
    given = to_common_device(
        "isin", [as_operand("isin", elements), as_operand("isin", test_elements)]
    )
    tensors = [x for x in given if isinstance(x, Tensor)]
    if not tensors:
        raise errors.argument("isin", "at least one argument must be a tensor")
    if any(common_dtype([x]) is dtypes.bool_ for x in given):
        raise errors.dtype("isin", "bools are not supported; use .int() first")
    dtype, backend = common_dtype(given), tensors[0]._backend
    wanted, known = (
        x.detach().to(dtype) if isinstance(x, Tensor) else filled((), x, dtype, backend)
        for x in given
    )
    line, values = where_true(~known.isnan(), known).sort().values, wanted.flatten()
    found = count_before(line, values, True) > count_before(line, values, False)
    return (found != invert).reshape(wanted._shape).clone()


def _starts_of_runs(rows: Tensor) -> Tensor:
    """Whether each row of a matrix differs from the one before it."""
    first = rows.new_ones(min(len(rows), 1), dtype=dtypes.bool_)
    return cat([first, (rows[1:] != rows[:-1]).any(1).bool()])


def _consecutive(rows: Tensor) -> tuple[Tensor, Tensor]:
    """A matrix's rows without immediate repeats, and each row's place among them."""
    starts = _starts_of_runs(rows)
    return rows[starts], starts.cumsum(0) - 1


def _distinct(rows: Tensor) -> tuple[Tensor, Tensor]:
    """A matrix's distinct rows in lexicographic order, and each row's place among them."""
    order = positions(rows._shape[:1], (0,), rows._backend)
    # The sort is stable, so the column that is sorted last decides first.
    for column in reversed(rows.unbind(1)):
        order = order[argsort(column[order])]
    kept, places = _consecutive(rows[order])
    return kept, scatter_add(places, [order], 0, order._shape)


def _without_repeats(
    name: str, input: Tensor, return_inverse: bool, return_counts: bool, dim: int | None
) -> Any:
    check_real(name, input)
    thin_out = _distinct if name == "unique" else _consecutive
    if dim is None:
        rows, inverse = thin_out(input.reshape(input.numel(), 1))
        values, inverse = rows.flatten(), inverse.reshape(input._shape)
    else:
        size = input.size(dim)
        if size and not input.numel():
            raise errors.shape(name, f"the slices of shape {input._shape} are empty")
        slices = input.movedim(dim, 0)
        rows, inverse = thin_out(slices.reshape(size, math.prod(slices._shape[1:])))
        values = rows.reshape(len(rows), *slices._shape[1:]).movedim(0, dim)
    outputs = [values]
    if return_inverse:
        outputs.append(inverse)
    if return_counts:
        outputs.append(bincount(inverse.flatten()))
    return tuple(outputs) if len(outputs) > 1 else outputs[0]


@operator()
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct values, or the distinct slices along `dim`, always sorted.

    If asked, also the inverse indices, with which they give `input` back, and their counts.
    """
    return _without_repeats("unique", input, return_inverse, return_counts, dim)


@operator()
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """`unique`, without the sorting: only a repeat of the value just before it is dropped."""
    return _without_repeats("unique_consecutive", input, return_inverse, return_counts, dim)
