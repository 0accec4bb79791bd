"""Programs ask for an accelerator as "cuda", so the chosen backend answers to that name."""

from reftorch.core import generator
from reftorch.core.device import DeviceLike, accelerator_for
from reftorch.core.device import accelerator_count as device_count
from reftorch.core.device import has_accelerator as is_available

__all__ = [
    "current_device",
    "device_count",
    "empty_cache",
    "get_device_name",
    "is_available",
    "manual_seed",
    "manual_seed_all",
    "synchronize",
]


def current_device() -> int:
    """0, since "cuda:0" is always the chosen device, whatever its own index."""
    accelerator_for("current_device", None)
    return 0


def get_device_name(device: DeviceLike | None = None) -> str:
    """The hardware or library that does the work."""
    return accelerator_for("get_device_name", device).describe()


def synchronize(device: DeviceLike | None = None) -> None:
    """Wait until the device has finished all the work that it was given."""
    accelerator_for("synchronize", device).synchronize()


def manual_seed(seed: int) -> None:
    """Seed the accelerator's draws, if there is one. They come from the cpu's stream."""
    if is_available():
        generator.manual_seed(seed)


manual_seed_all = manual_seed


def empty_cache() -> None:
    """A hint that changes nothing: a backend decides for itself when to give memory back."""
