"""Window functions for spectral analysis: Hann and Hamming."""

import math
from typing import Any

import numpy as np

from reftorch.base import dtypes, errors, shapes
from reftorch.compute.backend import HostArray
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import function
from reftorch.operators.creation import as_leaf, empty, vector_from_host


def _raised_cosine(
    name: str, length: int, periodic: bool, alpha: float, beta: float, options: dict[str, Any]
) -> Tensor:
    (length,) = shapes.new_shape(name, [length])
    like = empty(0, **options)
    if like.dtype in dtypes.FLOAT8:
        raise errors.shell_dtype(name, like.dtype)
    if like.dtype not in dtypes.FLOATS:
        raise errors.dtype(name, f"the dtype must be floating point, not {like.dtype}")

    def values() -> HostArray:
        if length <= 1:
            return np.ones(length)
        period = length if periodic else length - 1
        cosines: HostArray = np.cos(2 * math.pi / period * np.arange(length))
        return alpha - beta * cosines

    return as_leaf(vector_from_host(values, length, like.dtype, like._backend), like.requires_grad)


@function()
def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """`(1 - cos(2π * n / N)) / 2`. N is the length if `periodic`, and else one less."""
    return _raised_cosine("hann_window", window_length, periodic, 0.5, 0.5, options)


@function()
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Any,
) -> Tensor:
    """`alpha - beta * cos(2π * n / N)`, with N as in `hann_window`. The options are `full`'s."""
    return _raised_cosine("hamming_window", window_length, periodic, alpha, beta, options)
