"""Counting on the device, which saves an upload."""

import numpy as np

from reftorch.base.dtypes import DType, int64
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import Device, each_item
from reftorch_kernels.dialect import Dialect


def arange(device: Device, numbers: range, dtype: DType) -> DeviceArray:
    out = device.empty((len(numbers),), dtype)
    first, stride = np.int64(numbers.start), np.int64(numbers.step)
    device.launch(count, items=len(numbers), cost=1, out=out, first=first, stride=stride)
    return out


def count(code: Dialect) -> None:
    with each_item(code):
        code.let("steps", code.as_element("item", int64), int64)
        code.let("distance", code.apply("multiply", ["steps", "stride"], int64), int64)
        code.let("number", code.apply("add", ["first", "distance"], int64), int64)
        code.store("out", "item", code.cast("number", int64, code.dtypes["out"]))
