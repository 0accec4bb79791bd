"""Asynchronous operations, and waiting for them.

An operation is a generator, which yields whenever it has to wait. No call to MPI blocks, so
Ctrl-C and timeouts work. There is no thread either: operations move on while the program waits
for any one of them, or asks about it.
"""

import os
import threading
import time
from collections.abc import Callable, Generator
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

from reftorch.base import errors
from reftorch.base.frames import entry_point

T = TypeVar("T")

_LONGEST_SLEEP = 0.01
_SPIN_SECONDS = 0.0005  # poll without sleeping for this long: most waits are shorter
_TRANSFER_SPIN_SECONDS = 1.0  # the same for a transfer, which sleeping would slow down


class Waiting(NamedTuple):
    what: str
    is_transfer: bool = False  # values move only while both ends call MPI, so don't sleep


Steps = Generator[Waiting, None, T]

pending: list["Work"] = []
abandoned: list[Any] = []  # MPI may yet write to these requests' buffers, so they must live on
before_each_round: list[Callable[[], None]] = []
_lock = threading.RLock()


class Work:
    """What `async_op=True`, `isend` and `irecv` return."""

    def __init__(self, name: str, steps: Steps[Any], timeout: timedelta) -> None:
        self._name, self._steps, self._timeout = name, steps, timeout
        self._waiting = Waiting("its start")
        self._since = time.monotonic()  # when it began to wait for that
        self._result: Any = None
        self._error: BaseException | None = None
        with _lock:
            pending.append(self)
            _advance_all()

    def is_completed(self) -> bool:
        """Whether the operation has ended. If it has failed, `wait` raises the error."""
        _advance_all()
        return self not in pending

    @entry_point
    def wait(self, timeout: timedelta | None = None) -> bool:
        """Wait for the end, or give up after `timeout`, which is the group's by default."""
        timeout = timeout or self._timeout
        if not poll(lambda: self not in pending, timeout.total_seconds()):
            self._give_up(timeout)
        if self._error is not None:
            raise self._error
        return True

    def _give_up(self, timeout: timedelta) -> None:
        problem = f"timed out after {timeout.total_seconds():g} s, waiting for {self._waiting.what}"
        hint = "if a rank is only slow, pass a longer timeout to init_process_group"
        with _lock:
            if self in pending:
                self._steps.close()
                self._error = errors.distributed(self._name, problem, hint)
                pending.remove(self)

    def _advance(self) -> None:
        try:
            waiting = next(self._steps)
        except StopIteration as end:
            self._result = end.value
            pending.remove(self)
        except BaseException as error:
            self._error = error
            pending.remove(self)
            if not isinstance(error, Exception):  # Ctrl-C can't wait until someone asks
                raise
        else:
            if waiting != self._waiting:
                self._waiting, self._since = waiting, time.monotonic()

    def _should_spin(self) -> bool:
        patience = _TRANSFER_SPIN_SECONDS if self._waiting.is_transfer else _SPIN_SECONDS
        return time.monotonic() - self._since < patience


def _advance_all() -> None:
    with _lock:
        for prepare in before_each_round:
            prepare()
        for work in list(pending):
            work._advance()


def poll(is_done: Callable[[], bool], seconds: float = float("inf")) -> bool:
    """Move all operations on until `is_done`. False if the time runs out first."""
    start = time.monotonic()
    while True:
        waited = time.monotonic() - start
        _advance_all()
        if is_done():
            return True
        if waited > seconds:
            return False
        # Sleeping for a twentieth of the time so far makes a wait at most that much longer.
        if any(work._should_spin() for work in pending):
            _yield_core()
        else:
            time.sleep(min(waited / 20, _LONGEST_SLEEP))


def _yield_core() -> None:
    """Let another process have the core, if one wants it. Even `sleep(0)` can take 0.1 ms."""
    if hasattr(os, "sched_yield"):
        os.sched_yield()
    else:
        time.sleep(0)


def result_of(work: Work) -> Any:
    work.wait()
    return work._result


def completion(request: Any) -> Steps[None]:
    """Wait for one of MPI's requests."""
    try:
        while not request.Test():
            yield Waiting("the transfer to end", is_transfer=True)
    except BaseException:
        abandoned.append(request)
        raise
