"""The standard's functions that make and join arrays. NumPy's own spend long in Python."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from reftorch.base.shapes import Shape, replaced
from reftorch.compute.formula import Array
from reftorch_numpy.blocks import BLOCK_SIZE
from reftorch_numpy.parallel import available_threads, in_parallel

WORTH_A_THREAD = BLOCK_SIZE // 8  # elements to copy


def full(shape: Shape, fill_value: Any, *, dtype: Any) -> Array:
    if fill_value == 0 and type(fill_value) is not complex and math.copysign(1, fill_value) > 0:
        return np.zeros(shape, dtype)
    array = np.empty(shape, dtype)
    array[...] = fill_value
    return array


def broadcast_to(x: Array, shape: Shape) -> Array:
    if x.ndim or type(x) is not np.ndarray:
        return x if x.shape == shape else np.broadcast_to(x, shape)
    return np.ndarray(shape, x.dtype, x, 0, (0,) * len(shape))


def concat(arrays: Sequence[Array], *, axis: int = 0) -> Array:
    if arrays[0].size <= WORTH_A_THREAD or available_threads() == 1:
        return np.concat(arrays, axis=axis)
    if not all(x.size > WORTH_A_THREAD and x.flags.c_contiguous for x in arrays):
        return np.concat(arrays, axis=axis)
    stops = list(itertools.accumulate(x.shape[axis] for x in arrays))
    shape = replaced(arrays[0].shape, axis % arrays[0].ndim, stops[-1])
    out = np.empty(shape, np.result_type(*{x.dtype for x in arrays}))
    places = np.split(out, stops[:-1], axis)
    in_parallel(lambda pair: np.copyto(*pair), list(zip(places, arrays)))
    return out


def stack(arrays: Sequence[Array], *, axis: int = 0) -> Array:
    return np.array(arrays) if axis == 0 else np.stack(arrays, axis=axis)
