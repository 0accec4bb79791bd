"""Complex numbers as pairs of real ones, and back. Each copy is the other's derivative."""

from reftorch.core.grad_mode import mode
from reftorch.core.history import record_simple
from reftorch.core.tensor import Tensor, wrap


def split_parts(z: Tensor) -> Tensor:
    """The real and imaginary parts, along a new last dimension."""
    backend, real = z._backend, z.dtype.to_real()
    out = wrap(backend.cast(backend.split_complex(z._array), real, real), real, backend)
    if z.requires_grad and mode.recording:
        record_simple("ViewAsRealBackward0", out, z, join_parts)
    return out


def join_parts(parts: Tensor) -> Tensor:
    """The complex numbers whose parts lie along the last dimension."""
    backend, dtype = parts._backend, parts.dtype.to_complex()
    backend.native(dtype)  # which refuses a dtype that the backend lacks
    cells = backend.flatten(backend.cast(parts._array, parts.dtype, parts.dtype))
    joined = backend.join_complex(backend.xp.reshape(cells, parts._shape))
    out = wrap(joined, dtype, backend)
    if parts.requires_grad and mode.recording:
        record_simple("ViewAsComplexBackward0", out, parts, split_parts)
    return out
