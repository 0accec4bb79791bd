"""Programs ask for an accelerator as "cuda", so the chosen backend answers to that name."""

from reftorch.base import dtypes
from reftorch.base.names import explain_missing
from reftorch.core import generator
from reftorch.core.device import DeviceLike, accelerator, accelerator_for
from reftorch.core.device import has_accelerator as is_available
from reftorch.core.switching import current_device, device_count, set_device

__all__ = [
    "current_device",
    "device_count",
    "empty_cache",
    "get_device_name",
    "is_available",
    "is_bf16_supported",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "memory_allocated",
    "reset_peak_memory_stats",
    "set_device",
    "synchronize",
]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the accelerator has bfloat16. Emulating it gives no saving in time or memory."""
    chosen = accelerator()
    if chosen is None or not chosen.supports(dtypes.bfloat16):
        return False
    return including_emulation or dtypes.bfloat16 not in chosen.emulated


def _memory(operator: str, device: DeviceLike | None) -> tuple[int, int]:
    if device is None and not is_available():
        return 0, 0
    return accelerator_for(operator, device).memory() or (0, 0)


def memory_allocated(device: DeviceLike | None = None) -> int:
    """The bytes that tensors take up on the device, or 0 if its backend keeps no count."""
    return _memory("memory_allocated", device)[0]


def max_memory_allocated(device: DeviceLike | None = None) -> int:
    """The peak of `memory_allocated`, since the start or `reset_peak_memory_stats`."""
    return _memory("max_memory_allocated", device)[1]


def reset_peak_memory_stats(device: DeviceLike | None = None) -> None:
    """Let `max_memory_allocated` start again from what is in use now."""
    backend = accelerator_for("reset_peak_memory_stats", device)
    backend.reset_peak()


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


__getattr__ = explain_missing(__name__)
