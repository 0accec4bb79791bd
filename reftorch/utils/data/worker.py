"""The life of a worker process: it answers each key that it is sent with a batch."""

import contextlib
import gc
import multiprocessing
import os
import pickle
import random
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from queue import SimpleQueue
from typing import Any

import numpy as np

from reftorch.compute.threads import set_num_threads
from reftorch.core.generator import manual_seed
from reftorch.utils.data.fetching import CPU, Fetcher
from reftorch.utils.data.forking import HostCopies
from reftorch.utils.data.messages import STOP, Kind, pack, pack_error, unpack

_SECONDS_BETWEEN_CHECKS = 0.2


@dataclass(frozen=True)
class WorkerInfo:
    """Which worker this is. Its `dataset` is its own copy."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Which worker runs this code, or None in the main process."""
    return _info


@dataclass
class Job:
    """What all the workers of a loader are given."""

    fetcher: Fetcher
    num_workers: int
    base_seed: int
    worker_init_fn: Callable[[int], None] | None
    host_copies: HostCopies | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned worker gets its job as a pickle, whose tensors must not go to a device.
        return _job_on_cpu, (bytes(ForkingPickler.dumps(vars(self))),)


def _job_on_cpu(fields: bytes) -> Job:
    with CPU:
        return Job(**pickle.loads(fields))


def run(job: Job, id: int, connection: Connection) -> None:
    """The worker's main function."""
    gc.freeze()  # the garbage that came with a fork may belong to a device's driver
    # Ctrl-C reaches every process of a terminal. The main one deals with it, and stops us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _in_background(_exit_with_parent)
    line = _Channel(connection)
    if job.host_copies is not None:
        job.host_copies.take_over()
    with CPU:
        _serve(job, id, line)


def _serve(job: Job, id: int, line: "_Channel") -> None:
    """If preparing fails, that error is the answer to every key of the epoch."""
    setup_error = epoch_error = _error_of(lambda: _set_up(job, id), id)
    while (message := line.receive()) != STOP:
        kind, key = unpack(message)
        if kind is Kind.START_EPOCH:
            epoch_error = setup_error or _error_of(job.fetcher.start_epoch, id)
        else:
            line.send(epoch_error or _answer(job.fetcher, key, id))


def _set_up(job: Job, id: int) -> None:
    global _info
    seed = job.base_seed + id
    _info = WorkerInfo(id, job.num_workers, seed, job.fetcher.dataset)
    set_num_threads(1)
    manual_seed(seed)
    random.seed(seed)
    # NumPy takes only 32 bits at a time, so it gets a hash of the whole seed.
    high, low = divmod(job.base_seed, 2**32)
    np.random.seed(np.random.SeedSequence([id, low, high]).generate_state(4))
    if job.worker_init_fn is not None:
        job.worker_init_fn(id)


def _error_of(step: Callable[[], None], id: int) -> bytes | None:
    try:
        step()
    except Exception as error:
        return pack_error(error, id)
    return None


def _answer(fetcher: Fetcher, key: Any, id: int) -> bytes:
    try:
        return pack(Kind.BATCH, fetcher.fetch(key))
    except Exception as error:
        if isinstance(error, StopIteration) and fetcher.is_stream:
            return pack(Kind.END_OF_STREAM)
        return pack_error(error, id)


class _Channel:
    """The worker's end of its pipe, with a thread for each direction.

    A pipe holds little. Without the threads the worker could not work ahead, and the two
    processes could each wait for the other to read.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._inbox: SimpleQueue[bytes] = SimpleQueue()
        self._outbox: SimpleQueue[bytes] = SimpleQueue()
        self._is_open = True
        _in_background(self._read)
        _in_background(self._write)

    def receive(self) -> bytes:
        """The next message. STOP overtakes the keys that are still waiting."""
        message = self._inbox.get()
        return message if self._is_open else STOP

    def send(self, message: bytes) -> None:
        self._outbox.put(message)

    def _read(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while (message := self._connection.recv_bytes()) != STOP:
                self._inbox.put(message)
        self._is_open = False
        self._inbox.put(STOP)

    def _write(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._connection.send_bytes(self._outbox.get())


def _exit_with_parent() -> None:
    """A main process that is killed can't say so, and the dataset may be stuck meanwhile."""
    parent, parent_id = multiprocessing.parent_process(), os.getppid()
    # `is_alive` can be fooled by the parent's later forks, and the id by a fork server.
    while parent is not None and parent.is_alive() and os.getppid() == parent_id:
        time.sleep(_SECONDS_BETWEEN_CHECKS)
    os._exit(1)


def _in_background(task: Callable[[], None]) -> None:
    threading.Thread(target=task, daemon=True).start()
