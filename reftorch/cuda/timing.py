"""Streams and events. A device has one stream, and an event is the time when it became idle."""

import time

from reftorch.base import errors
from reftorch.core.device import DeviceLike, accelerator_for


class _Stream:
    def __init__(self, device: DeviceLike | None) -> None:
        self._backend = accelerator_for("current_stream", device)

    def synchronize(self) -> None:
        """Wait until the device has finished all the work that it was given."""
        self._backend.synchronize()


def current_stream(device: DeviceLike | None = None) -> _Stream:
    """The device's only queue of work."""
    return _Stream(device)


class Event:
    """A moment in a device's work. Recording one waits for the device, so `blocking` is moot."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._is_timed = enable_timing
        self._seconds: float | None = None

    def record(self, stream: _Stream | None = None) -> None:
        """Mark the end of the work given so far."""
        (stream or current_stream()).synchronize()
        self._seconds = time.perf_counter()

    def synchronize(self) -> None:
        """Wait for the marked work, which `record` has done already."""

    def query(self) -> bool:
        """Whether the marked work is done."""
        return True

    def elapsed_time(self, end_event: "Event") -> float:
        """The milliseconds from this event to `end_event`."""
        if not (self._is_timed and end_event._is_timed):
            raise errors.value("elapsed_time", "both events need enable_timing=True")
        if self._seconds is None or end_event._seconds is None:
            raise errors.value("elapsed_time", "both events must be recorded first")
        return 1000 * (end_event._seconds - self._seconds)
