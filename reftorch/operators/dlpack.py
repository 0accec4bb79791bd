"""DLPack, by which array libraries share memory: the cpu's, and through CuPy a GPU's."""

from typing import Any

import numpy as np

from reftorch.base import errors
from reftorch.base.layout import Layout
from reftorch.compute import selection
from reftorch.compute.backend import Backend, HostArray
from reftorch.core import transfer
from reftorch.core.device import DeviceLike, backend_for
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, attach, wrap
from reftorch.dispatch.declare import function
from reftorch.operators.host import (
    NOT_IN_NUMPY,
    dtype_of_array,
    from_numpy,
    over_memory,
    shared_array,
    to_host,
)

HOST = (1, 0)  # DLPack's device type and index for the cpu
HOST_TYPES = (1, 3, 11)  # ordinary memory, and what CUDA and ROCm have pinned
GPU_TYPES = (2, 10, 13)  # CUDA's memory, ROCm's, and CUDA's managed memory
GPU_BACKEND = "cupy"


@attach("__dlpack_device__")
def _dlpack_device(self: Tensor) -> tuple[int, int]:
    """Where an export lies. A device that can't share its memory exports a copy on the cpu."""
    if self._backend.device_type != GPU_BACKEND:
        return HOST
    kind, index = shared_array(self).__dlpack_device__()
    return kind, index


@attach("__dlpack__")
def _dlpack(
    self: Tensor,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule for another library's `from_dlpack`."""
    if self.requires_grad:
        raise BufferError("__dlpack__: the tensor requires grad; export tensor.detach()")
    if self.dtype in NOT_IN_NUMPY:
        raise BufferError(f"__dlpack__: {self.dtype.name} can't be exported; export tensor.float()")
    backend = self._backend
    stays_on_gpu = backend.device_type == GPU_BACKEND and dl_device != HOST
    if backend is selection.host() or (stays_on_gpu and self.dtype not in backend.emulated):
        array = shared_array(self)
    elif copy is False:
        raise BufferError(f"__dlpack__: exporting this {self.dtype} from {backend} takes a copy")
    elif stays_on_gpu:
        array, copy = _as_float16(self), None
    else:
        array, copy = to_host(self), None
    if not stays_on_gpu and stream == -1:  # "don't wait", and the cpu never does
        stream = None
    return array.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)


@primitive("export_float16")
def _as_float16(x: Tensor) -> Any:
    """A copy with two bytes an element, from a backend that holds it in four."""
    return x._backend.xp.astype(x._array, x._backend.xp.float16)


@function()
def to_dlpack(tensor: Tensor) -> Any:
    """A capsule with the tensor's memory, which one `from_dlpack` can take."""
    return _dlpack(tensor.detach())


class _Capsule:
    """A bare capsule from the cpu, dressed as the array that NumPy asks for."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return HOST


class _Writable:
    """NumPy takes a capsule of DLPack before 1.0 for read-only, only because it can't say."""

    def __init__(self, array: HostArray) -> None:
        self._owner = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}


@function(overridable=False)
def from_dlpack(
    ext_tensor: Any, *, device: DeviceLike | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor with the memory of another library's array, unless that takes a copy."""
    if isinstance(ext_tensor, Tensor) and not ext_tensor.requires_grad:
        tensor, is_shared = ext_tensor.detach(), True
    else:
        tensor, is_shared = _imported(ext_tensor)
    target = tensor._backend if device is None else backend_for(device)
    if copy is False and not (is_shared and target is tensor._backend):
        raise errors.value("from_dlpack", f"copy=False, but {target} can't share this array")
    if copy and is_shared:
        return transfer.copy(tensor, tensor.dtype, target)
    return transfer.move(tensor, target)


@primitive("from_dlpack")
def _imported(source: Any) -> tuple[Tensor, bool]:
    """A tensor on the source's device, and whether it has the source's memory."""
    if type(source).__name__ == "PyCapsule":
        return _imported(np.asarray(_Writable(np.from_dlpack(_Capsule(source)))))
    backend = _backend_of(source)
    name = str(getattr(source, "dtype", "")).rpartition(".")[2]
    if name in [dtype.name for dtype in NOT_IN_NUMPY]:
        raise BufferError(f"from_dlpack: {name} can't be imported; convert it to float32 first")
    array = backend.xp.from_dlpack(source)
    dtype = dtype_of_array("from_dlpack", array)
    if dtype in backend.emulated or any(stride < 0 for stride in array.strides):
        copied = backend.xp.astype(array, backend.native(dtype.stored_as), copy=True)
        return wrap(copied, dtype, backend), False
    if backend is selection.host():
        return from_numpy(array), True
    layout = Layout(array.shape, tuple(stride // array.itemsize for stride in array.strides))
    if dtype.is_shell:
        array = array.view(dtype.stored_as.name)
    # On a GPU, a read starts from the array's first element, whatever its shape.
    return over_memory(
        backend.read(array, Layout((layout.end,), (1,))), layout, dtype, backend
    ), True


def _backend_of(source: Any) -> Backend:
    if not hasattr(source, "__dlpack_device__"):
        raise errors.wrong_type("from_dlpack", "the argument", "an array with __dlpack__", source)
    kind, index = source.__dlpack_device__()
    if kind in HOST_TYPES:
        return selection.host()
    if kind in GPU_TYPES:
        return selection.load(GPU_BACKEND, index)
    raise BufferError(f"from_dlpack: DLPack's device type {int(kind)} is not the cpu, CUDA or ROCm")
