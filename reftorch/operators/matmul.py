"""Matrix products."""

import math

from reftorch.base import dtypes, errors, shapes
from reftorch.base.dtypes import Number
from reftorch.compute.formula import Array, plus
from reftorch.core import transfer
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.arguments import factors_first
from reftorch.dispatch.declare import operator
from reftorch.dispatch.operands import check_same_dtype, common_dtype, number_in
from reftorch.operators.reshaping import as_own, unsqueeze_view


def widened(x: Tensor) -> Array:
    """The values in the dtype that they are computed in."""
    dtype = x._dtype
    if dtype.computed_in is not dtype:
        return transfer.array_as(x, dtype.computed_in)
    return x._cached if x._memory is None else x._array


def narrowed(array: Array, like: Tensor, strides: shapes.Shape | None = None) -> Tensor:
    """The reverse of `widened`: a new result, as a tensor in the dtype of `like`."""
    backend, dtype = like._backend, like._dtype
    if dtype is not dtype.computed_in:
        array = backend.cast(array, dtype.computed_in, dtype)
    return wrap(array, dtype, backend, strides)


def with_bias(array: Array, bias: Array, like: Tensor) -> Array:
    """A new, widened result plus a bias that broadcasts to it. The result's memory is reused."""
    wide = like._dtype.computed_in
    return like._backend.run(plus, [array, bias], wide, wide, out=[array])


def rows_of(x: Tensor) -> Array:
    """The values as one tall matrix, which is quicker to multiply than many small ones."""
    array, shape = x._cached if x._memory is None else x._array, x._shape
    if len(shape) == 2:
        return array
    return x._backend.xp.reshape(array, (math.prod(shape[:-1]), shape[-1]))


def _left_rule(grad: Tensor, b: Tensor, a_shape: shapes.Shape) -> Tensor:
    if len(grad._shape) > 2 and math.prod(a_shape[:-2]) == 1 and b._shape[-1] < min(a_shape[-2:]):
        # One matrix for the whole batch. Side by side, the others sum over it within the product.
        grad, b = grad.mT.flatten(0, -2).mT, b.mT.flatten(0, -2).mT
        return _in_shape(matrix_product(grad, b.mT), a_shape)
    return matrix_product(grad, b.mT)


def _right_rule(grad: Tensor, a: Tensor, b_shape: shapes.Shape) -> Tensor:
    if math.prod(b_shape[:-2]) == 1:  # sum over the batch within the product, instead of after it
        return _in_shape(matrix_product(a.flatten(0, -2).mT, grad.flatten(0, -2)), b_shape)
    return matrix_product(a.mT, grad)


def _in_shape(product: Tensor, shape: shapes.Shape) -> Tensor:
    return product if product._shape == shape else as_own(product.reshape(shape))


@primitive("mm", new_gradients=True, a=_left_rule, b=_right_rule)
def matrix_product(a: Tensor, b: Tensor) -> Tensor:
    """The product of matrices, or of stacks of them that broadcast."""
    backend = a._backend
    if len(a._shape) > 2 and len(b._shape) == 2:
        rows = backend.matmul(rows_of(a), b._array, a._dtype)
        return narrowed(backend.xp.reshape(rows, (*a._shape[:-1], b._shape[1])), a)
    return narrowed(backend.matmul(a._array, b._array, a._dtype), a)


def _vector_rule(grad: Tensor, a: Tensor) -> Tensor:
    if len(a._shape) == 1:
        return grad * a
    return _vector_product(a.flatten(0, -2).mT, grad.flatten())


@primitive("mv", new_gradients=True, a=lambda grad, v: grad.unsqueeze(-1) * v, v=_vector_rule)
def _vector_product(a: Tensor, v: Tensor) -> Tensor:
    """`sum(a * v)`, along the last dimension of `a`."""
    backend, xp = a._backend, a._backend.xp
    column = backend.matmul(rows_of(a), xp.reshape(v._array, (*v._shape, 1)), a._dtype)
    return narrowed(xp.reshape(column, a._shape[:-1]), a)


@shapes.remembered
def _check_shapes(name: str, a: shapes.Shape, b: shapes.Shape) -> None:
    if not a or not b:
        raise errors.shape(name, f"both operands need a dimension, got {a} and {b}")
    if a[-1] != b[-2 if len(b) > 1 else 0]:
        left, right = ("x".join(map(str, shape)) for shape in (a, b))
        raise errors.shape(name, f"shapes cannot be multiplied ({left} and {right})")
    if any(m != n and 1 not in (m, n) for m, n in zip(a[-3::-1], b[-3::-1])):
        raise errors.shape(name, f"the batches of {a} and {b} cannot be broadcast")


def _check(name: str, a: Tensor, b: Tensor) -> None:
    _check_shapes(name, a._shape, b._shape)
    check_same_dtype(name, a, b)
    if a._dtype is dtypes.bool_:
        raise errors.dtype_not_implemented(name, a._dtype)


