"""What a backend can do besides its contract, if it has these methods."""

from typing import Protocol, runtime_checkable

from reftorch.compute.backend import Backend


@runtime_checkable
class CountsDevices(Protocol):
    def device_count(self) -> int:
        """How many devices of this backend's type there are."""


@runtime_checkable
class ResetsPeak(Protocol):
    def reset_peak(self) -> None:
        """Let the peak that `memory` gives start again from the bytes that are in use now."""


def device_count(backend: Backend) -> int:
    return backend.device_count() if isinstance(backend, CountsDevices) else 1
