"""The one operation behind batch, instance, layer, group and RMS normalisation:

    (x - mean) * rstd * weight + bias,      where rstd = 1 / sqrt(variance + eps)

They differ only in the dimensions that the statistics cover. These are computed outside the graph,
and the rule for x accounts for their dependence on x.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from reftorch.base.shapes import Shape, stretched_dims
from reftorch.compute.formula import Array, Namespace, formula, sum_formula, total
from reftorch.core.grad_mode import is_grad_enabled
from reftorch.core.primitive import differentiable
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import Operand
from reftorch.operators.reductions import count, reduce


class Statistics(NamedTuple):
    """How the statistics come from x. If not `centered`, the mean is taken to be zero."""

    axis: Shape
    eps: float
    centered: bool = True

    def of(self, x: Tensor) -> Any:
        """The mean, rstd and variance, in at least float32."""
        axis, eps, centered = self
        n, wide = count(x._shape, axis), x.dtype.computed_in
        if not self.spans_batch(x):
            return evaluate(_moments, x, n, eps, dtype=wide, axis=axis, centered=centered)
        mean = evaluate(total, x, dtype=wide, axis=axis) / n
        variance = evaluate(_squared_distance, x, mean, dtype=wide, axis=axis) / n
        return (*evaluate(mean_and_rstd, mean, variance, eps), variance)

    def spans_batch(self, x: Tensor) -> bool:
        """If so, no part of x can be finished alone, and each sum takes a pass of its own."""
        return self.centered and 0 in self.axis and len(self.axis) < x.ndim


@formula
def _moments(
    xp: Namespace, x: Array, count: Array, eps: Array, *, axis: Shape, centered: bool
) -> Array:
    # Two passes: mean(x²) - mean(x)² would cancel to nothing where the mean is large.
    if centered:
        mean = xp.sum(x, axis=axis, keepdims=True) / count
        x = x - mean
    variance = xp.sum(x * x, axis=axis, keepdims=True) / count
    return mean if centered else xp.zeros_like(variance), 1 / xp.sqrt(variance + eps), variance


@sum_formula
def _squared_distance(xp: Namespace, x: Array, mean: Array, *, axis: Shape) -> Array:
    return xp.sum(xp.square(x - mean), axis=axis, keepdims=True)


@formula
def mean_and_rstd(xp: Namespace, mean: Array, variance: Array, eps: Array) -> Array:
    return mean, 1 / xp.sqrt(variance + eps)


@formula
def _standardized(
    xp: Namespace, x: Array, mean: Array, rstd: Array, weight: Array, bias: Array
) -> Array:
    return (x - mean) * rstd * weight + bias


@formula
def _x_grad(
    xp: Namespace,
    grad: Array,
    x: Array,
    mean: Array,
    rstd: Array,
    weight: Array,
    count: Array,
    *,
    axis: Shape,
    centered: bool,
) -> Array:
    """Stretching x changes nothing, nor does shifting it, so the gradient loses both parts."""
    unit, g = (x - mean) * rstd, grad * weight
    rest = g - unit * (xp.sum(g * unit, axis=axis, keepdims=True) / count)
    if centered:
        rest = rest - xp.sum(g, axis=axis, keepdims=True) / count
    return rest * rstd


@formula
def _x_grad_from_sums(
    xp: Namespace,
    grad: Array,
    x: Array,
    mean: Array,
    rstd: Array,
    weight: Array,
    count: Array,
    stretch: Array,
    shift: Array,
) -> Array:
    """`_x_grad` for a weight that is the same all along the axes, and so comes out of the sums."""
    return (grad - (x - mean) * (rstd * stretch / count) - shift / count) * (rstd * weight)


@formula
def _x_grad_at_fixed_statistics(xp: Namespace, grad: Array, rstd: Array, weight: Array) -> Array:
    return grad * (rstd * weight)


@sum_formula
def _weight_grad(
    xp: Namespace, grad: Array, x: Array, mean: Array, rstd: Array, *, axis: Shape
) -> Array:
    terms = (x - mean) * rstd * grad
    return xp.sum(terms, axis=axis, keepdims=True) if axis else terms


def _for_backward(x: Tensor, mean: Tensor, rstd: Tensor, statistics: Statistics | None) -> Any:
    """The saved statistics have no history, so a second derivative needs them computed again."""
    return statistics.of(x)[:2] if statistics and is_grad_enabled() else (mean, rstd)


def _x_rule(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight: Operand,
    statistics: Statistics | None,
    notes: dict[str, Tensor],
) -> Any:
    if statistics is None:
        return evaluate(_x_grad_at_fixed_statistics, grad, rstd, weight)
    axis, _, centered = statistics
    mean, rstd = _for_backward(x, mean, rstd, statistics)
    operands = (grad, x, mean, rstd, weight, count(x._shape, axis))
    if not statistics.spans_batch(x):
        return evaluate(_x_grad, *operands, axis=axis, centered=centered)
    stretch = evaluate(_weight_grad, grad, x, mean, rstd, dtype=rstd.dtype, axis=axis)
    shift = evaluate(total, grad, dtype=rstd.dtype, axis=axis)
    notes.update(weight=stretch, bias=shift)  # these very sums are their gradients
    return evaluate(_x_grad_from_sums, *operands, stretch, shift)


def _weight_rule(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight_shape: Shape,
    statistics: Statistics | None,
    notes: dict[str, Tensor],
) -> Tensor:
    if "weight" in notes:
        return notes["weight"]
    operands = (grad, x, *_for_backward(x, mean, rstd, statistics))
    axis, keepdim = stretched_dims(weight_shape, x._shape), len(weight_shape) == x.ndim
    return reduce(_weight_grad, *operands, axis=axis, keepdim=keepdim, dtype=rstd.dtype)


def _bias_rule(grad: Tensor, notes: dict[str, Tensor]) -> Tensor:
    return notes.get("bias", grad)


def standardizer(node: str) -> Callable[..., Tensor]:
    """The operation, under the name that its `grad_fn` shows."""

    @differentiable(node, x=_x_rule, weight=_weight_rule, bias=_bias_rule)
    def standardize(
        x: Tensor,
        mean: Tensor,
        rstd: Tensor,
        weight: Operand,
        bias: Operand,
        statistics: Statistics | None,  # None if they don't depend on x
        strides: Shape | None,
    ) -> Tensor:
        out = evaluate(_standardized, x, mean, rstd, weight, bias)
        return wrap(out._array, x.dtype, x._backend, strides)

    return standardize
