"""Watching a whole program."""

import contextlib
import os
from collections.abc import Iterator

from reftorch.core.modes import Observer, interception, observing


@contextlib.contextmanager
def watched_by(observer: Observer) -> Iterator[None]:
    """`observing`, but not in forked children, which would repeat what the parent says."""

    def leave() -> None:
        interception.set_observers(tuple(o for o in interception.observers if o is not observer))

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=leave)
    with observing(observer):
        yield
