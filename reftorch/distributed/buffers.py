"""Tensors of any backend and layout travel as flat NumPy arrays, in a dtype that MPI has."""

from collections.abc import Sequence

import numpy as np

from reftorch.base import errors
from reftorch.base.dtypes import FLOAT8, DType
from reftorch.compute.backend import HostArray
from reftorch.core import writes
from reftorch.core.tensor import Tensor
from reftorch.distributed import job
from reftorch.operators.host import from_numpy, to_host

MOST_BEFORE_MPI_4 = 2**31 - 1  # elements, since counts were C's int


def described(operator: str, tensor: Tensor) -> str:
    """The dtype and shape of what one rank passes, as text, on which ranks must agree.

    Devices and strides may differ.
    """
    description = _dtype_and_shape(operator, tensor)
    check_count(operator, tensor.numel(), "elements")
    return description


def check_count(operator: str, count: int, unit: str) -> None:
    """Open MPI 5 implements MPI 3, and would only say MPI_ERR_ARG."""
    if count > MOST_BEFORE_MPI_4 and job.mpi().Get_version() < (4, 0):
        problem = f"this MPI library passes at most {MOST_BEFORE_MPI_4:,} {unit}, not {count:,}"
        hint = "pass it in parts, or use a library that implements MPI 4, such as MPICH"
        raise errors.unsupported(operator, problem, hint)


def _dtype_and_shape(operator: str, tensor: Tensor) -> str:
    if not isinstance(tensor, Tensor):
        raise errors.wrong_type(operator, "what is sent or received", "a Tensor", tensor)
    return f"{tensor.dtype} of shape {tensor._shape}"


def _travels_as(dtype: DType) -> str:
    return "float32" if dtype in FLOAT8 else dtype.computed_in.name


def outgoing(tensor: Tensor) -> HostArray:
    """A send buffer with the values. Narrow floats become float32, so a sum is rounded once."""
    return np.ascontiguousarray(to_host(tensor), _travels_as(tensor.dtype)).reshape(-1)


def outgoing_rows(tensors: Sequence[Tensor]) -> HostArray:
    return np.concatenate([outgoing(tensor) for tensor in tensors])


def incoming(operator: str, *destinations: Tensor) -> HostArray:
    """A receive buffer for some tensors of one dtype, one after another."""
    for destination in destinations:
        writes.check_own_cells(operator, destination)
    size = sum(destination.numel() for destination in destinations)
    return np.empty(size, _travels_as(destinations[0].dtype))


def deliver(values: HostArray, *destinations: Tensor) -> None:
    """Fill the tensors from what `incoming` gave. As in PyTorch, autograd doesn't notice."""
    start = 0
    for destination in destinations:
        part = values[start : start + destination.numel()].reshape(destination._shape)
        destination.data.copy_(from_numpy(part).to(destination.dtype))
        start += part.size


def check_one_for_each(
    operator: str, name: str, tensors: Sequence[Tensor] | None, like: Tensor, ranks: int
) -> Sequence[Tensor]:
    """`tensors` must be a list with a tensor such as `like` for each rank."""
    if not isinstance(tensors, (list, tuple)):
        raise errors.wrong_type(operator, name, "a list of tensors", tensors)
    if len(tensors) != ranks:
        raise errors.value(operator, f"{name} has {len(tensors)} tensors, for {ranks} ranks")
    for position, tensor in enumerate(tensors):
        if (got := described(operator, tensor)) != (wanted := described(operator, like)):
            make = errors.shape if tensor.dtype is like.dtype else errors.value
            raise make(operator, f"{name}[{position}] is {got}, but must be {wanted}")
    return tensors


def check_joined(operator: str, whole: Tensor, part: Tensor, ranks: int) -> None:
    """`whole` must have room for a `part` from each rank."""
    got, each = _dtype_and_shape(operator, whole), described(operator, part)
    if whole.dtype is not part.dtype or whole.numel() != ranks * part.numel():
        raise errors.shape(operator, f"{got} does not consist of {ranks} times {each}")
