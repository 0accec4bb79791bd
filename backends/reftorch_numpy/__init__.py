"""The NumPy backend, which is the `cpu` device."""

from reftorch.base import errors
from reftorch_numpy.backend import NumpyBackend


def create(index: int | None) -> NumpyBackend:
    if index:
        raise errors.backend(f"numpy:{index}", "it has only one device", "use 'numpy'")
    return NumpyBackend()
