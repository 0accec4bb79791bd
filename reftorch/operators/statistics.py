"""Variances and log-sum-exp: reductions that are each one fused formula."""

import warnings
from typing import Any

from reftorch.base import errors, frames
from reftorch.base.promotion import INT_TO_FLOAT, compute_and_result
from reftorch.base.shapes import Dims, Shape, reduced_dims
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import cast
from reftorch.dispatch.declare import function, operator
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import as_number
from reftorch.operators.reductions import count, reduce, restore


def _check_floating(name: str, x: Tensor) -> None:
    if not x._dtype.is_inexact:
        raise errors.dtype(name, f"the dtype must be floating point, got {x.dtype}; use .float()")


def _deviations(xp: Namespace, x: Array, size: Array, axis: Shape) -> Array:
    # The second pass removes the first one's rounding error, so that equal values give exactly 0.
    rough = x - xp.sum(x, axis=axis, keepdims=True) / size
    return rough - xp.sum(rough, axis=axis, keepdims=True) / size


@formula
def _spread(
    xp: Namespace, x: Array, size: Array, freedom: Array, *, axis: Shape, root: bool, real: bool
) -> Array:
    deviations = _deviations(xp, x, size, axis)
    if not real:
        deviations, freedom = xp.abs(deviations), xp.real(freedom)
    variance = xp.sum(deviations * deviations, axis=axis, keepdims=True) / freedom
    return xp.sqrt(variance) if root else variance


def _spread_of(x: Tensor, axis: Shape, keepdim: bool, freedom: float, root: bool) -> Tensor:
    dtype, size = x._dtype.to_real(), count(x._shape, axis)
    how: dict[str, Any] = {"dtype": dtype, "compute": x._dtype.computed_in}
    how |= {"root": root, "real": dtype is x._dtype}
    return reduce(_spread, x, size, freedom, axis=axis, keepdim=keepdim, **how)


@formula
def _variance_grad(
    xp: Namespace, x: Array, grad: Array, size: Array, freedom: Array, *, axis: Shape
) -> Array:
    return grad * (2 / freedom) * _deviations(xp, x, size, axis)


def _var_rule(grad: Tensor, x: Tensor, axis: Shape, freedom: float) -> Any:
    grad = restore(grad, x._shape, axis)
    return evaluate(_variance_grad, x, grad, count(x._shape, axis), freedom, axis=axis)


def _std_rule(grad: Tensor, x: Tensor, out: Tensor, axis: Shape, freedom: float) -> Any:
    # Where all the values are equal, sqrt has no derivative, and 0 is taken for it.
    return _var_rule((grad / (2 * out)).masked_fill(out == 0, 0.0), x, axis, freedom)


@primitive(x=_var_rule)
def _var(x: Tensor, axis: Shape, keepdim: bool, freedom: float) -> Tensor:
    """`sum(abs(x - mean(x))²) / freedom`."""
    return _spread_of(x, axis, keepdim, freedom, root=False)


@primitive(x=_std_rule)
def _std(x: Tensor, axis: Shape, keepdim: bool, freedom: float) -> Tensor:
    """`sqrt(sum(abs(x - mean(x))²) / freedom)`."""
    return _spread_of(x, axis, keepdim, freedom, root=True)


def _axis_and_freedom(
    name: str, x: Tensor, dim: Dims, unbiased: bool | None, correction: float | None
) -> tuple[Shape, float]:
    """The dimensions to reduce, and the degrees of freedom that the squares are divided by."""
    _check_floating(name, x)
    if isinstance(dim, bool):  # the older spelling, var(x, unbiased)
        dim, unbiased = None, dim
    if unbiased is not None and (correction is not None or not isinstance(unbiased, bool)):
        raise errors.argument(name, "give either unbiased, as a bool, or correction")
    if correction is None:
        correction = 0 if unbiased is False else 1
    axis = reduced_dims(name, dim, x.ndim)
    freedom = count(x._shape, axis) - as_number(name, correction)
    if freedom <= 0:
        problem = f"degrees of freedom is <= 0, with shape {x._shape} and correction {correction}"
        warnings.warn(f"{name}: {problem}", stacklevel=frames.depth_of_user())
    return axis, max(float(freedom), 0.0)


@operator()
def var(
    input: Tensor,
    dim: Dims | bool = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance, `sum(abs(input - mean)²) / (n - correction)`."""
    axis, freedom = _axis_and_freedom("var", input, dim, unbiased, correction)
    return _var(input, axis, keepdim, freedom)


@operator()
def std(
    input: Tensor,
    dim: Dims | bool = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation, which is the square root of `var`."""
    axis, freedom = _axis_and_freedom("std", input, dim, unbiased, correction)
    return _std(input, axis, keepdim, freedom)


@function()
def var_mean(
    input: Tensor,
    dim: Dims | bool = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean`."""
    axis, freedom = _axis_and_freedom("var_mean", input, dim, unbiased, correction)
    return _var(input, axis, keepdim, freedom), input.mean(axis, keepdim)


@function()
def std_mean(
    input: Tensor,
    dim: Dims | bool = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean`."""
    axis, freedom = _axis_and_freedom("std_mean", input, dim, unbiased, correction)
    return _std(input, axis, keepdim, freedom), input.mean(axis, keepdim)


@formula
def _log_sum_exp(xp: Namespace, x: Array, *, axis: Shape, real: bool) -> Array:
    # Subtracting the largest keeps exp from overflowing; but an infinite one would give NaN.
    largest = xp.max(x if real else xp.real(x), axis=axis, keepdims=True)
    shift = xp.where(xp.isinf(largest), 0.0, largest)
    return shift + xp.log(xp.sum(xp.exp(x - shift), axis=axis, keepdims=True))


@formula
def _logsumexp_grad(xp: Namespace, x: Array, grad: Array, out: Array) -> Array:
    return grad * xp.exp(x - out)


def _logsumexp_rule(grad: Tensor, x: Tensor, out: Tensor, axis: Shape) -> Any:
    return evaluate(_logsumexp_grad, x, restore(grad, x._shape, axis), restore(out, x._shape, axis))


@primitive(x=_logsumexp_rule)
def _logsumexp(x: Tensor, axis: Shape, keepdim: bool) -> Tensor:
    """`log(sum(exp(x)))`."""
    if not x.numel():
        return x.sum(axis, keepdim).log()
    return reduce(_log_sum_exp, x, axis=axis, keepdim=keepdim, real=not x._dtype.is_complex)


@operator()
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(input)))` along `dim`, without overflow."""
    _, dtype = compute_and_result(INT_TO_FLOAT, input._dtype)
    return _logsumexp(cast(input, dtype), reduced_dims("logsumexp", dim, input.ndim), keepdim)
