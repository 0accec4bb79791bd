"""A launch's numbers as bytes, in the order of the `Arguments` that the dialect declares."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from reftorch.base import dtypes, errors
from reftorch.compute.backend import quietly
from reftorch_kernels.dialect import Parameter

_CODES = {dtypes.int64: "q", dtypes.float32: "f"}  # the rest are "i"

# Kernels count in 32 bits, and need some room above the last item.
MOST_ITEMS = 2**31 - 2**24


class Packer:
    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self._codes = "".join("i" if p.is_array else _CODES.get(p.dtype, "i") for p in parameters)
        self._struct = struct.Struct(f"<Ii{self._codes}")
        self.size = self._struct.size

    def pack(self, groups: int, numbers: Sequence[Any]) -> bytes:
        try:
            return self._struct.pack(0, groups, *numbers)
        except OverflowError:  # a float too large for float32, which has to become infinity
            return self.pack(groups, self._as_float32(numbers))
        except struct.error:
            raise too_many() from None

    @quietly
    def _as_float32(self, numbers: Sequence[Any]) -> list[Any]:
        return [np.float32(x) if code == "f" else x for code, x in zip(self._codes, numbers)]


def too_many() -> NotImplementedError:
    return errors.unsupported("webgpu", f"an operation can cover at most {MOST_ITEMS:,} elements")
