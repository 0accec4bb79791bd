"""The shapes of the results of the standard's `fft` extension."""

from reftorch.base.shapes import Shape, replaced
from reftorch.compute.meta.array import MetaArray


def fftn(x: MetaArray, *, axes: Shape, norm: str) -> MetaArray:
    return x


ifftn = fftn


def rfft(x: MetaArray, *, axis: int, norm: str) -> MetaArray:
    frequencies = x.shape[axis] // 2 + 1
    return MetaArray(replaced(x.shape, axis % x.ndim, frequencies), x.dtype.to_complex())


def irfft(x: MetaArray, *, n: int, axis: int, norm: str) -> MetaArray:
    return MetaArray(replaced(x.shape, axis % x.ndim, n), x.dtype.to_real())
