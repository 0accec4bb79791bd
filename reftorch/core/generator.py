"""The random stream, which is PyTorch's own for the CPU.

A Mersenne Twister gives 32-bit words, and each distribution turns words into numbers just as
PyTorch does. All of it happens on the host, so a seed means the same on every backend.

Under `REFTORCH_RNG=device` the commonest draws take only a key from this stream, and a kernel
makes the numbers (`compute/threefry.py`). So the stream's state is still all that there is to save.
"""

import math
import os
import struct
from typing import Any

import numpy as np

from reftorch.base import dtypes, errors, shapes
from reftorch.base.dtypes import DType
from reftorch.compute import selection
from reftorch.compute.backend import HostArray
from reftorch.core.creation import from_host
from reftorch.core.device import Device, DeviceLike
from reftorch.core.tensor import Tensor

_TWISTER_SIZE = 624
# PyTorch's layout, so that a state saved by either library serves the other: the seed, the words
# left plus one, a "seeded" flag, the position, the twister's words, the spare normal and its flag.
_STATE = struct.Struct(f"<QiiQ{_TWISTER_SIZE}Q8xd8xi12x")


class Generator:
    """A random stream of its own. Whatever its `device`, it serves tensors on any."""

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = Device(device)
        self.manual_seed(67280421310721)  # PyTorch's

    def manual_seed(self, seed: int) -> "Generator":
        """Start the stream again from `seed`."""
        seed = shapes.integer("manual_seed", "seed", seed)
        if not -(2**63) <= seed < 2**64:
            raise errors.value("manual_seed", f"{seed} does not fit into 64 bits")
        self._seed = seed % 2**64
        self._started: Any = None
        self._spare_normal: float | None = None
        return self

    def seed(self) -> int:
        """Start again from an unpredictable seed, and return it."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed

    def get_state(self) -> Tensor:
        """The place in the stream, as a cpu tensor of bytes."""
        _, words, position, *_ = self._twister.get_state()
        spare = (0.0, False) if self._spare_normal is None else (self._spare_normal, True)
        left = _TWISTER_SIZE - position
        packed = _STATE.pack(self._seed, left + 1, True, position if left else 0, *words, *spare)
        return _as_tensor(packed)

    def set_state(self, new_state: Tensor) -> "Generator":
        """Go back to a place that `get_state` returned."""
        if not isinstance(new_state, Tensor) or new_state.dtype is not dtypes.uint8:
            raise errors.argument("set_state", "a random state is a tensor of dtype uint8")
        packed = new_state.cpu().numpy().tobytes()
        if len(packed) != _STATE.size:
            problem = f"a random state has {_STATE.size} bytes, not {len(packed)}"
            raise errors.runtime("set_state", problem)
        seed, countdown, seeded, _, *words, spare, has_spare = _STATE.unpack(packed)
        if not seeded or not 1 <= countdown <= _TWISTER_SIZE or max(words) >= 2**32:
            raise errors.runtime("set_state", "these bytes are not a random state")
        self._twister.set_state(("MT19937", words, _TWISTER_SIZE + 1 - countdown))
        self._seed, self._spare_normal = seed, spare if has_spare else None
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self.device),), self.get_state().numpy().tobytes()

    def __setstate__(self, state: bytes | tuple[int, None, Tensor]) -> None:
        """A checkpoint has PyTorch's form: the seed, an offset that only GPUs use, the state."""
        self.set_state(_as_tensor(state) if isinstance(state, bytes) else state[2])

    @property
    def _twister(self) -> Any:
        # NumPy imports its random module when it is first named, and that takes a while.
        if self._started is None:
            self._started = np.random.RandomState(self._seed % 2**32)
        return self._started


def _as_tensor(packed: bytes) -> Tensor:
    return from_host(np.frombuffer(packed, np.uint8), dtypes.uint8, selection.host())


default_generator = Generator()
default_generator.seed()


def manual_seed(seed: int) -> Generator:
    """Seed the stream that is used wherever no `generator` is given."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Seed the default stream unpredictably, and return the seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed that the default stream started from."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The place in the default stream, as a cpu tensor of bytes."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Take the default stream back to a place that `get_rng_state` returned."""
    default_generator.set_state(new_state)


