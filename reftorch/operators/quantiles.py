"""Order statistics: `kthvalue`, medians, modes and quantiles."""

import math
from typing import Any

from reftorch.base import dtypes, errors, shapes
from reftorch.base.shapes import Shape, wrap_dim
from reftorch.core import transfer
from reftorch.core.creation import filled, positions
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import Out, operator
from reftorch.dispatch.operands import Operand, as_operand, check_not_shell, check_same_dtype
from reftorch.operators import results
from reftorch.operators.checks import PROBABILITY, require
from reftorch.operators.comparison import where
from reftorch.operators.extremes import tie_rule
from reftorch.operators.reductions import check_not_empty
from reftorch.operators.reshaping import as_own
from reftorch.operators.selecting import at_least_1d
from reftorch.operators.sorting import along, argsort


def _lines(name: str, input: Tensor, dim: int) -> Tensor:
    """`input` with `dim` moved to the end."""
    check_not_shell(name, input.dtype)
    x, dim = at_least_1d(input), wrap_dim(name, dim, input.ndim)
    check_not_empty(name, x, dim, (dim,))
    return x.movedim(dim, -1)


def _chosen(kind: Any, input: Tensor, dim: int, keepdim: bool, index: Tensor) -> Any:
    """The values and indices that a reduction returns, given one index for each of `_lines`."""
    x, index = at_least_1d(input), index.movedim(-1, dim).contiguous()
    parts = along(x, dim % x.ndim, index), index.clone()
    if not keepdim or not input.ndim:
        parts = as_own(parts[0].squeeze(dim)), as_own(parts[1].squeeze(dim))
    return kind(parts[0], parts[1])


def _refuse_bools(name: str, input: Tensor) -> None:
    if input.dtype is dtypes.bool_:
        raise errors.dtype_not_implemented(name, input.dtype)


@operator(out=Out.STRICT)
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    """The `k`-th smallest values along `dim`, counting from 1, and their indices."""
    lines = _lines("kthvalue", input, dim)
    _refuse_bools("kthvalue", input)
    if not 1 <= k <= lines._shape[-1]:
        raise errors.runtime("kthvalue", f"k = {k} is out of range for size {lines._shape[-1]}")
    return _chosen(results.kthvalue, input, dim, keepdim, argsort(lines)[..., k - 1 : k])


def _middle(lines: Tensor) -> Tensor:
    """The index of each line's lower median, or else of its first NaN."""
    nan = lines.isnan()
    index = argsort(lines)[..., (lines._shape[-1] - 1) // 2, None]
    return where(nan.any(-1, keepdim=True), nan.byte().argmax(-1, keepdim=True), index)


@primitive("median", x=lambda grad, x, out, axis: tie_rule(grad, x, out, axis, True))
def _median_of_all(x: Tensor, axis: Shape) -> Tensor:
    """The lower median of all the elements. Those that tie for it share the gradient equally."""
    if not x.numel():
        lowest = math.nan if x.dtype.is_floating_point else dtypes.iinfo(x.dtype).min
        return filled((), lowest, x.dtype, x._backend)
    line = x.flatten()
    return along(line, 0, _middle(line)).reshape(()).clone()


@operator()
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle value, or the lower of two; with a `dim`, values and indices along it."""
    _refuse_bools("median", input)
    if dim is not None:
        return _chosen(results.median, input, dim, keepdim, _middle(_lines("median", input, dim)))
    if keepdim:
        raise errors.argument("median", "keepdim needs a dim")
    return _median_of_all(input, tuple(range(input.ndim)))


@operator()
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """The smallest of the most frequent values along `dim`, and the index where it last occurs."""
    lines = _lines("mode", input, dim).detach()
    order, last = argsort(lines), lines.ndim - 1
    ordered = along(lines, last, order)
    steps = positions(lines._shape, (last,), lines._backend)
    start_of_run = where(ordered != ordered.roll(1, -1), steps, 0).cummax(-1).values
    end_of_longest = (steps - start_of_run).argmax(-1, keepdim=True)
    return _chosen(results.mode, input, dim, keepdim, along(order, last, end_of_longest))


@operator()
def quantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The value that lies a fraction `q` of the way through the sorted order along `dim`.

    A vector of fractions gives the result a new first dimension.
    """
    fractions = _fractions(input, as_operand("quantile", q))
    lines = _lines("quantile", input.flatten() if dim is None else input, dim or 0)
    top = lines._shape[-1] - 1
    # NaN is sorted last, and is every quantile of its line.
    ranks = where(lines.isnan().any(-1, keepdim=True), top, at_least_1d(fractions) * top)
    values = _at_ranks(lines.sort().values, ranks, interpolation).movedim(-1, 0)
    axis = shapes.reduced_dims("quantile", dim, input.ndim)
    shape = shapes.reduced_shape(input._shape, axis, keepdim)
    return values.reshape(fractions._shape + shape).clone()


def _fractions(input: Tensor, q: Operand) -> Tensor:
    if input.dtype not in (dtypes.float32, dtypes.float64):
        raise errors.dtype("quantile", f"the dtype must be float32 or float64, not {input.dtype}")
    if not input.numel():
        raise errors.runtime("quantile", "an empty tensor has no quantiles")
    fractions = q if isinstance(q, Tensor) else filled((), q, input.dtype, input._backend)
    check_same_dtype("quantile", input, fractions)
    problem = "q must be a number or a vector, from 0 to 1"
    if fractions.ndim > 1:
        raise errors.runtime("quantile", problem)
    require(fractions, PROBABILITY, "quantile", problem)
    return transfer.to_device_of("quantile", input, fractions)


def _at_ranks(ordered: Tensor, ranks: Tensor, interpolation: str) -> Tensor:
    def at(whole: Tensor) -> Tensor:  # float32 may round the top rank of a long line upward
        return along(ordered, ordered.ndim - 1, whole.long().clamp(max=ordered._shape[-1] - 1))

    rounded = {"lower": ranks.floor, "higher": ranks.ceil, "nearest": ranks.round}
    if interpolation in rounded:
        return at(rounded[interpolation]())
    if interpolation not in ("linear", "midpoint"):
        choices = "'linear', 'lower', 'higher', 'midpoint' or 'nearest'"
        raise errors.runtime("quantile", f"interpolation must be {choices}, not {interpolation!r}")
    weight = ranks.frac() if interpolation == "linear" else 0.5
    return at(ranks.floor()).lerp(at(ranks.ceil()), weight)
