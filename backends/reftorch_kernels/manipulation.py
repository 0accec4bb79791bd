"""The standard's functions that rearrange device arrays. Most only change the strides."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from reftorch.base import shapes
from reftorch.base.layout import Layout, broadcast_strides, view_strides
from reftorch.base.shapes import Shape, replaced
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.formulas import copy_into


def contiguous(x: DeviceArray, copy: bool = False) -> DeviceArray:
    """`x` in row-major order in memory. Not the standard's."""
    if x.layout.is_contiguous() and not copy:
        return x
    return copy_into(x.device.empty(x.shape, x.dtype), x)


def reshape(x: DeviceArray, shape: Sequence[int], *, copy: bool | None = None) -> DeviceArray:
    shape = shapes.infer_size("reshape", tuple(shape), x.size)
    strides = None if copy else view_strides(x.layout, shape)
    return reshape(contiguous(x, copy=True), shape) if strides is None else x.view(shape, strides)


def permute_dims(x: DeviceArray, axes: Sequence[int]) -> DeviceArray:
    shape, strides, _ = x.layout
    return x.view(tuple([shape[dim] for dim in axes]), tuple([strides[dim] for dim in axes]))


def matrix_transpose(x: DeviceArray) -> DeviceArray:
    return permute_dims(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def moveaxis(x: DeviceArray, source: int, destination: int) -> DeviceArray:
    order = [dim for dim in range(x.ndim) if dim != source % x.ndim]
    order.insert(destination % x.ndim, source % x.ndim)
    return permute_dims(x, order)


def broadcast_to(x: DeviceArray, shape: Sequence[int]) -> DeviceArray:
    return x.view(tuple(shape), broadcast_strides(x.layout, tuple(shape)))


def expand_dims(x: DeviceArray, axis: int = 0) -> DeviceArray:
    return x[(*[slice(None)] * (axis % (x.ndim + 1)), None)]


def flip(x: DeviceArray, *, axis: int | Shape | None = None) -> DeviceArray:
    dims = () if axis == () else shapes.reduced_dims("flip", axis, x.ndim)
    return x[tuple([slice(None, None, -1 if dim in dims else 1) for dim in range(x.ndim)])]


def concat(arrays: Sequence[DeviceArray], *, axis: int = 0) -> DeviceArray:
    first, axis = arrays[0], axis % arrays[0].ndim
    shape = replaced(first.shape, axis, sum(x.shape[axis] for x in arrays))
    out, start = first.device.empty(shape, first.dtype), 0
    for x in arrays:
        copy_into(out.view(x.shape, out.layout.strides, start * out.layout.strides[axis]), x)
        start += x.shape[axis]
    return out


def stack(arrays: Sequence[DeviceArray], *, axis: int = 0) -> DeviceArray:
    return concat([expand_dims(x, axis) for x in arrays], axis=axis)


def join_complex(parts: DeviceArray) -> DeviceArray:
    """The reverse of `DeviceArray.parts`. Not the standard's."""
    shape, strides, offset = parts.layout
    steps = [stride for size, stride in zip(shape[:-1], strides) if size > 1]
    if parts.size and (strides[-1] != 1 or any(step % 2 for step in (*steps, offset))):
        return join_complex(contiguous(parts, copy=True))
    layout = Layout(shape[:-1], tuple([stride // 2 for stride in strides[:-1]]), offset // 2)
    return DeviceArray(parts.device, parts.buffer, parts.dtype.to_complex(), layout)


def by_parts(kernel: Callable[..., DeviceArray], z: DeviceArray, *args: Any) -> DeviceArray:
    """`kernel(z, *args)`, for one that only moves or adds whole rows. Not the standard's."""
    width = z.shape[-1]
    out = kernel(reshape(z.parts(), (*z.shape[:-1], 2 * width)), *args)
    return join_complex(reshape(out, (*out.shape[:-1], width, 2)))


def around(x: DeviceArray, axis: int) -> DeviceArray:
    """`x` as (outer, `axis`, inner), which is how kernels see an array. Not the standard's."""
    axis %= x.ndim
    return reshape(x, (math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])))
