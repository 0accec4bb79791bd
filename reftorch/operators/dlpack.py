"""DLPack, by which array libraries share memory: the cpu's, and through CuPy a GPU's."""

import ctypes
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
# For each name of a capsule, how many bytes into its struct the device lies.
DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}


@attach("__dlpack_device__")
def _dlpack_device(self: Tensor) -> tuple[int, int]:
    """Where an export lies. A device that can't share its memory exports a copy on the cpu."""
    if self._backend.device_type != GPU_BACKEND:
        return HOST
    _check_dtype(self)
    kind, index = _cupy_array(self).__dlpack_device__()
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
    _check_dtype(self)
    backend = self._backend
    if backend.device_type == GPU_BACKEND and dl_device != HOST:
        # CuPy refuses to make the copy itself.
        array, copy = _cupy_array(transfer.copy(self, self.dtype, backend) if copy else self), None
    elif backend is selection.host():
        array = shared_array(self)
    elif copy is False:
        raise BufferError(f"__dlpack__: exporting this {self.dtype} from {backend} takes a copy")
    else:
        array, copy = to_host(self), None
    if isinstance(array, np.ndarray) and stream == -1:  # "don't wait", and the cpu never does
        stream = None
    return array.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)


def _check_dtype(x: Tensor) -> None:
    if x.dtype in NOT_IN_NUMPY:
        raise BufferError(f"__dlpack__: {x.dtype.name} can't be exported; export tensor.float()")


@primitive("export_to_cupy")
def _cupy_array(x: Tensor) -> Any:
    """The tensor's own memory as a CuPy array, through which others may write to it unseen."""
    x._storage.bounds = None
    return x._backend.xp.share_with_cupy(x._storage.read(x._layout), x._dtype)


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
    backend = _backend_of(source)
    name = str(getattr(source, "dtype", "")).rpartition(".")[2]
    if name in [dtype.name for dtype in NOT_IN_NUMPY]:
        raise BufferError(f"from_dlpack: {name} can't be imported; convert it to float32 first")
    if backend is not selection.host():
        return _from_cupy(backend.xp.import_to_cupy(source), backend)
    if _is_capsule(source):
        array = np.asarray(_Writable(np.from_dlpack(_Capsule(source))))
    else:
        array = np.from_dlpack(source)
    runs_backward = any(stride < 0 for stride in array.strides)
    return from_numpy(array.copy("K") if runs_backward else array), not runs_backward


@primitive("import_from_cupy")
def _from_cupy(array: Any, backend: Backend) -> tuple[Tensor, bool]:
    """`from_dlpack`, once CuPy has the array."""
    dtype = dtype_of_array("from_dlpack", array)
    ours = backend.xp.share_from_cupy(array, dtype.stored_as)
    if any(stride < 0 for stride in array.strides):
        return wrap(backend.cast(ours, dtype.stored_as, dtype.stored_as), dtype, backend), False
    cells = backend.read(ours, Layout((ours.layout.end,), (1,)))
    return over_memory(cells, ours.layout, dtype, backend), True


def _is_capsule(source: Any) -> bool:
    return type(source).__name__ == "PyCapsule"


def _device_in(capsule: Any) -> tuple[int, int]:
    """The device type and index in a capsule, which has no method to ask."""
    python, function = ctypes.pythonapi, ctypes.PYFUNCTYPE
    name_of = function(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", python))
    pointer_of = function(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", python)
    )
    name = name_of(capsule)
    if name not in DEVICE_OFFSETS:
        raise errors.runtime("from_dlpack", "the capsule is not DLPack's, or has been used already")
    address = pointer_of(capsule, name) + DEVICE_OFFSETS[name]
    kind, index = (ctypes.c_int32 * 2).from_address(address)
    return kind, index


def _backend_of(source: Any) -> Backend:
    if not _is_capsule(source) and not hasattr(source, "__dlpack_device__"):
        raise errors.wrong_type("from_dlpack", "the argument", "an array with __dlpack__", source)
    kind, index = _device_in(source) if _is_capsule(source) else source.__dlpack_device__()
    if kind in HOST_TYPES:
        return selection.host()
    if kind in GPU_TYPES:
        return selection.load(GPU_BACKEND, index)
    raise BufferError(f"from_dlpack: DLPack's device type {int(kind)} is not the cpu, CUDA or ROCm")
