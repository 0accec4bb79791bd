"""The one operation behind batch, instance, layer, group and RMS normalisation:

    (x - mean) * rstd * weight + bias,      where rstd = 1 / sqrt(variance + eps)

They differ only in the dimensions that the statistics cover. These are computed outside the graph,
and the rule for x accounts for their dependence on x.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from reftorch.base.shapes import Shape, stretched_dims
from reftorch.compute.formula import Array, Namespace, formula, sum_formula, total
from reftorch.core.joint_rules import JointRule
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import with_strides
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
    """dx = rstd * (g - mean(g) - x_hat * mean(g * x_hat)), where g = grad * weight."""
    x_hat, g = (x - mean) * rstd, grad * weight
    rest = g - x_hat * (xp.sum(g * x_hat, axis=axis, keepdims=True) / count)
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
    weight_grad: Array,
    bias_grad: Array,
) -> Array:
    """`_x_grad` for a weight that is the same all along the axes, and so comes out of the sums."""
    return (grad - (x - mean) * (rstd * weight_grad / count) - bias_grad / count) * (rstd * weight)


@formula
def _x_grad_at_fixed_statistics(xp: Namespace, grad: Array, rstd: Array, weight: Array) -> Array:
    return grad * (rstd * weight)


@sum_formula
def _weight_terms(
    xp: Namespace, grad: Array, x: Array, mean: Array, rstd: Array, *, axis: Shape
) -> Array:
    terms = (x - mean) * rstd * grad
    return xp.sum(terms, axis=axis, keepdims=True) if axis else terms


@primitive(decomposition=lambda x, mean, rstd, statistics: statistics.of(x)[:2])
def _saved_statistics(x: Tensor, mean: Tensor, rstd: Tensor, statistics: Statistics) -> Any:
    """The mean and rstd as they were saved. For a second derivative they are computed again."""
    return mean, rstd


def _rule(
    grads: Any,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight: Operand,
    weight_shape: Shape,
    statistics: Statistics | None,
    needed: list[bool],
) -> list[Tensor | None]:
    (grad,), (x_grad, weight_grad) = grads, (None, None)
    if statistics is not None:
        mean, rstd = _saved_statistics(x, mean, rstd, statistics)
    if needed[0] and statistics is not None:
        axis, _, centered = statistics
        operands = (grad, x, mean, rstd, weight, count(x._shape, axis))
        if statistics.spans_batch(x):  # the two sums are also the other two gradients
            weight_grad = evaluate(_weight_terms, grad, x, mean, rstd, dtype=rstd.dtype, axis=axis)
            bias_grad = evaluate(total, grad, dtype=rstd.dtype, axis=axis)
            x_grad = evaluate(_x_grad_from_sums, *operands, weight_grad, bias_grad)
            return [x_grad, weight_grad, bias_grad]
        x_grad = evaluate(_x_grad, *operands, axis=axis, centered=centered)
    elif needed[0]:
        x_grad = evaluate(_x_grad_at_fixed_statistics, grad, rstd, weight)
    if needed[1]:
        axis, keepdim = stretched_dims(weight_shape, x._shape), len(weight_shape) == x.ndim
        how: dict[str, Any] = {"axis": axis, "keepdim": keepdim, "dtype": rstd.dtype}
        weight_grad = reduce(_weight_terms, grad, x, mean, rstd, **how)
    return [x_grad, weight_grad, grad]


def _standardizer(name: str) -> Callable[..., Tensor]:
    """Declare the primitive, under the name of one of its uses."""

    @primitive(
        name, new_gradients=True, joint_rule=JointRule(_rule, inputs=["x", "weight", "bias"])
    )
    def standardize(
        x: Tensor,
        mean: Tensor,
        rstd: Tensor,
        weight: Operand,
        bias: Operand,
        statistics: Statistics | None,  # None if they don't depend on x
        strides: Shape | None,
    ) -> Tensor:
        """`(x - mean) * rstd * weight + bias`."""
        return with_strides(evaluate(_standardized, x, mean, rstd, weight, bias), strides)

    return standardize


batch_norm = _standardizer("native_batch_norm")
instance_norm = _standardizer("instance_norm")
layer_norm = _standardizer("native_layer_norm")
group_norm = _standardizer("native_group_norm")
rms_norm = _standardizer("rms_norm")


@formula
def moving_average(xp: Namespace, old: Array, new: Array, factor: Array, momentum: Array) -> Array:
    return (1 - momentum) * old + momentum * (new * factor)
