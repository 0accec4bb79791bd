"""One memory seen in two ways: as CuPy's array, and as the array that our kernels take."""

from typing import Any

import numpy as np

from reftorch.base import dtypes
from reftorch.base.layout import Layout
from reftorch.compute.formula import Array
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import Device

_OURS = {np.dtype(name): x for name, x in dtypes.BY_NAME.items() if x not in dtypes.HALVES}


class Views:
    """CuPy counts strides in bytes, and an array's address is that of its first element."""

    def __init__(self, cupy: Any, device: Device) -> None:
        self._cupy = cupy
        self._device = device

    def ours(self, array: Array) -> DeviceArray:
        size = array.itemsize
        layout = Layout(array.shape, tuple([stride // size for stride in array.strides]))
        return DeviceArray(self._device, array, _OURS[array.dtype], layout)

    def cupys(self, array: DeviceArray) -> Array:
        (shape, strides, offset), size = array.layout, array.dtype.itemsize
        # An empty buffer has a null address, which CuPy allows no offset from.
        start = array.buffer.data + (0 if 0 in shape else offset * size)
        steps = tuple([stride * size for stride in strides])
        return self._cupy.ndarray(shape, array.dtype.name, memptr=start, strides=steps)