def _check_ranks(name: str, a: Tensor, b: Tensor, ranks: tuple[int, int]) -> None:
    if (len(a._shape), len(b._shape)) != ranks or (ranks == (3, 3) and a._shape[0] != b._shape[0]):
        wanted = f"a {ranks[0]}-d and a {ranks[1]}-d tensor, without broadcasting"
        raise errors.shape(name, f"expected {wanted}; got shapes {a._shape} and {b._shape}")
    _check(name, a, b)


@operator()
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """`input @ other`. A vector acts as a row on the left and as a column on the right."""
    _check("matmul", input, other)
    if len(other._shape) == 1:
        return _vector_product(input, other)
    if len(input._shape) == 1:
        return as_own(matrix_product(unsqueeze_view(input, 0), other).squeeze(-2))
    return matrix_product(input, other)


@operator()
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    _check_ranks("mm", input, mat2, (2, 2))
    return matrix_product(input, mat2)


@operator()
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long stacks of matrices."""
    _check_ranks("bmm", input, mat2, (3, 3))
    return matrix_product(input, mat2)


@operator()
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    _check_ranks("mv", input, vec, (2, 1))
    return _vector_product(input, vec)


@operator()
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The inner product of two vectors."""
    _check_ranks("dot", input, tensor, (1, 1))
    return _vector_product(input, tensor)


@operator("ger")
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of all products of one vector's elements with another's."""
    if len(input._shape) != 1 or len(vec2._shape) != 1:
        raise errors.shape("outer", f"expected two vectors, got {input._shape} and {vec2._shape}")
    return unsqueeze_view(input, 1) * vec2


@operator()
def inner(input: Tensor, other: Tensor) -> Tensor:
    """The inner product of every last-dimension vector of `input` with every one of `other`."""
    if not input._shape or not other._shape:
        return input * other
    if input._shape[-1] != other._shape[-1]:
        raise errors.shape("inner", f"shapes {input._shape} and {other._shape} must end alike")
    *batch, terms = other._shape
    columns = other.reshape(math.prod(batch), terms).T if batch else other
    return as_own(matmul(input, columns).reshape(input._shape[:-1] + other._shape[:-1]))


@operator()
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: each element of `input` becomes a block, itself times `other`."""
    ndim = max(input.ndim, other.ndim)
    blocks, within = ((1,) * (ndim - x.ndim) + x._shape for x in (input, other))
    left = input.reshape([size for count in blocks for size in (count, 1)])
    right = other.reshape([size for count in within for size in (1, count)])
    return as_own((left * right).reshape([m * n for m, n in zip(blocks, within)]))


def _add_product(name: str, input: Tensor, product: Tensor, beta: Number, alpha: Number) -> Tensor:
    check_same_dtype(name, input, product)
    if not shapes.stretches_to(input._shape, product._shape):
        raise errors.shape(name, f"shape {input._shape} can't be broadcast to {product._shape}")
    if beta == alpha == 1:
        return product + input
    beta, alpha = number_in(name, beta, input._dtype), number_in(name, alpha, input._dtype)
    scaled = product if alpha == 1 else product * alpha
    if beta == 0:  # then even a NaN in `input` is ignored
        input = input.masked_fill(input.new_ones((), dtype=dtypes.bool_), 0)
    return scaled + input if beta == 1 else scaled.add(input, alpha=beta)


@operator(in_place=True, saves_input=False, overload=factors_first(3, "beta", "alpha"))
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`."""
    if input._dtype in dtypes.FLOAT8:  # which has products, but no sums
        check_same_dtype("addmm", input, mat1, mat2)
        wide = addmm(input.float(), mat1.float(), mat2.float(), beta=beta, alpha=alpha)
        return transfer.cast(wide, input.dtype)
    return _add_product("addmm", input, mm(mat1, mat2), beta, alpha)


@operator(in_place=True, saves_input=False, overload=factors_first(3, "beta", "alpha"))
def addmv(
    input: Tensor, mat: Tensor, vec: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * mv(mat, vec)`."""
    return _add_product("addmv", input, mv(mat, vec), beta, alpha)


@operator(in_place=True, saves_input=False, overload=factors_first(3, "beta", "alpha"))
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2)`."""
    return _add_product("baddbmm", input, bmm(batch1, batch2), beta, alpha)


@operator(in_place=True, saves_input=False, overload=factors_first(3, "beta", "alpha"))
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2).sum(0)`."""
    _check_ranks("addbmm", batch1, batch2, (3, 3))
    # With the matrices side by side, one product also sums over the batch.
    product = matrix_product(batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1))
    return _add_product("addbmm", input, product, beta, alpha)


@operator(in_place=True, saves_input=False, overload=factors_first(3, "beta", "alpha"))
def addr(
    input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * outer(vec1, vec2)`."""
    dtype = common_dtype([input, vec1, vec2])
    if not dtype.is_inexact and float in (type(beta), type(alpha)):
        raise errors.dtype("addr", f"{dtype} operands can't be scaled by a float")
    product = outer(vec1.to(dtype), vec2.to(dtype))
    return _add_product("addr", input.to(dtype), product, beta, alpha)
