"""Many small tensors travel as a few large ones, since each collective has a fixed cost."""

from collections.abc import Callable, Iterable, Iterator

from reftorch.core.grad_mode import no_grad
from reftorch.core.tensor import Tensor
from reftorch.operators.joining import cat


def buckets(tensors: Iterable[Tensor], capacity: float) -> Iterator[list[Tensor]]:
    """The tensors in lists of one dtype. A list is closed once it has `capacity` bytes."""
    open_lists: dict[object, tuple[list[Tensor], int]] = {}
    for tensor in tensors:
        bucket, size = open_lists.pop(tensor.dtype, ([], 0))
        bucket.append(tensor)
        size += tensor.numel() * tensor.dtype.itemsize
        if size >= capacity:
            yield bucket
        else:
            open_lists[tensor.dtype] = bucket, size
    for bucket, _ in open_lists.values():
        yield bucket


@no_grad()
def in_buckets(
    collective: Callable[[Tensor], object], tensors: Iterable[Tensor], capacity: float
) -> None:
    """Overwrite the tensors as `collective` would, one bucket at a time."""
    for bucket in buckets(tensors, capacity):
        device = bucket[0].device
        flat = cat([tensor.reshape(-1).to(device) for tensor in bucket])
        collective(flat)
        for tensor, part in zip(bucket, flat.split([tensor.numel() for tensor in bucket])):
            # Through `.data`, as an earlier forward pass may have saved a buffer for backward.
            tensor.data.copy_(part.view(tensor.shape))
