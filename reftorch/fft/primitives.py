"""The three kinds of transform, over the standard's `fft` extension, and their derivatives.

A `norm` says which direction is divided by the length: "backward", "forward", or "ortho" for
both by its root. The spectrum of real numbers is Hermitian, so only half of it is kept.
"""

from typing import Any

from reftorch.base.dtypes import DType
from reftorch.base.shapes import Shape, replaced
from reftorch.compute.backend import quietly
from reftorch.core.creation import positions
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.operators.joining import cat

# For each norm, the one that scales the other direction as much.
OPPOSITE_NORM = {"backward": "forward", "forward": "backward", "ortho": "ortho"}


@quietly
def _call(function: str, x: Tensor, dtype: DType, **options: Any) -> Tensor:
    backend = x._backend
    array = getattr(backend.extension("fft"), function)(x._array, **options)
    return wrap(backend.xp.astype(array, backend.native(dtype), copy=False), dtype, backend)


def resized(x: Tensor, dim: int, size: int) -> Tensor:
    """`x` cut off along `dim`, or padded with zeros."""
    missing = size - x._shape[dim]
    if missing > 0:
        return cat([x, x.new_zeros(replaced(x._shape, dim, missing))], dim)
    return x.narrow(dim, 0, size) if missing else x


def _complex_rule(grad: Tensor, dims: Shape, norm: str, inverse: bool) -> Tensor:
    """The transform's matrix is its own transpose."""
    return complex_to_complex(grad, dims, norm, inverse)


@primitive("fft_c2c", x=_complex_rule)
def complex_to_complex(x: Tensor, dims: Shape, norm: str, inverse: bool) -> Tensor:
    """The discrete Fourier transform of complex numbers, or its inverse."""
    return _call("ifftn" if inverse else "fftn", x, x.dtype, axes=dims, norm=norm)


def _half_rule(grad: Tensor, x_shape: Shape, dim: int, norm: str) -> Tensor:
    """The half that was left out has no gradient."""
    whole = resized(grad, dim, x_shape[dim])
    return complex_to_complex(whole, (dim,), norm, False).real


@primitive("fft_r2c", x=_half_rule)
def real_to_half(x: Tensor, dim: int, norm: str) -> Tensor:
    """The one-sided Fourier transform of real numbers, which has `n // 2 + 1` frequencies."""
    return _call("rfft", x, x.dtype.to_complex(), axis=dim, norm=norm)


def _real_rule(grad: Tensor, dim: int, size: int, norm: str) -> Tensor:
    """A frequency that also stood for its mirror image counts twice."""
    half = real_to_half(grad, dim, OPPOSITE_NORM[norm])
    frequency = positions(half._shape, (dim,), half._backend)
    return half * (1 + ((frequency > 0) & (2 * frequency < size)))


@primitive("fft_c2r", x=_real_rule)
def half_to_real(x: Tensor, dim: int, size: int, norm: str) -> Tensor:
    """The real signal of length `size` that has these `size // 2 + 1` frequencies."""
    return _call("irfft", x, x.dtype.to_real(), n=size, axis=dim, norm=norm)
