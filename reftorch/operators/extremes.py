"""The largest and the smallest elements, and where they are. NaN propagates."""

from typing import Any

from reftorch.base import dtypes, errors
from reftorch.base.shapes import Dims, Shape, reduced_dims, reduced_shape
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core.bounds import with_bounds
from reftorch.core.creation import positions
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.arguments import dim_or_other
from reftorch.dispatch.declare import Out, operator
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import check_real
from reftorch.operators import results
from reftorch.operators.comparison import maximum, minimum, where
from reftorch.operators.reductions import check_not_empty, count, reduce, restore


@formula
def _extreme(xp: Namespace, x: Array, *, axis: Shape, largest: bool) -> Array:
    return (xp.max if largest else xp.min)(x, axis=axis, keepdims=True)


@formula
def _shared_by_ties(
    xp: Namespace, grad: Array, x: Array, best: Array, *, axis: Shape, nan_ties: bool
) -> Array:
    wins = (x == best) | xp.isnan(x) if nan_ties else x == best
    share = xp.astype(wins, grad.dtype)
    return grad / xp.sum(share, axis=axis, keepdims=True) * share


def tie_rule(grad: Tensor, x: Tensor, out: Tensor, axis: Shape, nan_ties: bool) -> Any:
    grad, out = restore(grad, x._shape, axis), restore(out, x._shape, axis)
    return evaluate(_shared_by_ties, grad, x, out, axis=axis, nan_ties=nan_ties)


@primitive("amax", x=tie_rule)
def _value(x: Tensor, axis: Shape, keepdim: bool, largest: bool, nan_ties: bool) -> Tensor:
    """The maximum or minimum. Elements that tie for it share the gradient equally."""
    return reduce(_extreme, x, axis=axis, keepdim=keepdim, largest=largest)


def _positions(shape: Shape, axis: Shape, backend: Backend) -> Tensor:
    """In int32 where they fit: in int64 they would be twice the size of a float32 input."""
    dtype = dtypes.int32 if count(shape, axis) < 2**31 else dtypes.int64
    return positions(shape, axis, backend, dtype)


def _winner_rule(grad: Tensor, indices: Tensor, x_shape: Shape, axis: Shape) -> Tensor:
    chosen = restore(indices, x_shape, axis) == _positions(x_shape, axis, grad._backend)
    return where(chosen, restore(grad, x_shape, axis), 0.0)


@primitive("max", x=_winner_rule)
def _value_at(x: Tensor, indices: Tensor, axis: Shape, keepdim: bool, largest: bool) -> Tensor:
    """The maximum or minimum. The element at `indices` gets the whole gradient."""
    return reduce(_extreme, x, axis=axis, keepdim=keepdim, largest=largest)


def _axis(name: str, input: Tensor, dim: Dims) -> Shape:
    check_real(name, input)
    axis = reduced_dims(name, dim, input.ndim)
    check_not_empty(name, input, dim, axis)
    return axis


@primitive("argmax")
def _position(x: Tensor, axis: Shape, keepdim: bool, largest: bool) -> Tensor:
    """The index of the first maximum or minimum along `axis`."""
    backend = x._backend
    found = backend.argmax(x._array, x._dtype, axis, largest)
    found = backend.xp.reshape(found, reduced_shape(x._shape, axis, keepdim))
    return with_bounds(wrap(found, dtypes.int64, backend), ((0, count(x._shape, axis) - 1),))


@operator()
def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The largest value along `dim`, or of all."""
    return _value(input, _axis("amax", input, dim), keepdim, True, False)


@operator()
def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The smallest value along `dim`, or of all."""
    return _value(input, _axis("amin", input, dim), keepdim, False, False)


def _arg(name: str, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if input._dtype is dtypes.bool_:
        raise errors.dtype(name, "bool tensors are not supported; use .int() first")
    if dim is None and input.numel() == 0:
        raise errors.index(name, "an empty tensor has no extreme")
    axis = _axis(name, input, None if dim is None else [dim])
    return _position(input, axis, keepdim, name == "argmax")


@operator()
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first largest value along `dim`, or in the flattened tensor."""
    return _arg("argmax", input, dim, keepdim)


@operator()
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first smallest value along `dim`, or in the flattened tensor."""
    return _arg("argmin", input, dim, keepdim)


def _max_or_min(name: str, input: Tensor, dim: int | None, keepdim: bool, other: Any) -> Any:
    if (other is not None and dim is not None) or (keepdim and dim is None):
        raise errors.argument(name, "it takes either a second tensor, or dim and keepdim")
    largest = name == "max"
    if other is not None:
        return (maximum if largest else minimum)(input, other)
    if dim is None:
        return _value(input, _axis(name, input, None), False, largest, True)
    axis = _axis(name, input, [dim])
    indices = _position(input, axis, keepdim, largest)
    values = _value_at(input, indices, axis, keepdim, largest)
    return (results.max if largest else results.min)(values, indices)


@operator(overload=dim_or_other)
def max(input: Tensor, dim: int | None = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The largest value; with a `dim`, values and indices along it; with a tensor, `maximum`."""
    return _max_or_min("max", input, dim, keepdim, other)


@operator(overload=dim_or_other)
def min(input: Tensor, dim: int | None = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The smallest value; with a `dim`, values and indices along it; with a tensor, `minimum`."""
    return _max_or_min("min", input, dim, keepdim, other)


@operator(out=Out.STRICT)
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Any:
    """`amin` and `amax`."""
    axis = _axis("aminmax", input, None if dim is None else [dim])
    smallest, largest = (_value(input, axis, keepdim, top, dim is None) for top in (False, True))
    return results.aminmax(smallest, largest)
