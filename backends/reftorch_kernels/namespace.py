"""The Array API namespace of device arrays: as much of the standard as reftorch calls."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from reftorch.base import dtypes, shapes
from reftorch.base.dtypes import DType, Number
from reftorch.base.promotion import promote_types
from reftorch.base.shapes import Shape, replaced
from reftorch.compute.backend import HostArray
from reftorch.compute.formula import Array, Formula, Namespace, identity
from reftorch_kernels import formulas, manipulation
from reftorch_kernels.array import DeviceArray, numpy_dtype
from reftorch_kernels.device import Device
from reftorch_kernels.fallback import HostExtension, lacking, on_host
from reftorch_kernels.manipulation import around, by_parts, contiguous, moveaxis, reshape
from reftorch_kernels.symbols import COMBINE, SYMBOLS, DTypeNames
from reftorch_kernels.templates import cumulative, indexing, matmul, sorting
from reftorch_kernels.templates.arange import arange


@functools.cache
def _one_step(name: str) -> Formula:
    """The formula that consists of one call to `xp.<name>`."""

    def elementwise(xp: Namespace, first: Array, *others: Array) -> Array:
        return getattr(xp, name)(first, *others)

    def reduction(xp: Namespace, first: Array, *, axis: Shape) -> Array:
        return getattr(xp, name)(first, axis=axis, keepdims=True)

    function = reduction if name in (*COMBINE, "mean") else elementwise
    function.__name__ = name
    return Formula(function, keep=["first"] if name == "where" else [])


class DeviceNamespace(DTypeNames):
    def __init__(self, device: Device) -> None:
        super().__init__()
        self._device = device
        if not device.emulated:
            self.float16, self.bfloat16 = dtypes.HALVES
        self.fft: Namespace
        self.linalg: Namespace
        self.fft, self.linalg = HostExtension(device, "fft"), HostExtension(device, "linalg")

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function: Callable[..., Any]
        if name in (*COMBINE, "mean"):
            function = functools.partial(self._reduce, name)
        elif hasattr(SYMBOLS, name):
            function = functools.partial(self._elementwise, name)
        else:
            function = getattr(manipulation, name)
        setattr(self, name, function)
        return function

    def _elementwise(self, name: str, *operands: Array) -> Array:
        formula = _one_step(name)
        values = operands[len(formula.kept) :]
        dtype = functools.reduce(
            promote_types, [x.dtype for x in values if isinstance(x, DeviceArray)]
        )
        return formulas.run(self._device, formula, operands, dtype, None)

    def _reduce(self, name: str, x: Array, *, axis: Any = None, keepdims: bool = False) -> Array:
        dims = () if axis == () else shapes.reduced_dims(name, axis, x.ndim)
        out = formulas.run(self._device, _one_step(name), [x], x.dtype, None, {"axis": dims})
        return reshape(out, shapes.reduced_shape(x.shape, dims, keepdims))

    # Making arrays

    def asarray(self, data: Any, *, dtype: DType | None = None) -> Array:
        if isinstance(data, DeviceArray):
            return self.astype(data, dtype or data.dtype, copy=False)
        host = np.asarray(data)
        return self.from_host(host, dtype or dtypes.named(host.dtype.name))

    def from_host(self, host: HostArray, dtype: DType) -> Array:
        """On a GPU, a single number travels as a kernel's argument. Not the standard's."""
        if self._device.is_gpu and host.size == 1 and not dtype.is_complex:
            return self.full(host.shape, np.asarray(host, numpy_dtype(dtype)).item(), dtype=dtype)
        return self._device.upload(host, dtype)

    def arange(self, *bounds: int, dtype: DType | None = None) -> Array:
        dtype = dtype or dtypes.int64
        counted_in = dtypes.int64 if lacking(self._device, dtype) else dtype
        return self.astype(arange(self._device, range(*bounds), counted_in), dtype, copy=False)

    def full(self, shape: Sequence[int], fill_value: Number, *, dtype: DType) -> Array:
        out = self._device.empty(tuple(shape), dtype)
        if dtype.is_complex:
            return formulas.copy_into(out, self.asarray(fill_value, dtype=dtype))
        bits, pattern = out.bits(), out.bits_of(fill_value).item()
        formulas.run(self._device, identity, [pattern], bits.dtype, None, out=[bits])
        return out

    def zeros(self, shape: Sequence[int], *, dtype: DType) -> Array:
        return self.full(shape, 0, dtype=dtype)

    def ones(self, shape: Sequence[int], *, dtype: DType) -> Array:
        return self.full(shape, 1, dtype=dtype)

    def full_like(self, x: Array, fill_value: Number) -> Array:
        return self.full(x.shape, fill_value, dtype=x.dtype)

    def zeros_like(self, x: Array) -> Array:
        return self.full_like(x, 0)

    def astype(self, x: Array, dtype: DType, *, copy: bool = True) -> Array:
        if dtype is x.dtype and not copy:
            return x
        return formulas.run(self._device, identity, [x], dtype, dtype)

    # Functions with a template of their own

    def matmul(self, a: Array, b: Array) -> Array:
        if reason := lacking(self._device, a.dtype):
            return on_host(self._device, reason, np.matmul, a, b)
        if b.ndim == 1:
            return self.matmul(a, b[:, None])[..., 0]
        if a.ndim == 1:
            return self.matmul(a[None, :], b)[..., 0, :]
        return self.astype(matmul.matmul(a, b), a.dtype, copy=False)

    def take(self, x: Array, indices: Array, *, axis: int = 0) -> Array:
        index = contiguous(self.astype(indices, dtypes.int64, copy=False))
        take = functools.partial(by_parts, indexing.take) if x.dtype.is_complex else indexing.take
        taken = take(around(x, axis), index)
        return reshape(taken, replaced(x.shape, axis % x.ndim, index.size))

    def argsort(
        self, x: Array, *, axis: int = -1, descending: bool = False, stable: bool = True
    ) -> Array:
        if reason := lacking(self._device, x.dtype):
            sort = functools.partial(np.argsort, axis=axis, stable=True)
            return on_host(self._device, reason, sort, -x if descending else x)
        _, order = sorting.sort_rows(contiguous(moveaxis(x, axis, -1)), descending)
        return moveaxis(order, -1, axis)

    def searchsorted(self, keys: Array, wanted: Array, *, side: str = "left") -> Array:
        if reason := lacking(self._device, keys.dtype):
            return on_host(self._device, reason, np.searchsorted, keys, wanted, side)
        return sorting.searchsorted(contiguous(keys), contiguous(wanted), side == "right")

    def cumulative_sum(self, x: Array, *, axis: int = 0, dtype: DType | None = None) -> Array:
        return self._scan("add", self.astype(x, dtype or x.dtype, copy=False), axis)

    def cumulative_prod(self, x: Array, *, axis: int = 0, dtype: DType | None = None) -> Array:
        return self._scan("multiply", self.astype(x, dtype or x.dtype, copy=False), axis)

    def _scan(self, operation: str, x: Array, axis: int) -> Array:
        if reason := lacking(self._device, x.dtype):
            return on_host(self._device, reason, getattr(np, operation).accumulate, x, axis)
        lines = around(contiguous(x), axis)
        return reshape(cumulative.scan(lines, operation, x.dtype.computed_in, x.dtype), x.shape)

    def nonzero(self, x: Array) -> tuple[Array, ...]:
        """The n-th nonzero element is where the running count of them first exceeds n."""
        flags = reshape(contiguous(self.astype(x, dtypes.bool_, copy=False)), (1, x.size, 1))
        counts = cumulative.scan(flags, "add", dtypes.int64, dtypes.int64)[0, :, 0]
        found = int(counts[-1]) if x.size else 0
        flat = self.searchsorted(counts, self.arange(found), side="right")
        coordinates = []
        for size in reversed(x.shape[1:]):
            coordinates.append(flat % size)
            flat = flat // size
        return (flat, *reversed(coordinates))
