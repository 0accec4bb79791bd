"""Complex numbers as pairs of real ones, and back. Each copy is the other's derivative."""

from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap


@primitive(z=lambda grad: join_parts(grad))  # type: ignore[has-type]
def split_parts(z: Tensor) -> Tensor:
    """The real and imaginary parts, along a new last dimension."""
    backend, real = z._backend, z.dtype.to_real()
    return wrap(backend.cast(backend.split_complex(z._array), real, real), real, backend)


@primitive(parts=lambda grad: split_parts(grad), conjugate=False)
def join_parts(parts: Tensor) -> Tensor:
    """The complex numbers whose parts lie along the last dimension."""
    backend, dtype = parts._backend, parts.dtype.to_complex()
    backend.native(dtype)  # which refuses a dtype that the backend lacks
    cells = backend.flatten(backend.cast(parts._array, parts.dtype, parts.dtype))
    return wrap(backend.join_complex(backend.xp.reshape(cells, parts._shape)), dtype, backend)
