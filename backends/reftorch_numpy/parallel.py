"""Sharing work out between threads, or doing it all here where none can be started."""

import contextvars
import functools
import itertools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from reftorch.compute.threads import get_num_threads


class _Share:
    """A piece of work that is done once, by the first thread that gets to it."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work: Callable[[], None] | None = work
        self._working = threading.Lock()
        self.error: BaseException | None = None

    def finish(self) -> None:
        with self._working:
            work, self._work = self._work, None
            try:
                if work is not None:
                    work()
            except BaseException as error:  # for the caller, once no thread writes any more
                self.error = error


def in_parallel(work: Callable[[Sequence[Any]], None], items: Sequence[Any]) -> None:
    """Share `items` out between this thread and the pool's, which get its NumPy settings."""
    threads = min(get_num_threads(), len(items))
    if threads <= 1:
        work(items)
        return
    bounds = itertools.pairwise(len(items) * thread // threads for thread in range(threads + 1))
    shares = [_Share(functools.partial(work, items[start:stop])) for start, stop in bounds]
    pool = _pool(get_num_threads() - 1, os.getpid())
    try:
        for share in shares[1:]:
            pool.submit(contextvars.copy_context().run, share.finish)
    except RuntimeError:  # the system has no thread to give, or Python is shutting down
        _pool.cache_clear()
    for share in shares:
        share.finish()
    for share in shares:
        if share.error is not None:
            raise share.error


@functools.lru_cache(maxsize=1)
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """The pool is keyed by process, since threads don't survive a fork."""
    return ThreadPoolExecutor(count, thread_name_prefix="reftorch")
