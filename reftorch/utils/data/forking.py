"""Lets a forked worker use tensors that lie on the chosen device, which it may never touch.

The main process downloads them before it forks, and in the worker they become cpu tensors. All
of them are taken, since a dataset can reach any through a closure or a global variable.
"""

import gc
from typing import TypeVar

import numpy as np

from reftorch.base.dtypes import DType
from reftorch.compute import selection
from reftorch.compute.backend import Backend, HostArray
from reftorch.compute.formula import Array
from reftorch.core import device
from reftorch.core.storage import Storage
from reftorch.core.tensor import Tensor

T = TypeVar("T")


class HostCopies:
    """The values of every tensor on `backend`, as they are now."""

    def __init__(self, backend: Backend) -> None:
        self._tensors = [t for t in _every(Tensor) if getattr(t, "_backend", None) is backend]
        # A storage doesn't know its dtype. Its tensors do, and so does a storage that retypes it.
        dtype_of = {tensor._storage: tensor._dtype for tensor in self._tensors}
        self._storages = [s for s in _every(Storage) if getattr(s, "backend", None) is backend]
        for storage in self._storages:
            if hasattr(storage, "source_dtype"):
                dtype_of[vars(storage)["source"]] = storage.source_dtype
        owners = [storage for storage in self._storages if type(storage) is Storage]
        self._copies = {storage: _download(storage, dtype_of.get(storage)) for storage in owners}
        self._originals: list[Array] = []

    def take_over(self) -> None:
        """In the worker: put the copies in the place of the device's arrays."""
        # Freeing a device's array would call its driver, so they are all kept.
        self._originals += [storage.array for storage in self._copies]
        self._originals += [tensor._cached for tensor in self._tensors]
        for storage, copy in self._copies.items():
            storage.replace(copy)
        for storage in self._storages:
            storage.backend = selection.host()
        for tensor in self._tensors:
            tensor._backend = selection.host()
        device.let_cpu_answer_for_accelerator()


def _every(cls: type[T]) -> list[T]:
    """All live instances of a class."""
    # Not `isinstance`, which would wake every lazy proxy in the process by asking for its class.
    return [found for found in gc.get_objects() if issubclass(type(found), cls)]


def _download(storage: Storage, dtype: DType | None) -> HostArray:
    """The dtype matters where the device holds 16-bit floats as float32."""
    native = None if dtype is None else selection.host().native(dtype.stored_as)
    return np.asarray(storage.backend.to_host(storage.array), native, order="C")
