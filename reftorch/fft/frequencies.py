"""The sample frequencies of a spectrum, and `fftshift`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reftorch.base import errors, shapes
from reftorch.compute.backend import HostArray
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import public
from reftorch.dispatch.operands import as_number
from reftorch.operators.creation import as_leaf, empty, vector_from_host


def _frequencies(name: str, n: int, d: float, one_sided: bool, options: dict[str, Any]) -> Tensor:
    (n,) = shapes.new_shape(name, [n])
    length, span = n // 2 + 1 if one_sided else n, n * as_number(name, d)
    like = empty(0, **options)
    if not like.dtype.is_floating_point:
        raise errors.dtype_not_implemented(name, like.dtype)

    def values() -> HostArray:
        cycles = np.arange(length)
        if not one_sided:
            cycles[(n + 1) // 2 :] -= n
        return cycles / span

    return as_leaf(vector_from_host(values, length, like.dtype, like._backend), like.requires_grad)


@public
def fftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """The frequencies of `fft`, for `n` samples that lie `d` apart. The options are `empty`'s."""
    return _frequencies("fftfreq", n, d, one_sided=False, options=options)


@public
def rfftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """The frequencies of `rfft`, for `n` samples that lie `d` apart. The options are `empty`'s."""
    return _frequencies("rfftfreq", n, d, one_sided=True, options=options)


def _shifted(name: str, x: Tensor, dim: int | Sequence[int] | None, direction: int) -> Tensor:
    given = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    dims = [shapes.wrap_dim(name, one, x.ndim) for one in given]
    return x.roll([direction * (x.size(one) // 2) for one in dims], dims)


@public
def fftshift(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """A spectrum with its frequencies in rising order, so that zero is in the middle."""
    return _shifted("fftshift", input, dim, 1)


@public
def ifftshift(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", input, dim, -1)
