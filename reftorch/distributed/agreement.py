"""Before a collective runs, its ranks check that they all made the same call."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from typing import Any

from reftorch.base import errors, frames
from reftorch.distributed import job
from reftorch.distributed.groups import GroupLike, ProcessGroup, is_outside, resolve
from reftorch.distributed.work import Steps, Waiting, Work, completion


def taking_part(operator: str, group: GroupLike) -> ProcessGroup | None:
    """The group in which to communicate, or None if this rank is not in it."""
    if is_outside(group):
        problem = f"{operator}: this rank is not in the group, so the call does nothing"
        warnings.warn(problem, stacklevel=frames.depth_of_user())
        return None
    return usable(operator, group)


def usable(operator: str, group: GroupLike) -> ProcessGroup:
    found = resolve(operator, group)
    if found.is_destroyed:
        raise errors.value(operator, "the group has been destroyed")
    if found.defect:
        raise errors.distributed(operator, f"the group can't be used, as {found.defect}")
    return found


def collective(
    group: ProcessGroup,
    operator: str,
    details: str = "",
    transfer: Callable[[], Any] | None = None,
    finish: Callable[[], object] | None = None,
    async_op: bool = False,
    timeout: timedelta | None = None,
) -> Work | None:
    """Run a collective: compare the ranks' calls, then `transfer`, then `finish`.

    `transfer` starts a non-blocking MPI operation, and returns its request.
    """

    def steps() -> Steps[None]:
        call = f"{operator} {details}".strip()
        with broken_if_interrupted(group, operator):
            calls = yield from _exchange(group, operator, call)
            if transfer is not None and set(calls.values()) == {call}:
                yield from completion(transfer())
        check_same(operator, calls)
        if finish is not None:
            finish()

    work = Work(operator, steps(), timeout or group.timeout)
    if async_op:
        return work
    work.wait()
    return None


@contextlib.contextmanager
def broken_if_interrupted(group: ProcessGroup, operator: str) -> Iterator[None]:
    """Mark the group as unusable if the block doesn't finish.

    The ranks would be out of step afterwards, and pair up calls that don't belong together.
    """
    try:
        yield
    except BaseException:
        group.defect = group.defect or f"an earlier {operator} did not finish"
        raise


def _exchange(group: ProcessGroup, operator: str, call: str) -> Steps[dict[int, str]]:
    """Gather each rank's call. Collectives pass here in the order of issue, as MPI requires."""
    here, ticket, topic = job.current(), object(), ("collective", group.number)
    calls, missing = {here.rank: call}, [rank for rank in group.ranks if rank != here.rank]
    for rank in missing:
        here.send(rank, topic, call)
    group.queue.append(ticket)
    try:
        while True:
            if group.queue[0] is ticket:
                if group.defect:
                    raise errors.distributed(operator, f"it was given up, as {group.defect}")
                calls |= {rank: message for rank in missing if (message := here.take(rank, topic))}
                missing = [rank for rank in missing if rank not in calls]
                check_present(operator, missing)
                if not missing and here.has_sent_all():
                    return calls
            yield Waiting(listed(missing or group.ranks))
    finally:
        group.queue.remove(ticket)


def check_present(operator: str, awaited: Iterable[int]) -> None:
    if gone := job.current().gone.intersection(awaited):
        hint = "look for a return or an exit that only some ranks reach, or for unequal data"
        raise errors.distributed(operator, f"{listed(gone)} exited without taking part", hint)


def check_same(operator: str, descriptions: Mapping[int, str]) -> None:
    """Refuse unless all the ranks say the same, and show who says what."""
    sides: dict[str, list[int]] = {}
    for rank, description in sorted(descriptions.items()):
        sides.setdefault(description, []).append(rank)
    if len(sides) > 1:
        facts = [f"{listed(ranks)}: {description}" for description, ranks in sides.items()]
        raise errors.distributed(operator, "the ranks disagree", facts=facts)


def listed(ranks: Iterable[int]) -> str:
    *others, last = sorted(ranks)
    return f"ranks {', '.join(map(str, others))} and {last}" if others else f"rank {last}"
