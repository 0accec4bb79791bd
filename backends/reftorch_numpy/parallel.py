"""Sharing work out between threads, or doing it all here where none can be started."""

import contextvars
import functools
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any

from reftorch.compute.threads import get_num_threads

_is_shared_out = contextvars.ContextVar("is_shared_out", default=False)


class _Job:
    """Items that any thread may take, so that a slow or late thread holds nobody up."""

    def __init__(self, work: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self.work: Callable[[Any], Any] | None = work
        # Nothing is made for an item before its turn: the first of billions may run out of memory.
        self.waiting, self.taking = enumerate(items), threading.Lock()
        self.results: dict[int, Any] = {}
        self.errors: list[BaseException] = []

    def take_part(self, busy: threading.Lock) -> None:
        _is_shared_out.set(True)
        with busy:
            while entry := self._next():
                try:
                    self.results[entry[0]] = self.work(entry[1])  # type: ignore[misc]
                except BaseException as error:  # for the caller, once no thread writes any more
                    self.errors.append(error)

    def _next(self) -> tuple[int, Any] | None:
        with self.taking:
            return None if self.errors else next(self.waiting, None)

    def finish(self) -> list[Any]:
        """Hand over the results. An idle thread may still hold the job, so it keeps no arrays."""
        with self.taking:
            results, failures = self.results, self.errors
            self.waiting, self.results, self.errors, self.work = enumerate(()), {}, [], None
        if failures:
            raise failures.pop(0)
        return [results[number] for number in range(len(results))]


def available_threads() -> int:
    """Work that is already one thread's share is not shared out again."""
    return 1 if _is_shared_out.get() else get_num_threads()


def in_parallel(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`work` of each item, by this thread and the helpers, which get its NumPy settings."""
    threads = min(available_threads(), len(items))
    if threads <= 1:
        return [work(item) for item in items]
    job, locks = _Job(work, items), [threading.Lock() for _ in range(threads)]
    helpers = _helpers(os.getpid())
    for lock in locks[1 : 1 + helpers.hire(threads - 1)]:
        helpers.tasks.put((contextvars.copy_context(), job, lock))
    contextvars.copy_context().run(job.take_part, locks[0])
    for lock in locks:
        with lock:  # which a helper holds until its last item is done
            pass
    return job.finish()


class _Helpers:
    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._count = 0

    def hire(self, wanted: int) -> int:
        """Start threads until there are enough. Returns how many of those wanted there are."""
        try:
            while self._count < wanted:
                threading.Thread(target=self._serve, name="reftorch", daemon=True).start()
                self._count += 1
        except RuntimeError:  # the system has no thread to give, or Python is shutting down
            pass
        return min(wanted, self._count)

    def _serve(self) -> None:
        while True:
            context, job, lock = self.tasks.get()
            context.run(job.take_part, lock)


@functools.lru_cache(maxsize=1)
def _helpers(process: int) -> _Helpers:
    """They are keyed by process, since threads don't survive a fork."""
    return _Helpers()
