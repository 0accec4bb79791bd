"""Lets a forked worker use tensors that lie on the chosen device, which it may never touch.

The main process downloads them before it forks, and in the worker they become cpu tensors. All
of them are taken, since a dataset can reach any through a closure or a global variable.
"""

import gc

from reftorch.compute import selection
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Array
from reftorch.core import device
from reftorch.core.storage import Storage
from reftorch.core.tensor import Tensor


class HostCopies:
    """The values of every tensor on `backend`, as they are now."""

    def __init__(self, backend: Backend) -> None:
        self._tensors = _tensors_on(backend)
        dtype_of = {tensor._storage: tensor.dtype for tensor in self._tensors}
        self._copies: dict[Storage, Array] = {
            storage: selection.host().from_host(backend.to_host(storage.array), dtype)
            for storage, dtype in dtype_of.items()
        }
        self._originals: list[Array] = []

    def take_over(self) -> None:
        """In the worker: put the copies in the place of the device's arrays."""
        # Freeing a device's array would call its driver, so they are all kept.
        self._originals += [storage.array for storage in self._copies]
        self._originals += [tensor._cached for tensor in self._tensors]
        for storage, copy in self._copies.items():
            storage.backend = selection.host()
            storage.replace(copy)
        for tensor in self._tensors:
            tensor._backend = selection.host()
        device.let_cpu_answer_for_accelerator()


def _tensors_on(backend: Backend) -> list[Tensor]:
    # Not `isinstance`, which would wake every lazy proxy in the process by asking for its class.
    tensors = [found for found in gc.get_objects() if issubclass(type(found), Tensor)]
    return [tensor for tensor in tensors if getattr(tensor, "_backend", None) is backend]
