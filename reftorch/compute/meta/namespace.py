"""The Array API functions that the core uses, each reduced to its rule for shapes and dtypes.

The core has checked the arguments already. The dtypes here are reftorch's own.
"""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from reftorch.base import dtypes, shapes
from reftorch.base.dtypes import DType
from reftorch.base.promotion import promote_types
from reftorch.base.shapes import Shape, replaced
from reftorch.compute.meta import fft, linalg
from reftorch.compute.meta.array import MetaArray, elementwise, predicate, real_valued, refuse_read

Axes = int | Shape | None

_ELEMENTWISE = """acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_invert
    bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor ceil clip conj copysign cos cosh
    divide exp expm1 floor floor_divide hypot log log10 log1p log2 logaddexp maximum minimum
    multiply negative nextafter positive pow reciprocal remainder round sign sin sinh sqrt square
    subtract tan tanh trunc where"""
_PREDICATES = """equal greater greater_equal isfinite isinf isnan less less_equal logical_and
    logical_not logical_or logical_xor not_equal signbit"""


def asarray(number: complex, *, dtype: DType | None = None) -> MetaArray:
    return MetaArray((), dtype or dtypes.dtype_of_number(number))


def arange(*bounds: int, dtype: DType = dtypes.int64) -> MetaArray:
    return MetaArray((len(range(*bounds)),), dtype)


def full(shape: Shape, fill_value: complex = 0, *, dtype: DType) -> MetaArray:
    return MetaArray(shape, dtype)


def full_like(x: MetaArray, fill_value: complex = 0, *, dtype: DType | None = None) -> MetaArray:
    return MetaArray(x.shape, dtype or x.dtype)


def astype(x: MetaArray, dtype: DType, *, copy: bool = True) -> MetaArray:
    return MetaArray(x.shape, dtype)


def reshape(x: MetaArray, shape: Shape, *, copy: bool | None = None) -> MetaArray:
    return MetaArray(shapes.infer_size("reshape", shape, math.prod(x.shape)), x.dtype)


def broadcast_to(x: MetaArray, shape: Shape) -> MetaArray:
    return MetaArray(shape, x.dtype)


def permute_dims(x: MetaArray, axes: Sequence[int]) -> MetaArray:
    return MetaArray(tuple(x.shape[axis] for axis in axes), x.dtype)


def matrix_transpose(x: MetaArray) -> MetaArray:
    return permute_dims(x, (*range(x.ndim - 2), -1, -2))


def expand_dims(x: MetaArray, axis: int = 0) -> MetaArray:
    axis %= x.ndim + 1
    return MetaArray((*x.shape[:axis], 1, *x.shape[axis:]), x.dtype)


def concat(arrays: Sequence[MetaArray], *, axis: int = 0) -> MetaArray:
    first, size = arrays[0], sum(x.shape[axis] for x in arrays)
    return MetaArray(replaced(first.shape, axis % first.ndim, size), first.dtype)


def stack(arrays: Sequence[MetaArray], *, axis: int = 0) -> MetaArray:
    return concat([expand_dims(x, axis) for x in arrays], axis=axis)


def take(x: MetaArray, indices: MetaArray, *, axis: int = 0) -> MetaArray:
    return MetaArray(replaced(x.shape, axis % x.ndim, *indices.shape), x.dtype)


def same_shape(x: MetaArray, **options: Any) -> MetaArray:
    return x


def argsort(x: MetaArray, **options: Any) -> MetaArray:
    return MetaArray(x.shape, dtypes.int64)


def searchsorted(keys: MetaArray, wanted: MetaArray, **options: Any) -> MetaArray:
    return MetaArray(wanted.shape, dtypes.int64)


def reduction(x: MetaArray, *, axis: Axes = None, keepdims: bool = False) -> MetaArray:
    axes = range(x.ndim) if axis is None else (axis,) if isinstance(axis, int) else axis
    dims = tuple(dim % x.ndim for dim in axes)
    return MetaArray(shapes.reduced_shape(x.shape, dims, keepdims), x.dtype)


def logical_reduction(x: MetaArray, *, axis: Axes = None, keepdims: bool = False) -> MetaArray:
    return predicate(reduction(x, axis=axis, keepdims=keepdims))


def matmul(a: MetaArray, b: MetaArray) -> MetaArray:
    """A vector on the left has no dimension of rows, and one on the right none of columns."""
    batch = shapes.broadcast("matmul", a.shape[:-2], b.shape[:-2])
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    return MetaArray((*batch, *rows, *columns), promote_types(a.dtype, b.dtype))


xp = SimpleNamespace(
    **dtypes.BY_NAME,
    **dict.fromkeys(_ELEMENTWISE.split(), elementwise),
    **dict.fromkeys(_PREDICATES.split(), predicate),
    **dict.fromkeys(["abs", "real", "imag"], real_valued),
    **dict.fromkeys(["full", "zeros", "ones"], full),
    **dict.fromkeys(["full_like", "zeros_like", "ones_like"], full_like),
    **dict.fromkeys(["flip", "sort", "cumulative_sum", "cumulative_prod"], same_shape),
    **dict.fromkeys(["sum", "prod", "mean", "max", "min"], reduction),
    **dict.fromkeys(["any", "all"], logical_reduction),
    asarray=asarray,
    arange=arange,
    astype=astype,
    reshape=reshape,
    broadcast_to=broadcast_to,
    permute_dims=permute_dims,
    matrix_transpose=matrix_transpose,
    expand_dims=expand_dims,
    concat=concat,
    stack=stack,
    take=take,
    argsort=argsort,
    searchsorted=searchsorted,
    matmul=matmul,
    nonzero=refuse_read,  # its shape depends on the values
    iinfo=dtypes.iinfo,
    finfo=dtypes.finfo,
    isdtype=dtypes.is_of_kind,
    result_type=promote_types,
    linalg=linalg,
    fft=fft,
)
