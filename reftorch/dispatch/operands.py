"""What operators accept as operands, and the dtype that they are promoted to."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from reftorch.base import dtypes, errors, promotion
from reftorch.base.dtypes import DType, Number
from reftorch.core.tensor import Tensor

Operand = Tensor | Number


def as_operand(operator: str, value: object) -> Operand:
    """`value` as a tensor or a plain Python number. NumPy's scalars count as numbers."""
    if isinstance(value, Tensor):
        return value
    return plain_number(operator, value, "a Tensor or a number")


def as_number(operator: str, value: object) -> Number:
    """`value` as a plain Python number. A tensor of one element will do."""
    if isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    return plain_number(operator, value, "a number")


def plain_number(operator: str, value: Any, expected: str) -> Number:
    if type(value) is float or (type(value) is int and abs(value) < 2**63):
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, (int, float, complex)):
        raise errors.wrong_type(operator, "an argument", expected, value)
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise errors.overflow(operator, value)
    return value  # type: ignore[return-value]


def common_dtype(operands: Iterable[Operand]) -> DType:
    return promotion.common_dtype([dtype_and_rank(operand) for operand in operands])


def dtype_and_rank(operand: Operand) -> tuple[DType, int]:
    if isinstance(operand, Tensor):
        return operand._dtype, promotion.rank_of(operand._shape)
    return dtypes.dtype_of_number(operand), promotion.NUMBER


def check_same_dtype(operator: str, *tensors: Tensor | None) -> None:
    """For operators such as matmul, which don't promote."""
    first = None
    for tensor in tensors:
        if tensor is not None and tensor._dtype is not (first := first or tensor._dtype):
            problem = f"operands must have the same dtype, but got {first} and {tensor._dtype}"
            raise errors.dtype(operator, problem)


def check_real(operator: str, tensor: Tensor) -> None:
    """For operators that need an order, which complex numbers lack."""
    if tensor._dtype.is_complex:
        raise errors.dtype_not_implemented(operator, tensor._dtype)


def check_not_shell(operator: str, dtype: DType) -> None:
    """For operators that PyTorch lacks for a shell dtype, though their primitives have it."""
    if dtype.is_shell:
        raise errors.shell_dtype(operator, dtype)


def check_inexact(operator: str, tensor: Tensor) -> None:
    if not tensor._dtype.is_inexact:
        raise errors.dtype_not_implemented(operator, tensor._dtype)


def check_floating(operator: str, tensor: Tensor) -> None:
    if not tensor._dtype.is_floating_point:
        raise errors.dtype_not_implemented(operator, tensor._dtype)


def number_in(operator: str, value: object, dtype: DType) -> Any:
    """`value` as a number of `dtype`'s kind. An integer dtype must be able to hold it."""
    number = as_number(operator, value)
    check_no_wraparound(operator, number, dtype)
    return dtypes.convert(number, dtype)


def check_no_wraparound(operator: str, value: Operand, dtype: DType) -> None:
    if dtype.kind is dtypes.Kind.INTEGER and not isinstance(value, Tensor):
        dtypes.check_fits(operator, value, dtype)