def stream(operator: str, generator: Generator | None) -> Generator:
    """The generator that a `generator=` argument means."""
    if generator is not None and not isinstance(generator, Generator):
        raise errors.wrong_type(operator, "generator", "a torch.Generator", generator)
    return generator or default_generator


def draws_on_device() -> bool:
    """What REFTORCH_RNG says."""
    setting = os.environ.get("REFTORCH_RNG", "").strip().lower()
    if setting not in ("", "host", "device"):
        problem = f"REFTORCH_RNG is {setting!r}; set it to host or device, or leave it unset"
        raise errors.value("random", problem)
    return setting == "device"


def key(generator: Generator) -> list[int]:
    """Two signed words, from which a device makes one tensor's worth of numbers."""
    drawn: list[int] = words(generator, 2).view(np.int32).tolist()
    return drawn


# Draws. Each returns a flat array of `count` numbers.


def words(generator: Generator, count: int) -> HostArray:
    drawn: HostArray = generator._twister.randint(0, 2**32, count, np.uint32)
    return drawn


def long_words(generator: Generator, count: int) -> HostArray:
    """64 bits each: two words, the high one first."""
    drawn: HostArray = generator._twister.randint(0, 2**64, count, np.uint64)
    return drawn


def integers(generator: Generator, count: int, low: int, span: int, long: bool) -> HostArray:
    """From `low` up to but excluding `low + span`."""
    bits = long_words(generator, count) if long else words(generator, count).astype(np.uint64)
    if span < 2**64:
        bits = bits % np.uint64(span) + np.uint64(low % 2**64)
    return bits.view(np.int64)


def uniforms(generator: Generator, count: int, dtype: DType = dtypes.float64) -> HostArray:
    """In [0, 1): 53 random bits after the binary point for float64, and otherwise 24."""
    if dtype is dtypes.float64:
        return (long_words(generator, count) & np.uint64(2**53 - 1)).view(np.int64) * 2.0**-53
    bits = words(generator, count) & np.uint32(2**24 - 1)
    return bits.view(np.int32).astype(np.float32) * np.float32(2.0**-24)


def exponentials(generator: Generator, count: int) -> HostArray:
    drawn: HostArray = -np.log1p(-uniforms(generator, count))
    return drawn


def normals_in_pairs(generator: Generator, count: int) -> HostArray:
    """The Box-Muller transform makes two normals at a time. One left over serves the next call."""
    spare = [] if generator._spare_normal is None else [generator._spare_normal]
    pairs = uniforms(generator, 2 * math.ceil((count - len(spare)) / 2)).reshape(-1, 2)
    angle, radius = 2 * math.pi * pairs[:, 0], np.sqrt(-2 * np.log1p(-pairs[:, 1]))
    fresh = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    drawn = np.concatenate([spare, fresh.ravel()])
    generator._spare_normal = float(drawn[count]) if len(drawn) > count else None
    return drawn[:count]


NORMAL_BLOCK = 16


def normals_in_blocks(generator: Generator, count: int, dtype: DType) -> HostArray:
    """Box-Muller again, for at least one block. A ragged end is drawn anew, as a whole block."""
    whole = count - count % NORMAL_BLOCK
    # PyTorch first fills the ragged end with uniforms too, unless the dtype has 16 bits.
    uniform = uniforms(generator, whole if dtype in dtypes.HALVES else count, dtype)
    drawn = np.empty(count, uniform.dtype)
    drawn[:whole] = _box_muller(uniform[:whole])
    if whole < count:
        drawn[-NORMAL_BLOCK:] = _box_muller(uniforms(generator, NORMAL_BLOCK, dtype))
    return drawn


def _box_muller(uniform: HostArray) -> HostArray:
    """The first half of each block gives radii, and the second half angles."""
    halves = uniform.reshape(-1, 2, NORMAL_BLOCK // 2)
    radius, angle = np.sqrt(-2 * np.log(1 - halves[:, 0])), 2 * math.pi * halves[:, 1]
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).ravel()


def permutation(generator: Generator, count: int) -> list[int]:
    """The Fisher-Yates shuffle: each place in turn swaps with itself or a later one."""
    order, places = list(range(count)), np.arange(max(count - 1, 0))
    partners = places + words(generator, len(places)) % (count - places)
    for place, partner in enumerate(partners.tolist()):
        order[place], order[partner] = order[partner], order[place]
    return order
