"""Collectives for anything that can be pickled. Unpickling runs code, so ranks trust each other."""

import pickle
from functools import partial
from typing import Any

import numpy as np

from reftorch.base import errors
from reftorch.base.frames import entry_point
from reftorch.core.device import DeviceLike
from reftorch.distributed import buffers
from reftorch.distributed.agreement import collective, taking_part
from reftorch.distributed.groups import GroupLike, ProcessGroup, root_rank


def from_each(group: ProcessGroup, operator: str, value: Any, details: str = "") -> list[Any]:
    """Every rank's `value`, by group rank."""
    data, sizes = pickle.dumps(value), np.empty(group.size(), np.int64)
    size = np.array([len(data)], np.int64)
    collective(group, operator, details, partial(group.comm.Iallgather, size, sizes))
    buffers.check_count(operator, int(sizes.sum()), "bytes")
    joined = np.empty(sizes.sum(), np.uint8)
    transfer = partial(group.comm.Iallgatherv, data, [joined, sizes.tolist()])
    collective(group, operator, details, transfer)
    return [pickle.loads(part.data) for part in np.split(joined, np.cumsum(sizes[:-1]))]


@entry_point
def all_gather_object(object_list: list[Any], obj: Any, group: GroupLike = None) -> None:
    """Overwrite the entries of `object_list` with each rank's `obj`."""
    if not (group := taking_part("all_gather_object", group)):
        return
    if len(object_list) < group.size():
        problem = f"object_list has {len(object_list)} entries, for {group.size()} ranks"
        raise errors.index("all_gather_object", problem)
    object_list[: group.size()] = from_each(group, "all_gather_object", obj)


@entry_point
def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: GroupLike = None,
    device: DeviceLike | None = None,
    group_src: int | None = None,
) -> None:
    """Overwrite the entries of `object_list` with those of rank `src`, which is 0 by default.

    `device` is a hint for NCCL, and does nothing.
    """
    if not (group := taking_part("broadcast_object_list", group)):
        return
    src = root_rank("broadcast_object_list", group, "src", src, group_src)
    root, details = group.ranks.index(src), f"from rank {src}, a list of {len(object_list)}"
    offered = object_list if group.rank() == root else None
    lists = from_each(group, "broadcast_object_list", offered, details)
    if group.rank() != root:
        object_list[:] = lists[root]
