"""Products of vectors, and of many matrices."""

import functools
from collections.abc import Sequence

from reftorch.base import dtypes, errors, shapes
from reftorch.compute.addressing import narrow
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.declare import operator, public
from reftorch.dispatch.operands import check_same_dtype
from reftorch.linalg.matrices import check_square, identity_like
from reftorch.linalg.solving import inv


@public
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """`torch.diagonal`, but of the last two dimensions."""
    return A.diagonal(offset, dim1, dim2)


@public
def vecdot(x: Tensor, y: Tensor, *, dim: int | None = -1) -> Tensor:
    """The dot products of the vectors along `dim`. The first is conjugated."""
    check_same_dtype("linalg.vecdot", x, y)
    if not x.dtype.is_inexact:
        raise errors.dtype_not_implemented("linalg.vecdot", x.dtype)
    return (x.conj() * y).sum(dim)


@formula
def _cross_terms(
    xp: Namespace, ax: Array, ay: Array, az: Array, bx: Array, by: Array, bz: Array
) -> Array:
    return ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx


def _first_rule(grad: Tensor, b: Tensor, dim: int) -> Tensor:
    return _cross_product(b, grad, dim)


def _second_rule(grad: Tensor, a: Tensor, dim: int) -> Tensor:
    return _cross_product(grad, a, dim)


@primitive("linalg_cross", a=_first_rule, b=_second_rule)
def _cross_product(a: Tensor, b: Tensor, dim: int) -> Tensor:
    """The cross product."""
    backend, dtype = a._backend, a._dtype
    components = [narrow(x._array, dim, i, i + 1) for x in (a, b) for i in range(3)]
    terms = backend.run(_cross_terms, components, dtype.computed_in, dtype)
    return wrap(backend.xp.concat(terms, axis=dim), dtype, backend)


@public
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross products of the 3-vectors along `dim`."""
    check_same_dtype("cross", input, other)
    if input.ndim != other.ndim or (input.size(dim), other.size(dim)) != (3, 3):
        got = f"{input._shape} and {other._shape}"
        raise errors.shape("cross", f"expected equal ranks and size 3 along dim {dim}, got {got}")
    if input.dtype is dtypes.bool_:
        raise errors.dtype_not_implemented("cross", input.dtype)
    shapes.broadcast("cross", input._shape, other._shape)
    return _cross_product(input, other, dim % input.ndim)


@operator(name="cross")
def _cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """`linalg.cross`, by default along the first dimension of size 3."""
    if dim is None and 3 not in input._shape:
        raise errors.shape("cross", f"shape {input._shape} has no dimension of size 3")
    return cross(input, other, dim=input._shape.index(3) if dim is None else dim)


@operator()
def matrix_power(input: Tensor, n: int) -> Tensor:
    """The product of n copies of a matrix, or of its inverse if n is negative."""
    check_square("matrix_power", input)
    if n < 0:
        return matrix_power(inv(input), -n)
    if n == 0:  # made from `input`, so that it stays in the graph
        return input.clone().copy_(identity_like(input))
    return input.clone() if n == 1 else _by_squaring(input, n)


def _by_squaring(A: Tensor, n: int) -> Tensor:
    if n == 1:
        return A
    half = _by_squaring(A, n // 2)
    return half @ half @ A if n % 2 else half @ half


@public
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of matrices, in the order that takes the least work. The ends may be vectors."""
    _check_chain(tensors)
    first, last = tensors[0], tensors[-1]
    sizes = [first.size(0) if first.ndim == 2 else 1, *[x.size(0) for x in tensors[1:]]]
    sizes.append(last.size(1) if last.ndim == 2 else 1)

    @functools.cache
    def best(start: int, stop: int) -> tuple[int, int]:
        """The fewest multiplications for `tensors[start:stop]`, and where to cut it for that."""
        outer = sizes[start] * sizes[stop]
        cuts = range(start + 1, stop)
        costs = [(best(start, c)[0] + best(c, stop)[0] + outer * sizes[c], c) for c in cuts]
        return min(costs, default=(0, start))

    def product(start: int, stop: int) -> Tensor:
        _, cut = best(start, stop)
        return tensors[start] if cut == start else product(start, cut) @ product(cut, stop)

    return product(0, len(tensors))


def _check_chain(tensors: Sequence[Tensor]) -> None:
    name = "linalg.multi_dot"
    for x in tensors:
        if not isinstance(x, Tensor):
            raise errors.wrong_type(name, "each factor", "a Tensor", x)
    if len(tensors) < 2:
        raise errors.runtime(name, f"expected at least 2 tensors, got {len(tensors)}")
    check_same_dtype(name, *tensors)
    for n, x in enumerate(tensors):
        if x.ndim not in ((1, 2) if n in (0, len(tensors) - 1) else (2,)):
            raise errors.shape(name, f"tensor {n} must be a matrix, but has shape {x._shape}")
        if n and tensors[n - 1].size(-1) != x.size(0):
            got = f"{tensors[n - 1]._shape} and {x._shape}"
            raise errors.shape(name, f"shapes cannot be multiplied: tensors {n - 1}, {n} are {got}")
