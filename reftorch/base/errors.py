"""Every error that reftorch raises is made here, with the class that PyTorch uses for it.

The functions return the exception, so that the `raise` stays visible where it happens.
`operator` is the name that the user called, and begins the message.
"""

from collections.abc import Sequence


class OutOfMemoryError(RuntimeError):
    """A device could not allocate an array."""


class BackendError(RuntimeError):
    """A backend cannot start, or was asked for something that it cannot do."""


def shape(operator: str, problem: str) -> RuntimeError:
    """Sizes that don't fit together."""
    return RuntimeError(f"{operator}: {problem}")


def dtype(operator: str, problem: str) -> RuntimeError:
    """Dtypes that don't fit together, or don't fit the operator."""
    return RuntimeError(f"{operator}: {problem}")


def runtime(operator: str, problem: str) -> RuntimeError:
    """Any other misuse for which PyTorch raises RuntimeError."""
    return RuntimeError(f"{operator}: {problem}")


def index(operator: str, problem: str) -> IndexError:
    """An index or a dimension that doesn't exist."""
    return IndexError(f"{operator}: {problem}")


def value(operator: str, problem: str) -> ValueError:
    """An argument of the right type whose value makes no sense."""
    return ValueError(f"{operator}: {problem}")


def argument(operator: str, problem: str) -> TypeError:
    """An argument of the wrong type."""
    return TypeError(f"{operator}: {problem}")


def unsupported(operator: str, problem: str) -> NotImplementedError:
    """A valid request that reftorch cannot honour."""
    return NotImplementedError(f"{operator}: {problem}")


def autograd(problem: str) -> RuntimeError:
    """A request that would give no gradient, or a wrong one."""
    return RuntimeError(problem)


def backend(name: str, cause: str, fix: str) -> BackendError:
    return BackendError(f"backend {name!r} is not available: {cause}\n  fix: {fix}")


def wrong_type(operator: str, name: str, expected: str, got: object) -> TypeError:
    return argument(operator, f"{name} must be {expected}, not {type(got).__name__}")


def dtype_not_implemented(operator: str, got: object) -> NotImplementedError:
    return unsupported(operator, f"not implemented for {got}")


def not_broadcastable(operator: str, a: Sequence[int], b: Sequence[int], dim: int) -> RuntimeError:
    """`dim` counts from the end, as broadcasting does."""
    return shape(
        operator,
        f"shapes {tuple(a)} and {tuple(b)} cannot be broadcast together: "
        f"at dimension {dim}, size {a[dim]} must match size {b[dim]}, or one of them must be 1",
    )


def dim_out_of_range(operator: str, dim: int, ndim: int) -> IndexError:
    return index(operator, f"dimension out of range: got {dim}, expected {-ndim} to {ndim - 1}")


def out_of_bounds(position: int, dim: int, size: int) -> str:
    """Only the text, since PyTorch's class for it depends on the operator."""
    return f"index {position} is out of bounds for dimension {dim} with size {size}"


def mixed_devices(operator: str, a: object, b: object) -> RuntimeError:
    return runtime(operator, f"expected all tensors to be on the same device, got {a} and {b}")


def overflow(operator: str, number: int) -> OverflowError:
    return OverflowError(f"{operator}: {number} does not fit into 64 bits")
