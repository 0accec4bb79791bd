"""Watching a whole program."""

import contextlib
import os
from collections.abc import Iterator

from reftorch.diagnostics.observer import Observer


@contextlib.contextmanager
def watched_by(observer: Observer) -> Iterator[None]:
    """Not in forked children, which would repeat what the parent says."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=observer.__exit__)
    with observer:
        yield
