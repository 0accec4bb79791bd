"""From integers to vectors: the rows of a table, or one-hot."""

from reftorch.base import dtypes, errors
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import to_device_of
from reftorch.dispatch.declare import public
from reftorch.operators.checks import check_bounds
from reftorch.operators.creation import arange
from reftorch.operators.embedding import look_up
from reftorch.operators.gather import put_, take


def padding_row(padding_idx: float | None, rows: int) -> int | None:
    """`padding_idx`, counted from the front."""
    if padding_idx is not None and not -int(rows) <= int(padding_idx) < rows:
        raise errors.assertion("embedding", f"{padding_idx=} is not among the {rows} rows")
    return None if padding_idx is None else int(padding_idx) % int(rows)


def _shorten_rows(table: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    rows = take(table, [indices], 0, None)
    norms = rows.norm(norm_type, -1, keepdim=True)
    put_(table, [indices], 0, rows.where(norms <= max_norm, rows * (max_norm / (norms + 1e-7))))


@public
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: float | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`weight[input]`. The row `padding_idx` gets no gradient.

    Chosen rows whose norm is above `max_norm` are first scaled down to it, in place.
    """
    if sparse:
        raise errors.unsupported("embedding", "there are no sparse gradients; use sparse=False")
    if input.dtype not in (dtypes.int64, dtypes.int32):
        raise errors.dtype("embedding", f"the indices must be int64 or int32, not {input.dtype}")
    if weight.ndim != 2:
        raise errors.shape("embedding", f"the weight must be a matrix, got shape {weight._shape}")
    padding = padding_row(padding_idx, weight._shape[0])
    check_bounds("embedding", input, 0, weight._shape[0])
    if not weight._backend.has_values:  # indices may join it from another device, as in x[index]
        input = to_device_of("embedding", weight, input)
    if max_norm is not None:
        _shorten_rows(
            weight.detach(), to_device_of("embedding", weight, input), max_norm, norm_type
        )
    return look_up(weight, input, padding, scale_grad_by_freq)


@public
def one_hot(tensor: Tensor, num_classes: float = -1) -> Tensor:
    """A new last dimension, with a 1 at each class. By default, the largest is the last class."""
    if tensor.dtype is not dtypes.int64:
        raise errors.dtype("one_hot", f"the classes must be int64, not {tensor.dtype}")
    if num_classes == -1 and tensor.numel():
        num_classes = int(tensor.max()) + 1
    if num_classes <= 0:
        raise errors.runtime("one_hot", "there must be at least one class, and none negative")
    check_bounds("one_hot", tensor, tensor.ndim, int(num_classes), error=errors.runtime)
    return (tensor.unsqueeze(-1) == arange(num_classes, device=tensor.device)).long()
