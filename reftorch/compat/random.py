"""`torch.random`: seeding the default generator, and saving and restoring its state."""

import contextlib
from collections.abc import Iterator

from reftorch.base.names import explain_missing
from reftorch.core.generator import get_rng_state, initial_seed, manual_seed, seed, set_rng_state

__all__ = ["fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


@contextlib.contextmanager
def fork_rng(
    devices: object = None, enabled: bool = True, *, device_type: str | None = None
) -> Iterator[None]:
    """Restore the default generator's state when the `with` block ends. All devices share it."""
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)


__getattr__ = explain_missing(__name__)
