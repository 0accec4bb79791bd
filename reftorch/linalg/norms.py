"""The norms of vectors and of matrices."""

import math
from typing import Any

from reftorch.base import errors, shapes
from reftorch.base.dtypes import DType
from reftorch.base.promotion import promote_types
from reftorch.base.shapes import Dims, Shape
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import operator, public
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import as_number
from reftorch.linalg.matrices import check_matrix
from reftorch.linalg.spectra import svdvals
from reftorch.operators.creation import in_dtype
from reftorch.operators.reductions import count, reduce, restore
from reftorch.operators.reshaping import as_own

Order = float | str | None


@formula
def _length(xp: Namespace, x: Array, *, axis: Shape) -> Array:
    return xp.sqrt(xp.sum(x * x, axis=axis, keepdims=True))


@formula
def _p_norm(xp: Namespace, x: Array, p: Array, *, axis: Shape) -> Array:
    return xp.sum(xp.abs(x) ** p, axis=axis, keepdims=True) ** (1 / p)


@formula
def _length_grad(xp: Namespace, x: Array, grad: Array, out: Array) -> Array:
    return grad * xp.where(out == 0, 0.0, x / out)


@formula
def _p_norm_grad(xp: Namespace, x: Array, grad: Array, out: Array, p: Array) -> Array:
    # At zero there may be no derivative, and 0 is taken for it.
    slope = xp.sign(x) * (xp.where(x == 0, 1.0, xp.abs(x)) / out) ** (p - 1)
    return grad * xp.where(out == 0, 0.0, slope)


def _norm_rule(grad: Tensor, x: Tensor, out: Tensor, p: float, axis: Shape) -> Any:
    grad, out = restore(grad, x._shape, axis), restore(out, x._shape, axis)
    if p == 2:
        return evaluate(_length_grad, x, grad, out)
    return evaluate(_p_norm_grad, x, grad, out, p)


@primitive("linalg_vector_norm", x=_norm_rule)
def _norm(x: Tensor, p: float, axis: Shape, keepdim: bool) -> Tensor:
    """`sum(abs(x) ** p) ** (1 / p)`."""
    if p == 2:
        return reduce(_length, x, axis=axis, keepdim=keepdim)
    return reduce(_p_norm, x, p, axis=axis, keepdim=keepdim)


def _checked_input(name: str, x: Tensor, dtype: DType | None) -> Tensor:
    if not x._dtype.is_inexact:
        raise errors.dtype(name, f"the dtype must be floating point, got {x.dtype}; use .float()")
    if dtype is None:
        return x
    wider = in_dtype(name, x, dtype)
    if promote_types(x.dtype, wider.dtype) is not wider.dtype or x.dtype.kind != wider.dtype.kind:
        raise errors.dtype(name, f"dtype must be {x.dtype} or a wider one of its kind, got {dtype}")
    return wider


@public
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` along `dim`, or of everything.

    At 0 it counts the nonzero elements. At inf it is `max(abs(x))`, and at -inf `min(abs(x))`.
    """
    x, p = _checked_input("norm", x, dtype), float(as_number("norm", ord))
    x, axis = x.abs() if x._dtype.is_complex else x, shapes.reduced_dims("norm", dim, x.ndim)
    if (p < 0 or p == math.inf) and count(x._shape, axis) == 0:
        raise errors.runtime("norm", f"no elements have no norm at p = {p}")
    if p == 0:
        out = x.sign().abs().masked_fill(x.isnan(), 1.0).sum(axis, keepdim)
    elif p == 1:
        out = x.abs().sum(axis, keepdim)
    elif math.isinf(p):
        out = x.abs().amax(axis, keepdim) if p > 0 else x.abs().amin(axis, keepdim)
    else:
        out = _norm(x, p, axis, keepdim)
    return out


@public
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Dims = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The norm of the matrices in the two dimensions `dim`.

    "fro" is the Frobenius norm, and "nuc" the sum of the singular values. The others
    are the largest singular value (2), column sum (1) or row sum (inf); or, negated, the smallest.
    """
    name = "linalg.matrix_norm"
    check_matrix(name, input)
    if not isinstance(dim, (tuple, list)) or len(dim) != 2:
        raise errors.runtime(name, f"dim must be two dimensions, got {dim}")
    if ord not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise errors.runtime(name, f"ord is 'fro', 'nuc', ±1, ±2 or ±inf, not {ord!r}")
    x, axis = _checked_input(name, input, dtype), shapes.wrap_dims(name, dim, input.ndim)
    if ord == "fro":
        return vector_norm(x, 2, axis, keepdim)
    out = _of_last_two(x.movedim(axis, (-2, -1)), ord)
    return as_own(out.reshape(shapes.reduced_shape(x._shape, axis, keepdim)))


def _of_last_two(A: Tensor, ord: float | str) -> Tensor:
    if isinstance(ord, str):
        return svdvals(A).sum(-1)
    candidates = svdvals(A) if abs(ord) == 2 else A.abs().sum(-2 if abs(ord) == 1 else -1)
    if ord < 0:
        return candidates.amin(-1)
    return candidates.amax(-1) if candidates.size(-1) else candidates.sum(-1)


@public
def norm(
    input: Tensor,
    ord: Order = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`vector_norm` of one dimension, or `matrix_norm` of two. By default, the 2-norm of all."""
    if ord is None and dim is None:
        return vector_norm(_checked_input("norm", input, dtype), 2, None, keepdim)
    dims = tuple(range(input.ndim)) if dim is None else shapes.integers("norm", "dim", [dim])
    if len(dims) not in (1, 2) or (len(dims) == 1 and isinstance(ord, str)):
        raise errors.runtime("linalg.norm", f"there is no {ord!r} norm of {len(dims)} dimensions")
    if ord is not None and (len(dims) == 2 or isinstance(ord, str)):
        return matrix_norm(input, ord, dims, keepdim, dtype=dtype)
    return vector_norm(input, 2 if ord is None else ord, dims, keepdim, dtype=dtype)


@operator(name="norm")
def _flat_norm(
    input: Tensor,
    p: Order = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    """`linalg.vector_norm`, where "fro" is p = 2. Only "nuc" takes its input for matrices."""
    if p == "nuc":
        dims = tuple(range(input.ndim)) if dim is None else dim
        return matrix_norm(input, p, dims, keepdim, dtype=dtype)
    if isinstance(p, str) and p != "fro":
        raise errors.runtime("norm", f"p is a number, 'fro' or 'nuc', not {p!r}")
    p = 2 if p is None or isinstance(p, str) else p
    return vector_norm(_checked_input("norm", input, dtype), p, dim, keepdim)
