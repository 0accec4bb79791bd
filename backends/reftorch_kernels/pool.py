"""A caching allocator. A new buffer costs page faults, and on WebGPU new bind groups too.

Of the idle buffers of one size, the oldest is lent first. The choice then depends on which are
idle, and not on the order of their return. So each step of a training loop gets the same buffers as
an earlier one, and can use the same bind groups.
"""

import collections
import functools
import itertools
import weakref
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

SMALLEST = 256  # bytes; binding an empty buffer would abort the process
SPARE = 64 * 2**20  # bytes that may lie unused in any case


class Block:
    """A buffer on loan. It goes back when the last array lets go of it."""

    __slots__ = ("__weakref__", "buffer")

    def __init__(self, buffer: Any) -> None:
        self.buffer = buffer


class Pool:
    """Not safe for threads by itself: the driver holds its lock around each call.

    In a pool that `settles`, a size with buffers of its own takes no larger one. That costs some
    memory, but otherwise sizes would go on taking each other's buffers for many steps.
    """

    def __init__(self, create: Callable[[int], Any], largest: int, settles: bool = False) -> None:
        self._create, self._largest, self._settles = create, largest, settles
        self._self_reliant: set[int] = set()  # capacities that take no larger buffer
        # Keeps every buffer alive, or the garbage collector could finalize one with its block.
        self._owned: dict[int, Any] = {}
        self._numbers = itertools.count()  # of buffers, in the order of their making
        self._free: dict[int, list[int]] = collections.defaultdict(list)  # a heap for each capacity
        self._loans: dict[weakref.ref[Block], tuple[int, int, int]] = {}  # number, size, capacity
        self._returned: collections.deque[weakref.ref[Block]] = collections.deque()
        self.lent = 0  # bytes, as the arrays asked for them, when blocks were last collected
        self.peak = self._earlier_peak = 0  # since and before `reset_peak`
        self.held = self.idle = 0  # the capacity of all the buffers, and of those not on loan

    def take(self, size: int) -> Block:
        block = self.reuse(size)
        if block is None:
            capacity, number = min(_rounded_up(size), self._largest), next(self._numbers)
            self._owned[number] = self._create(capacity)
            self.held += capacity
            if self._settles:
                self._self_reliant.add(capacity)
            block = self._lend(number, size, capacity)
        return block

    def reuse(self, size: int) -> Block | None:
        """The smallest idle buffer that fits and is not too large, if there is one."""
        if self._returned:
            self._collect()
        capacity = least = min(_rounded_up(size), self._largest)
        while not self._free[capacity]:
            if capacity >= min(2 * least, self._largest) or least in self._self_reliant:
                return None
            capacity = min(_rounded_up(capacity + 1), self._largest)
        self.idle -= capacity
        return self._lend(heappop(self._free[capacity]), size, capacity)

    def _lend(self, number: int, size: int, capacity: int) -> Block:
        self.lent += size
        if self.lent > self.peak:
            self.peak = self.lent
        block = Block(self._owned[number])
        # The callback can run at any moment and on any thread, so it takes no lock. It is C, since
        # Python would swallow a Ctrl-C that landed in a `__del__`.
        self._loans[weakref.ref(block, self._returned.append)] = number, size, capacity
        return block

    def in_use(self) -> int:
        self._collect()
        return self.lent

    def reset_peak(self) -> None:
        self.peak, self._earlier_peak = self.in_use(), max(self.peak, self._earlier_peak)

    def is_wasteful(self) -> bool:
        """Whether sizes that are no longer asked for have piled up."""
        return self.idle > SPARE and self.idle > 2 * max(self.peak, self._earlier_peak)

    def release_idle(self) -> None:
        self._collect()
        idle = set[int]().union(*self._free.values())
        self._free.clear()
        self._self_reliant.clear()
        self._owned = {n: buffer for n, buffer in self._owned.items() if n not in idle}
        self.held, self.idle = self.held - self.idle, 0

    def _collect(self) -> None:
        while self._returned:
            number, size, capacity = self._loans.pop(self._returned.popleft())
            heappush(self._free[capacity], number)
            self.lent -= size
            self.idle += capacity


@functools.lru_cache(maxsize=4096)
def _rounded_up(size: int) -> int:
    """Sizes are rounded up by at most a quarter, so that similar arrays share buffers."""
    step = max(SMALLEST, 1 << max(size.bit_length() - 3, 0))
    return max(1, -(-size // step)) * step
