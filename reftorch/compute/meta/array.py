"""An array that is only a shape and a dtype, and the rule for elementwise functions of such."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

import numpy as np

from reftorch.base import dtypes, errors, shapes
from reftorch.base.dtypes import DType
from reftorch.base.promotion import promote_types
from reftorch.base.shapes import Shape


def elementwise(*operands: MetaArray | complex | None) -> MetaArray:
    """The arrays broadcast and promote. As in the standard, a number takes their dtype."""
    arrays = [x for x in operands if isinstance(x, MetaArray)]
    shape = shapes.broadcast_all("meta", [x.shape for x in arrays])
    dtype = functools.reduce(promote_types, [x.dtype for x in arrays])
    has_complex_number = any(isinstance(x, complex) for x in operands)
    return MetaArray(shape, dtype.to_complex() if has_complex_number else dtype)


def predicate(*operands: MetaArray | complex) -> MetaArray:
    return MetaArray(elementwise(*operands).shape, dtypes.bool_)


def real_valued(x: MetaArray) -> MetaArray:
    return MetaArray(x.shape, x.dtype.to_real())


def refuse_read(array: MetaArray) -> NoReturn:
    raise errors.unsupported(
        "meta",
        "this needs a tensor's values, and a meta tensor has only a shape and a dtype",
        "to give a module memory, use to_empty(device=...) or load_state_dict(..., assign=True)",
    )


class MetaArray:
    __slots__ = ("dtype", "shape")

    def __init__(self, shape: Shape, dtype: DType) -> None:
        self.shape = tuple(shape)
        self.dtype = dtype

    def __repr__(self) -> str:
        return f"MetaArray({self.shape}, {self.dtype})"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any) -> MetaArray:
        """Integers, slices, None and `...`, tried on a NumPy view of a single byte."""
        return MetaArray(np.broadcast_to(False, self.shape)[key].shape, self.dtype)

    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = elementwise
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = elementwise
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = elementwise
    __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = __rpow__ = elementwise
    __neg__ = __pos__ = __invert__ = elementwise
    __abs__ = real_valued
    __lt__ = __le__ = __gt__ = __ge__ = predicate
    __eq__ = __ne__ = predicate  # type: ignore[assignment]
    __bool__ = __int__ = __float__ = __complex__ = __index__ = refuse_read
    __dlpack__ = __dlpack_device__ = refuse_read
