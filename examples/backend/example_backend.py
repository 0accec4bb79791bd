"""A reftorch backend in a page: an Array API namespace, and two kernels done its own way."""

import numpy as np

from reftorch import BackendError
from reftorch.base.layout import Layout
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Array


class ExampleBackend(Backend):
    def __init__(self) -> None:
        # This much is already a complete backend. Any namespace can stand where NumPy does.
        super().__init__("example", np)

    def describe(self) -> str:
        return f"the example backend, on NumPy {np.__version__}"

    def read(self, cells: Array, layout: Layout) -> Array:
        """The reference gathers by address. NumPy has strides, so a view will do."""
        strides = [stride * cells.strides[0] for stride in layout.strides]
        start = cells[layout.offset :]
        return np.lib.stride_tricks.as_strided(start, layout.shape, strides, writeable=False)

    def put(self, cells: Array, addresses: Array, values: Array) -> Array:
        """The reference sorts the addresses. NumPy can assign, and its last write wins too."""
        changed = cells.copy()
        changed[addresses] = values
        return changed


def create(index: int | None) -> Backend:
    if index:
        raise BackendError(f"there is no example:{index}; the example backend has one device")
    return ExampleBackend()
