"""Reading CIFAR's pickles, which hold plain values and NumPy arrays of bytes.

A pickle can call whatever it names. Here it can name only stand-ins for the parts of an array, and
not even NumPy's own, whose arrays of objects would let a file make up pointers.
"""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from reftorch.compute.backend import HostArray

_ENCODING = "latin-1"  # Python 2's strings are bytes, and this gives each byte a character


class _ByteType:
    def __init__(self, code: object, *flags: object) -> None:
        if code != "u1":
            raise pickle.UnpicklingError(f"it holds an array of {code!r}, and not of bytes")

    def __setstate__(self, state: object) -> None:
        """A byte has no byte order, nor anything else to set."""


class ByteArray:
    """Stands where the pickle has an array. NumPy pickles an empty one, and then its state."""

    values: HostArray

    def __init__(self, *placeholders: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, _, is_fortran, data = state
        data = _encoded(data) if isinstance(data, str) else data
        self.values = np.frombuffer(data, np.uint8).reshape(shape, order="F" if is_fortran else "C")


def _from_buffer(data: bytes, dtype: _ByteType, shape: tuple[int, ...], order: str) -> ByteArray:
    array = ByteArray()
    array.__setstate__((None, shape, dtype, order == "F", data))
    return array


def _encoded(characters: str, encoding: object = None) -> bytes:
    return characters.encode(_ENCODING)


_STAND_INS = {
    "numpy.dtype": _ByteType,
    "numpy.ndarray": ByteArray,
    "numpy.core.multiarray._reconstruct": ByteArray,
    # What Python 3 writes, for copies that were saved again.
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": _encoded,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        path = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if path not in _STAND_INS:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is not allowed")
        return _STAND_INS[path]


def load(path: Path) -> dict[str, Any]:
    """The dictionary in a file, with a `ByteArray` for each array."""
    with path.open("rb") as file:
        entries = _Unpickler(file, encoding=_ENCODING).load()
    return {text(key): value for key, value in entries.items()}


def text(value: str | bytes) -> str:
    return value.decode(_ENCODING) if isinstance(value, bytes) else value
