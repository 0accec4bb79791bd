"""The main process's side of the workers: starting them, hearing from them, and stopping them."""

import contextlib
import multiprocessing
import os
import signal
import sys
import time
import weakref
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
from typing import Any

from reftorch.base import errors
from reftorch.core.device import accelerator
from reftorch.utils.data import worker
from reftorch.utils.data.forking import HostCopies
from reftorch.utils.data.messages import STOP, Kind, pack

_SECONDS_TO_FINISH = 2.0  # for the batch in hand, before a worker that was told to stop is killed


@dataclass(eq=False)
class Worker:
    id: int
    process: BaseProcess
    connection: Connection


class Pool:
    """Worker processes, each with a pipe of its own. They stop when the pool is dropped."""

    def __init__(self, job: worker.Job, context: BaseContext | None) -> None:
        context = context or _default_context()
        if context.get_start_method() == "fork" and (backend := accelerator()):
            job = replace(job, host_copies=HostCopies(backend))
        self.workers: list[Worker] = []
        self.stop = weakref.finalize(self, _stop, self.workers, os.getpid())
        with self._stopping_on_failure():
            for id in range(job.num_workers):
                self.workers.append(_start(context, job, id))

    @property
    def is_running(self) -> bool:
        return self.stop.alive

    def send(self, to: Worker, kind: Kind, content: Any = None) -> None:
        message = pack(kind, content)
        # If the worker has died, `receive` will say so.
        with self._stopping_on_failure(), contextlib.suppress(ConnectionError):
            to.connection.send_bytes(message)

    def receive(self, senders: Collection[Worker], timeout: float) -> tuple[Worker, bytes]:
        """The first answer from any of `senders`. A `timeout` of 0 sets no limit."""
        if not self.is_running:
            problem = "the workers were stopped in the middle of this epoch; start a new one"
            raise errors.runtime("DataLoader", problem)
        with self._stopping_on_failure():
            sender = self._first_ready(senders, timeout)
            message = _read(sender) if sender else b""
        if sender is None:
            raise errors.runtime("DataLoader", f"timed out after {timeout} seconds")
        return sender, message

    def _first_ready(self, senders: Collection[Worker], timeout: float) -> Worker | None:
        by_pipe = {sender.connection: sender for sender in senders}
        by_exit = {each.process.sentinel: each for each in self.workers}
        ready = wait([*by_pipe, *by_exit], timeout or None)
        for sentinel, each in by_exit.items():
            if sentinel in ready:
                raise _death_of(each)
        return next((sender for pipe, sender in by_pipe.items() if pipe in ready), None)

    @contextlib.contextmanager
    def _stopping_on_failure(self) -> Iterator[None]:
        """Ctrl-C can cut a message in two, after which a pipe is of no more use."""
        try:
            yield
        except BaseException:
            self.stop()
            raise


def _default_context() -> BaseContext:
    """What the program chose. Otherwise fork where that is safe, since it needs no main guard."""
    method = multiprocessing.get_start_method(allow_none=True)
    return multiprocessing.get_context(method or ("fork" if sys.platform == "linux" else "spawn"))


def _start(context: Any, job: worker.Job, id: int) -> Worker:
    ours, theirs = context.Pipe()
    with theirs:  # once only the worker holds this end, its death ends any read from ours
        process = context.Process(target=worker.run, args=(job, id, theirs), daemon=True)
        process.start()
    return Worker(id, process, ours)


def _read(sender: Worker) -> bytes:
    try:
        return sender.connection.recv_bytes()
    except (EOFError, OSError):
        raise _death_of(sender) from None


def _death_of(dead: Worker) -> RuntimeError:
    dead.process.join(_SECONDS_TO_FINISH)
    code = dead.process.exitcode or 0
    cause = f"killed by signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"status {code}"
    problem = f"worker {dead.id} (pid {dead.process.pid}) exited unexpectedly: {cause}"
    return errors.runtime("DataLoader", problem, "to find the cause, run with num_workers=0")


def _stop(workers: list[Worker], owner: int) -> None:
    if os.getpid() != owner:  # a later fork has a copy of the pool, but the workers are not its
        return
    deadline = time.monotonic() + _SECONDS_TO_FINISH
    try:
        for each in workers:
            with contextlib.suppress(OSError):
                each.connection.send_bytes(STOP)
        for each in workers:
            each.process.join(max(deadline - time.monotonic(), 0))
    finally:
        for each in workers:
            each.process.kill()
            each.process.join()
            each.connection.close()
