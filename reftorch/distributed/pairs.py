"""Point-to-point communication: `send` and `recv`.

The sender offers its tensor, and the receiver answers with what it expects. Both then know whether
the two agree, and only then do the values travel.
"""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from reftorch.base import errors
from reftorch.base.frames import entry_point
from reftorch.core.tensor import Tensor
from reftorch.distributed import buffers, job
from reftorch.distributed.agreement import (
    broken_if_interrupted,
    check_present,
    check_same,
    listed,
    taking_part,
)
from reftorch.distributed.groups import GroupLike, ProcessGroup, named_rank
from reftorch.distributed.work import Steps, Waiting, Work, completion, result_of

_TAGS = 32768  # the number of tags that the MPI standard guarantees
_numbers = itertools.count()


@entry_point
def isend(
    tensor: Tensor,
    dst: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Work | None:
    """Start a `send`."""
    if not (group := taking_part("send", group)):
        return None
    dst = _other_rank("send", group, "dst", dst, group_dst)
    description = buffers.described("send", tensor)
    return Work("send", _sending(tensor, description, dst, group, tag), group.timeout)


@entry_point
def irecv(
    tensor: Tensor,
    src: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_src: int | None = None,
) -> Work | None:
    """Start a `recv`."""
    if not (group := taking_part("recv", group)):
        return None
    if src is None and group_src is None:
        sources = [rank for rank in group.ranks if rank != job.current().rank]
    else:
        sources = [_other_rank("recv", group, "src", src, group_src)]
    if not sources:
        raise errors.value("recv", "the group has no other rank")
    description = buffers.described("recv", tensor)
    return Work("recv", _receiving(tensor, description, sources, group, tag), group.timeout)


@entry_point
def send(
    tensor: Tensor,
    dst: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> None:
    """Pass `tensor` to rank `dst`, and wait until that calls `recv` with the same `tag`."""
    if work := isend(tensor, dst, group, tag, group_dst):
        work.wait()


@entry_point
def recv(
    tensor: Tensor,
    src: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int:
    """Overwrite `tensor` with one from rank `src`, or else from any. Returns the sender's rank."""
    work = irecv(tensor, src, group, tag, group_src)
    return -1 if work is None else int(result_of(work))


def _other_rank(
    operator: str, group: ProcessGroup, name: str, rank: int | None, group_rank: int | None
) -> int:
    rank = named_rank(operator, group, name, rank, group_rank)
    if rank == job.current().rank:
        raise errors.value(operator, f"{name} is {rank}, which is this rank itself")
    return rank


def _sending(
    tensor: Tensor, description: str, dst: int, group: ProcessGroup, tag: int
) -> Steps[None]:
    here, values = job.current(), buffers.outgoing(tensor)
    # The number pairs this offer with its answer and its values, however many are under way.
    number = next(_numbers) % _TAGS
    here.send(dst, ("offer", group.number, tag), (number, description))
    with broken_if_interrupted(group, "send"):  # an offer can't be taken back
        _, expected = yield from _next_message("send", [dst], ("answer", number))
    check_same("send", {here.rank: description, dst: expected})
    yield from completion(group.comm.Isend(values, group.ranks.index(dst), number))


def _receiving(
    tensor: Tensor, description: str, sources: Sequence[int], group: ProcessGroup, tag: int
) -> Steps[int]:
    here, values = job.current(), buffers.incoming("recv", tensor)
    src, (number, offered) = yield from _next_message("recv", sources, ("offer", group.number, tag))
    here.send(src, ("answer", number), description)
    while not here.has_sent_all():
        yield Waiting(listed([src]))
    check_same("recv", {here.rank: description, src: offered})
    yield from completion(group.comm.Irecv(values, group.ranks.index(src), number))
    buffers.deliver(values, tensor)
    return src


def _next_message(operator: str, sources: Sequence[int], topic: Hashable) -> Steps[tuple[int, Any]]:
    """The first message on `topic` from one of `sources`, with its sender."""
    here = job.current()
    while True:
        if here.is_leaving and operator == "recv":  # no sender counts on an answer after a goodbye
            raise errors.distributed(operator, "the program ended without waiting for it")
        for rank in sources:
            if (message := here.take(rank, topic)) is not None:
                return rank, message
        if here.gone.issuperset(sources):
            check_present(operator, sources)
        yield Waiting(listed(sources) if len(sources) == 1 else f"one of {listed(sources)}")
