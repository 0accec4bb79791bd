"""The namespace of device arrays, with CuPy for complex arithmetic, `fft`, `linalg` and BLAS."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from reftorch.base.dtypes import DType
from reftorch.compute.formula import Array, Namespace
from reftorch_cupy import blas, devices
from reftorch_cupy.views import as_cupy, call_cupy, driver_of, from_cupy
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import Device
from reftorch_kernels.namespace import DeviceNamespace


def has_complex(operands: Iterable[Any]) -> bool:
    return any(isinstance(x, DeviceArray) and x.dtype.is_complex for x in operands)


class CupyExtension:
    """One of the standard's extensions, `fft` or `linalg`."""

    def __init__(self, device: Device, extension: Namespace) -> None:
        self._device = device
        self._extension = extension

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self._extension, name)

        def call(*args: Any, **options: Any) -> Any:
            # Otherwise CuPy ignores a factorisation that failed, and returns what it has so far.
            with devices.import_module("cupyx").errstate(linalg="raise"):
                return call_cupy(self._device, function, *args, **options)

        return call


class CupyNamespace(DeviceNamespace):
    def __init__(self, device: Device, xp: Namespace, uses_blas: bool) -> None:
        super().__init__(device)
        self._cupy, self._uses_blas = xp, uses_blas
        self._call = functools.partial(call_cupy, device)
        self.fft, self.linalg = CupyExtension(device, xp.fft), CupyExtension(device, xp.linalg)

    def matmul(self, a: Array, b: Array) -> Array:
        if min(a.ndim, b.ndim) > 1 and blas.applies(a, b, self._uses_blas):
            return self.astype(blas.matmul(a, b), a.dtype, copy=False)
        return super().matmul(a, b)

    # Our kernels have no complex arithmetic

    def _elementwise(self, name: str, *operands: Array) -> Array:
        if has_complex(operands):
            return self._call(getattr(self._cupy, name), *operands)
        return super()._elementwise(name, *operands)

    def _reduce(self, name: str, x: Array, *, axis: Any = None, keepdims: bool = False) -> Array:
        if x.dtype.is_complex:
            return self._call(getattr(self._cupy, name), x, axis=axis, keepdims=keepdims)
        return super()._reduce(name, x, axis=axis, keepdims=keepdims)

    def _scan(self, operation: str, x: Array, axis: int) -> Array:
        if x.dtype.is_complex:
            name = "cumulative_sum" if operation == "add" else "cumulative_prod"
            return self._call(getattr(self._cupy, name), x, axis=axis)
        return super()._scan(operation, x, axis)

    def astype(self, x: Array, dtype: DType, *, copy: bool = True) -> Array:
        if (x.dtype.is_complex or dtype.is_complex) and (copy or dtype is not x.dtype):
            return self._call(self._cupy.astype, x, dtype.name)
        return super().astype(x, dtype, copy=copy)

    # For DLPack. These are not the standard's.

    def share_with_cupy(self, x: Array, dtype: DType) -> Any:
        """`x`'s memory as a CuPy array of `dtype`, which has the size of x's own."""
        driver_of(x.device).enter()
        x.buffer.is_shared = True
        return as_cupy(x, dtype)

    def import_to_cupy(self, source: Any) -> Any:
        """A CuPy array in the memory of a capsule, or of another library's array."""
        return driver_of(self._device).call(self._cupy.from_dlpack, source)

    def share_from_cupy(self, array: Any, dtype: DType) -> Array:
        """The reverse of `share_with_cupy`."""
        return from_cupy(self._device, array, dtype, is_shared=True)
