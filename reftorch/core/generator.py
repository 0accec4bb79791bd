"""The random stream, which is PyTorch's own for the CPU.

A Mersenne Twister gives 32-bit words, and `variates.py` turns words into numbers just as
PyTorch does. All of it happens on the host, so a seed means the same on every backend.

Under `REFTORCH_RNG=device` the commonest draws take only a key from this stream, and a kernel
makes the numbers (`compute/threefry.py`). So the stream's state is still all that there is to save.
"""

import os
import struct
from typing import Any

import numpy as np

from reftorch.base import dtypes, errors, shapes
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
        self._bits: Any = None
        self.manual_seed(67280421310721)  # PyTorch's

    def manual_seed(self, seed: int) -> "Generator":
        """Start the stream again from `seed`."""
        seed = shapes.integer("manual_seed", "seed", seed)
        if not -(2**63) <= seed < 2**64:
            raise errors.value("manual_seed", f"{seed} does not fit into 64 bits")
        self._seed = seed % 2**64
        self._is_seeded = False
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
        state = self._twister.state["state"]
        words, position = state["key"], state["pos"]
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
        state = {"key": words, "pos": _TWISTER_SIZE + 1 - countdown}
        self._twister.state = {"bit_generator": "MT19937", "state": state}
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
        if not self._is_seeded:
            self._bits = self._bits or np.random.MT19937(0)
            np.random.RandomState(self._bits).seed(self._seed % 2**32)  # the classic seeding
            self._is_seeded = True
        return self._bits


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


def words(generator: Generator, count: int) -> HostArray:
    """The next 32-bit words, each in a uint64."""
    drawn: HostArray = generator._twister.random_raw(count)
    return drawn
