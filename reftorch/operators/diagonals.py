"""The diagonals and triangles of matrices."""

from typing import Any

from reftorch.base import dtypes, errors, shapes
from reftorch.base.dtypes import DType
from reftorch.base.memory_format import contiguous_format
from reftorch.base.promotion import BITWISE
from reftorch.base.shapes import Shape
from reftorch.compute.formula import Array, Namespace
from reftorch.core.creation import positions
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import function, operator
from reftorch.dispatch.operands import check_not_shell
from reftorch.dispatch.pointwise import pointwise
from reftorch.operators.creation import checked_dtype, ones
from reftorch.operators.joining import stack
from reftorch.operators.masks import true_positions


@pointwise(
    promote=BITWISE,
    complex=True,
    keep=["i", "j", "offset"],
    grad=lambda xp, grad, i, j, offset: xp.where(i <= j + offset, grad, 0.0),
)
def _triangle(xp: Namespace, input: Array, i: Array, j: Array, offset: Array, zero: Array) -> Array:
    """`input` where `i <= j + offset`, and zero elsewhere."""
    return xp.where(i <= j + offset, input, zero)


def _within_triangle(name: str, x: Tensor, dims: Shape, offset: int) -> Tensor:
    if len(x._shape) < 2:
        raise errors.shape(name, f"expected at least 2 dimensions, got shape {x._shape}")
    matrix, side = x._shape[-2:], max(x._shape[-2:])
    i, j = [positions(matrix, (dim,), x._backend) for dim in dims]
    out = _triangle(x, i, j, min(max(offset, -side), side), dtypes.convert(0, x._dtype))
    return out if out._strides is None else out.contiguous()


@operator(in_place=True, saves_input=False)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """The lower triangle of each matrix: zeros above the given diagonal."""
    return _within_triangle("tril", input, (1, 0), diagonal)  # column <= row + diagonal


@operator(in_place=True, saves_input=False)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """The upper triangle of each matrix: zeros below the given diagonal."""
    return _within_triangle("triu", input, (0, 1), -diagonal)  # row <= column - diagonal


def _tril_size(rows: int, columns: int, offset: int) -> int:
    """How many elements `tril` keeps: a triangle, less its parts above and beside the matrix."""

    def triangle(side: int) -> int:
        return side * (side + 1) // 2 if side > 0 else 0

    beside = triangle(rows + offset - columns) - triangle(offset - columns)
    return triangle(rows + offset) - triangle(offset) - beside


def _triangle_indices(
    name: str, row: int, col: int, offset: int, dtype: DType | None, options: dict[str, Any]
) -> Tensor:
    dtype = checked_dtype(name, dtype, dtypes.int64)
    if dtype not in (dtypes.int32, dtypes.int64):
        raise errors.dtype_not_implemented(name, dtype)
    everywhere = ones(row, col, dtype=dtypes.bool_, **options)
    if name == "tril_indices":
        kept, count = tril(everywhere, offset), _tril_size(row, col, offset)
    else:
        kept, count = triu(everywhere, offset), _tril_size(col, row, -offset)
    return stack(true_positions(kept, count)).to(dtype)


@function()
def tril_indices(
    row: int, col: int, offset: int = 0, *, dtype: DType | None = None, **options: Any
) -> Tensor:
    """The rows, and below them the columns, of the elements that `tril` keeps."""
    return _triangle_indices("tril_indices", row, col, offset, dtype, options)


@function()
def triu_indices(
    row: int, col: int, offset: int = 0, *, dtype: DType | None = None, **options: Any
) -> Tensor:
    """The rows, and below them the columns, of the elements that `triu` keeps."""
    return _triangle_indices("triu_indices", row, col, offset, dtype, options)


@operator()
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices of zeros, with the last dimension of `input` on a diagonal."""
    side = input.size(-1) + abs(offset)
    shape = list(input._shape[:-1])
    for dim in sorted(shapes.wrap_dims("diag_embed", (dim1, dim2), input.ndim + 1)):
        shape.insert(dim, side)
    out = input.new_zeros(shape)
    out.diagonal(offset, dim1, dim2).copy_(input)
    return out


@operator()
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """From a vector, the matrix with that diagonal. From a matrix, a copy of its diagonal."""
    if input.ndim == 1:
        return diag_embed(input, diagonal)
    if input.ndim != 2:
        raise errors.shape("diag", f"expected a vector or a matrix, got shape {input._shape}")
    return input.diagonal(diagonal).clone(memory_format=contiguous_format)


@operator()
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A matrix with all the elements of `input` on a diagonal."""
    return diag_embed(input.flatten(), offset)


@operator()
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise errors.shape("trace", f"expected a matrix, got shape {input._shape}")
    if input.dtype is dtypes.bool_:
        raise errors.dtype_not_implemented("trace", input.dtype)
    check_not_shell("trace", input.dtype)
    return input.diagonal().sum()
