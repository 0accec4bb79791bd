"""The host boundary: tensors to and from Python's numbers and lists, and NumPy's arrays."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import DType, Kind
from reftorch.base.layout import Layout
from reftorch.base.promotion import promote_types
from reftorch.base.shapes import Shape, remembered
from reftorch.compute import casting, selection
from reftorch.compute.backend import Backend, HostArray
from reftorch.compute.formula import Array
from reftorch.core.primitive import primitive
from reftorch.core.record import will_record
from reftorch.core.tensor import Tensor, attach, set_layout, wrap
from reftorch.dispatch.declare import function, method

NOT_IN_NUMPY = (dtypes.bfloat16, *dtypes.FLOAT8)
_OF_ARRAYS = dtypes.BY_NAME | {dtype.name: dtype for dtype in dtypes.WIDE_UNSIGNED}


@primitive()
def to_host(tensor: Tensor) -> HostArray:
    """A copy of the values. Floats that NumPy lacks come as float32."""
    values, dtype = tensor._backend.to_host(tensor._array), tensor._dtype
    if dtype.is_shell:
        return casting.numbers_on_host(values, dtype)
    if dtype in dtypes.HALVES:  # which the backend may hold as float32
        with np.errstate(all="ignore"):
            return values.astype("float16" if dtype is dtypes.float16 else "float32", copy=False)
    return values


def dtype_of_array(operator: str, array: HostArray | np.generic) -> DType:
    dtype = _of_numpys(array.dtype)
    if dtype is None:
        known = ", ".join(_OF_ARRAYS)
        raise errors.argument(operator, f"NumPy's {array.dtype} is none of {known}")
    return dtype


@functools.lru_cache
def _of_numpys(dtype: np.dtype[Any]) -> DType | None:
    return _OF_ARRAYS.get(dtype.name)  # which NumPy takes microseconds to spell


def read_data(data: Any, dtype: DType | None) -> tuple[HostArray, DType]:
    """The values in nested sequences, and the dtype that they get unless one is given."""
    found: set[DType] = set()
    plain = _plain(data, found)
    dtype = dtype or functools.reduce(promote_types, found or [dtypes.get_default_dtype()])
    try:
        values = np.asarray(plain)
    except ValueError:
        raise errors.value("tensor", "the nested sequences differ in length or depth") from None
    if values.dtype.kind == "c" and not dtype.is_complex and not isinstance(data, np.ndarray):
        raise errors.argument("tensor", f"complex numbers don't fit into {dtype}")
    is_pythons = not isinstance(data, (np.ndarray, np.generic))
    if dtype is dtypes.uint64 and is_pythons:
        return _as_uint64(plain, values, found), dtype
    if values.dtype.kind == "O" or (is_pythons and _exceeds_int64(values)):
        if not dtype.is_inexact:
            raise errors.value("tensor", "an integer does not fit into 64 bits")
        values = values.astype(np.float64)
    if dtype.kind is Kind.INTEGER and values.size and isinstance(data, (list, tuple, int, float)):
        is_exact = dtype is dtypes.int64 and values.dtype == np.int64
        for extreme in () if is_exact else (values.min(), values.max()):
            dtypes.check_fits("tensor", extreme.item(), dtype)
        if values.dtype.kind == "f":  # read them again, as a float may have rounded an integer
            values = np.array(plain, dtype=np.int64)
    return values, dtype


def _exceeds_int64(values: HostArray) -> bool:
    return values.dtype == np.uint64 and bool(values.max(initial=0) >= 2**63)


def _as_uint64(plain: Any, values: HostArray, found: set[DType]) -> HostArray:
    """Read the numbers again, since NumPy takes small and large integers together for floats."""
    if any(dtype.is_inexact for dtype in found):
        raise errors.argument("tensor", "uint64 is made from integers; convert floats with .to()")
    if values.size and values.min() < 0:
        raise errors.overflow("tensor", int(values.min()), "uint64")
    return np.array(plain, dtype=np.uint64)


def _plain(data: Any, found: set[DType]) -> Any:
    """`data` in a form that NumPy reads. The dtypes of its elements are added to `found`."""
    if isinstance(data, Tensor):
        found.add(data._dtype)
        return _only_value("tensor", data)
    if isinstance(data, (np.ndarray, np.generic)):
        found.add(dtype_of_array("tensor", data))
        return data
    if isinstance(data, (int, float, complex)):
        found.add(dtypes.dtype_of_number(data))
        return data
    if isinstance(data, (str, bytes)):
        raise errors.argument("tensor", f"a tensor holds numbers, not text such as {data[:20]!r}")
    if type(data) is not list and not isinstance(data, Sequence):
        raise errors.runtime("tensor", f"could not infer the dtype of {type(data).__name__}")
    kinds = set(map(type, data))
    if kinds <= {bool, int, float, complex}:  # a row of plain numbers needs no visit to each
        for kind in kinds:
            found.add(dtypes.dtype_of_number(kind()))
        return data
    return [_plain(element, found) for element in data]


@primitive()
def over_memory(cells: Array, layout: Layout, dtype: DType, backend: Backend) -> Tensor:
    """A tensor in a flat array that someone else owns."""
    tensor = wrap(cells, dtype, backend)
    tensor._storage.cells()  # from now on writes go into this memory, and never replace it
    set_layout(tensor, layout)
    return tensor


@primitive()
def shared_array(tensor: Tensor) -> Array:
    """The tensor's own memory, for another library, which may write to it unseen."""
    tensor._storage.bounds = None
    array, dtype = tensor._storage.read(tensor._layout), tensor._dtype
    return array.view(dtype.name) if dtype in dtypes.WIDE_UNSIGNED else array


