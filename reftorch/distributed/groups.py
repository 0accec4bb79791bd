"""Process groups. A rank is a global rank, unless it is called a group rank."""

from collections import deque
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from reftorch.base import errors


class ProcessGroup:
    """Ranks that take part in collectives together, each calling them in the same order."""

    def __init__(
        self, number: int, ranks: Sequence[int], own: int, backend: str, timeout: timedelta
    ) -> None:
        self.number = number  # the same in all its ranks
        self.ranks = list(ranks)
        self.backend = backend
        self.timeout = timeout
        self.comm: Any = None
        self.queue: deque[object] = deque()  # the collectives that MPI has yet to be given
        self.defect = ""  # why it can no longer be used
        self.is_destroyed = False
        self._rank = self.ranks.index(own)

    def rank(self) -> int:
        return self._rank

    def size(self) -> int:
        return len(self.ranks)


class GroupMember:
    WORLD: ProcessGroup | None = None  # the default group
    NON_GROUP_MEMBER = -100  # what `new_group` gives to the ranks that are left out


group = GroupMember
GroupLike = ProcessGroup | int | None


def is_initialized() -> bool:
    """Whether `init_process_group` has been called, and the group not yet destroyed."""
    return GroupMember.WORLD is not None


def is_outside(group: GroupLike) -> bool:
    return group == GroupMember.NON_GROUP_MEMBER


def resolve(operator: str, group: GroupLike) -> ProcessGroup:
    """The group that a `group=` argument means."""
    if GroupMember.WORLD is None:
        problem = "the default process group has not been initialized"
        raise errors.value(operator, problem, "call torch.distributed.init_process_group first")
    if is_outside(group):
        raise errors.value(operator, "this rank is not in the group")
    if group is not None and not isinstance(group, ProcessGroup):
        raise errors.wrong_type(operator, "group", "a ProcessGroup or None", group)
    return group or GroupMember.WORLD


def get_rank(group: GroupLike = None) -> int:
    """This process's rank in the group, or -1 if it is not in it."""
    return -1 if is_outside(group) else resolve("get_rank", group).rank()


def get_world_size(group: GroupLike = None) -> int:
    """The number of ranks in the group, or -1 if this one is not in it."""
    return -1 if is_outside(group) else resolve("get_world_size", group).size()


def get_backend(group: GroupLike = None) -> str:
    """The name by which the program asked for MPI."""
    return resolve("get_backend", group).backend


def get_process_group_ranks(group: GroupLike) -> list[int]:
    """The group's ranks, in the order of their group ranks."""
    return list(resolve("get_process_group_ranks", group).ranks)


def get_global_rank(group: GroupLike, group_rank: int) -> int:
    """The rank that has `group_rank` in the group."""
    found = resolve("get_global_rank", group)
    return named_rank("get_global_rank", found, "rank", None, group_rank)


def get_group_rank(group: GroupLike, global_rank: int) -> int:
    """The place of `global_rank` in the group."""
    found = resolve("get_group_rank", group)
    return found.ranks.index(named_rank("get_group_rank", found, "rank", global_rank, None))


def root_rank(
    operator: str, group: ProcessGroup, name: str, rank: int | None, group_rank: int | None
) -> int:
    """`named_rank`, where the default is rank 0."""
    if rank is None and group_rank is None:
        rank = 0
    return named_rank(operator, group, name, rank, group_rank)


def named_rank(
    operator: str, group: ProcessGroup, name: str, rank: int | None, group_rank: int | None
) -> int:
    """The rank that a pair of arguments such as `src` and `group_src` means."""
    if rank is not None and group_rank is None:
        if rank not in group.ranks:
            raise errors.value(operator, f"{name} is {rank!r}, but the group has {group.ranks}")
        return int(rank)
    if group_rank is not None and rank is None:
        if group_rank not in range(group.size()):
            problem = f"group_{name} is {group_rank!r}, but the group's size is {group.size()}"
            raise errors.value(operator, problem)
        return group.ranks[group_rank]
    raise errors.value(operator, f"expected either {name} or group_{name}")
