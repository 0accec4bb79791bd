"""The collectives that move values without combining them."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from reftorch.base import errors
from reftorch.base.frames import entry_point
from reftorch.core.tensor import Tensor
from reftorch.distributed import buffers
from reftorch.distributed.agreement import collective, taking_part
from reftorch.distributed.groups import GroupLike, ProcessGroup, named_rank, root_rank
from reftorch.distributed.work import Work


@entry_point
def barrier(
    group: GroupLike = None,
    async_op: bool = False,
    device_ids: list[int] | None = None,
    timeout: timedelta | None = None,
) -> Work | None:
    """Wait until every rank has come here. `device_ids` is a hint for NCCL, and does nothing."""
    if not (group := taking_part("barrier", group)):
        return None
    return collective(group, "barrier", async_op=async_op, timeout=timeout)


@entry_point
def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: GroupLike = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Overwrite `tensor` with that of rank `src`."""
    if not (group := taking_part("broadcast", group)):
        return None
    src = named_rank("broadcast", group, "src", src, group_src)
    details = f"from rank {src}, {buffers.described('broadcast', tensor)}"
    root = group.ranks.index(src)
    if group.rank() == root:
        values, finish = buffers.outgoing(tensor), None
    else:
        values = buffers.incoming("broadcast", tensor)
        finish = partial(buffers.deliver, values, tensor)
    transfer = partial(group.comm.Ibcast, values, root)
    return collective(group, "broadcast", details, transfer, finish, async_op)


@entry_point
def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: GroupLike = None, async_op: bool = False
) -> Work | None:
    """Overwrite the tensors of `tensor_list` with each rank's `tensor`."""
    if not (group := taking_part("all_gather", group)):
        return None
    buffers.check_one_for_each("all_gather", "tensor_list", tensor_list, tensor, group.size())
    return _all_gather(tensor_list, tensor, group, async_op)


@entry_point
def all_gather_single(
    output_tensor: Tensor, input_tensor: Tensor, group: GroupLike = None, async_op: bool = False
) -> Work | None:
    """`all_gather`, with the results joined or stacked along the first dimension."""
    if not (group := taking_part("all_gather", group)):
        return None
    buffers.check_joined("all_gather", output_tensor, input_tensor, group.size())
    return _all_gather([output_tensor], input_tensor, group, async_op)


def _all_gather(
    outputs: Sequence[Tensor], tensor: Tensor, group: ProcessGroup, async_op: bool
) -> Work | None:
    details = buffers.described("all_gather", tensor)
    values = buffers.incoming("all_gather", *outputs)
    transfer = partial(group.comm.Iallgather, buffers.outgoing(tensor), values)
    finish = partial(buffers.deliver, values, *outputs)
    return collective(group, "all_gather", details, transfer, finish, async_op)


@entry_point
def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: GroupLike = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """`all_gather` for rank `dst` alone, which is 0 by default."""
    if not (group := taking_part("gather", group)):
        return None
    dst = root_rank("gather", group, "dst", dst, group_dst)
    details = f"to rank {dst}, {buffers.described('gather', tensor)}"
    values, finish = None, None
    if outputs := _list_of_root("gather", group, dst, gather_list, tensor):
        values = buffers.incoming("gather", *outputs)
        finish = partial(buffers.deliver, values, *outputs)
    transfer = partial(group.comm.Igather, buffers.outgoing(tensor), values, group.ranks.index(dst))
    return collective(group, "gather", details, transfer, finish, async_op)


@entry_point
def scatter(
    tensor: Tensor,
    scatter_list: list[Tensor] | None = None,
    src: int | None = None,
    group: GroupLike = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Overwrite each rank's `tensor` with its entry in the list of `src`, which is 0 by default."""
    if not (group := taking_part("scatter", group)):
        return None
    src = root_rank("scatter", group, "src", src, group_src)
    details = f"from rank {src}, {buffers.described('scatter', tensor)}"
    inputs = _list_of_root("scatter", group, src, scatter_list, tensor)
    rows = buffers.outgoing_rows(inputs) if inputs else None
    values = buffers.incoming("scatter", tensor)
    transfer = partial(group.comm.Iscatter, rows, values, group.ranks.index(src))
    finish = partial(buffers.deliver, values, tensor)
    return collective(group, "scatter", details, transfer, finish, async_op)


def _list_of_root(
    operator: str, group: ProcessGroup, root: int, tensors: list[Tensor] | None, like: Tensor
) -> Sequence[Tensor]:
    """The list that only the root passes. It is empty for the others."""
    name = f"{operator}_list"
    if group.ranks[group.rank()] == root:
        return buffers.check_one_for_each(operator, name, tensors or [], like, group.size())
    if tensors:
        raise errors.value(operator, f"only rank {root} may pass a {name}")
    return []