@function()
def from_numpy(array: HostArray, /) -> Tensor:
    """A cpu tensor that shares `array`'s memory. If that is read-only, a write copies it first."""
    if not isinstance(array, np.ndarray):
        raise errors.wrong_type("from_numpy", "the argument", "a NumPy array", array)
    dtype = dtype_of_array("from_numpy", array)
    layout, is_contiguous = _layout_of(array.shape, array.strides, array.dtype)
    if is_contiguous and type(array) is np.ndarray:
        cells = array.ravel()
    else:
        cells = np.lib.stride_tricks.as_strided(array, (layout.end,), (array.itemsize,))
    if dtype.is_shell:
        cells = cells.view(dtype.stored_as.name)
    return over_memory(cells, layout, dtype, selection.host())


@remembered
def _layout_of(shape: Shape, byte_strides: Shape, dtype: np.dtype[Any]) -> tuple[Layout, bool]:
    if not dtype.isnative or any(stride < 0 or stride % dtype.itemsize for stride in byte_strides):
        problem = "tensors have no negative or odd strides, nor foreign byte order; pass a copy"
        raise errors.value("from_numpy", problem)
    layout = Layout(shape, tuple(stride // dtype.itemsize for stride in byte_strides))
    return layout, layout.is_contiguous()


@method()
def numpy(self: Tensor, *, force: bool = False) -> HostArray:
    """The values as a NumPy array, which shares the memory of a cpu tensor."""
    if will_record(self) and not force:
        raise errors.runtime("numpy", "the tensor requires grad; use tensor.detach().numpy()")
    if self._dtype in NOT_IN_NUMPY:
        problem = f"NumPy has no {self.dtype.name}; use tensor.float().numpy()"
        raise errors.argument("numpy", problem)
    if self._backend is selection.host():
        shared: HostArray = shared_array(self)
        return shared
    if self._backend is not selection.chosen() and not force:
        raise errors.argument("numpy", f"the tensor is on {self.device}; use tensor.cpu().numpy()")
    return to_host(self)


@attach("__array__")
def _to_array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> HostArray:
    return np.array(numpy(self), dtype=dtype, copy=copy)


@attach("__array_wrap__")
def _from_array(self: Tensor, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
    """What a NumPy function of this tensor returns. As in PyTorch, bools become uint8."""
    values = np.asarray(array, np.uint8 if array.dtype == bool else None)
    if _of_numpys(values.dtype) is None:
        return array
    runs_backward = any(stride < 0 for stride in values.strides)
    return from_numpy(values.copy() if runs_backward else values).to(self.device)


# So that `array * tensor` asks the tensor, and gives one.
Tensor.__array_priority__ = 1000  # type: ignore[attr-defined]


@method()
def item(self: Tensor) -> Any:
    """The value of a one-element tensor, as a Python number."""
    if self._shape and self.numel() != 1:
        raise errors.runtime("item", f"a tensor of {self.numel()} elements is not one number")
    return to_host(self).item()


@method()
def tolist(self: Tensor) -> Any:
    """The values as nested Python lists."""
    return to_host(self).tolist()


@method("__bool__")
def _to_bool(self: Tensor) -> bool:
    if self._shape and self.numel() != 1:
        problem = f"the truth value of {self.numel()} elements is ambiguous; use any() or all()"
        raise errors.runtime("bool", problem)
    return bool(to_host(self).item())


def _only_value(name: str, tensor: Tensor) -> Any:
    if tensor._shape and tensor.numel() != 1:
        raise errors.value(name, f"a tensor of {tensor.numel()} elements is not one number")
    return to_host(tensor).item()


def _only_real_value(name: str, tensor: Tensor) -> Any:
    value = _only_value(name, tensor)
    if value.imag:
        raise errors.runtime(name, f"{value} is not a real number; use .real or .abs()")
    return value.real


@method("__complex__")
def _to_complex(self: Tensor) -> complex:
    return complex(_only_value("complex", self))


@method("__int__")
def _to_int(self: Tensor) -> int:
    return int(_only_real_value("int", self))


@method("__float__")
def _to_float(self: Tensor) -> float:
    return float(_only_real_value("float", self))


@attach("__index__")
def _to_index(self: Tensor) -> int:
    if (self._shape and self.numel() != 1) or self._dtype.is_inexact:
        raise errors.argument("index", "only an integer tensor of one element is an index")
    return int(item(self))
