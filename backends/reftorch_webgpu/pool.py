"""Device memory, kept for reuse. That saves making buffers, and above all bind groups for them."""

import collections
from collections.abc import Callable
from typing import Any

SMALLEST = 256  # bytes; binding an empty buffer would abort the process
SPARE = 256 * 2**20  # bytes that may lie unused in any case


class Block:
    """A buffer on loan. It goes back when the last array lets go of it."""

    __slots__ = ("_returned", "buffer", "size")

    def __init__(self, buffer: Any, size: int, returned: "Returned") -> None:
        self.buffer, self.size, self._returned = buffer, size, returned

    def __del__(self) -> None:
        # This can run at any moment and on any thread, so it takes no lock and calls no driver.
        self._returned.append((self.buffer, self.size))


Returned = collections.deque[tuple[Any, int]]


class Pool:
    """Not safe for threads by itself: the driver holds its lock around each call."""

    def __init__(self, create: Callable[[int], Any], largest: int) -> None:
        self._create, self._largest = create, largest
        # A buffer that only its block held would be closed with it, if that is part of a cycle.
        self._owned: set[Any] = set()
        self._free: dict[int, list[Any]] = collections.defaultdict(list)
        self._returned: Returned = collections.deque()
        self._in_use = 0  # bytes, as the arrays asked for them
        self.peak = 0
        self.idle = 0

    def take(self, size: int) -> Block:
        self._collect()
        capacity = self._capacity(size)
        if self._free[capacity]:
            buffer = self._free[capacity].pop()
            self.idle -= capacity
        else:
            buffer = self._create(capacity)
            self._owned.add(buffer)
        self._in_use += size
        self.peak = max(self.peak, self._in_use)
        return Block(buffer, size, self._returned)

    def in_use(self) -> int:
        self._collect()
        return self._in_use

    def is_wasteful(self) -> bool:
        return self.idle > max(SPARE, 2 * self.peak)

    def release_idle(self) -> None:
        self._collect()
        self._owned.difference_update(*self._free.values())
        self._free.clear()
        self.idle = 0

    def _collect(self) -> None:
        while self._returned:
            buffer, size = self._returned.popleft()
            self._free[buffer.size].append(buffer)
            self._in_use -= size
            self.idle += buffer.size

    def _capacity(self, size: int) -> int:
        """Sizes are rounded up by at most a quarter, so that similar arrays share buffers."""
        step = max(SMALLEST, 1 << max(size.bit_length() - 3, 0))
        return min(max(1, -(-size // step)) * step, self._largest)
