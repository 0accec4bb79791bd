"""One pass over a DataLoader, in this process or through workers.

Neither kind is a generator, so that a caller can catch the error of a bad sample and go on.
"""

import itertools
from collections.abc import Iterator, Sized
from typing import Any

from reftorch.utils.data.fetching import CPU, Fetcher, restoring_device
from reftorch.utils.data.messages import Kind, unpack
from reftorch.utils.data.pool import Pool, Worker


class LocalEpoch(Iterator[Any]):
    """Makes each batch when it is asked for."""

    def __init__(self, fetcher: Fetcher, keys: Iterator[Any], sampler: Sized) -> None:
        self._fetcher, self._keys, self._sampler = fetcher, keys, sampler
        fetcher.start_epoch()

    @restoring_device
    def __next__(self) -> Any:
        with CPU:
            return self._fetcher.fetch(next(self._keys))

    def __len__(self) -> int:
        return len(self._sampler)


class WorkerEpoch(Iterator[Any]):
    """Sends keys to the workers round-robin, and a new key for each batch that one returns.

    A worker answers in the order that it was asked, so taking turns keeps the sampler's order.
    Ctrl-C stops the workers, since it can come between a message and the note of it.
    """

    def __init__(
        self, pool: Pool, sampler: Sized, *, timeout: float, in_order: bool, is_persistent: bool
    ) -> None:
        self.pool = pool
        self._sampler = sampler
        self._timeout, self._in_order, self._is_persistent = timeout, in_order, is_persistent
        self._keys: Iterator[Any] = iter(())
        self._awaited: list[Worker] = []  # the worker of each outstanding key, the oldest first

    def start(self, keys: Iterator[Any], prefetch_factor: int) -> None:
        """Begin the epoch or, with persistent workers, another one."""
        try:
            while self._awaited:  # left over from an epoch that was broken off
                self._receive()
            self._keys = keys
            for worker in self.pool.workers:
                self.pool.send(worker, Kind.START_EPOCH)
            for worker in self.pool.workers * prefetch_factor:
                self._deal(worker)
        except KeyboardInterrupt:
            self.pool.stop()
            raise

    @restoring_device
    def __next__(self) -> Any:
        try:
            with CPU:
                return self._next_batch()
        except KeyboardInterrupt:
            self.pool.stop()
            raise

    def _next_batch(self) -> Any:
        while self._awaited:
            worker, kind, content = self._receive()
            if kind is Kind.END_OF_STREAM:
                continue
            self._deal(worker)
            if kind is Kind.BATCH:
                return content
            try:
                raise content
            finally:
                del content  # or the error's traceback keeps it, and so the workers, alive
        if not self._is_persistent:
            self.pool.stop()
        raise StopIteration

    def __len__(self) -> int:
        return len(self._sampler)

    def _deal(self, worker: Worker) -> None:
        for key in itertools.islice(self._keys, 1):
            self.pool.send(worker, Kind.KEY, key)
            self._awaited.append(worker)

    def _receive(self) -> tuple[Worker, Kind, Any]:
        senders = self._awaited[:1] if self._in_order else self._awaited
        worker, message = self.pool.receive(senders, self._timeout)
        self._awaited.remove(worker)
        return worker, *unpack(message)
