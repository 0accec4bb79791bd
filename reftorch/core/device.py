"""Devices, which are how users name backends.

`cpu` is always NumPy. The backend that REFTORCH_BACKEND chooses is the default device, and also
answers to "cuda" and to a bare index, since that is how programs ask for an accelerator.
"""

import functools
import threading
from collections.abc import Sequence

from reftorch.base import errors
from reftorch.compute import array_api, selection
from reftorch.compute.backend import Backend

# PyTorch's device types can be named anywhere, even where they can't be used.
PYTORCH_TYPES = ("cpu", "cuda", "mps", "xpu", "meta")


class Device:
    """A device type and an optional index, such as `device("opencl:1")`."""

    def __init__(self, type: "DeviceLike", index: int | None = None) -> None:
        if isinstance(type, Device):
            name, found = type.type, type.index
        elif isinstance(type, int):
            name, found = "cuda", type
        elif isinstance(type, str):
            name, found = selection.parse(type)
        else:
            raise errors.wrong_type("device", "a device", "a string or an index", type)
        if found is not None and index is not None:
            raise errors.runtime("device", f"{type!r} already has an index")
        self.type: str = name
        self.index: int | None = index if found is None else found
        if self.index is not None and self.index < 0:
            raise errors.runtime("device", f"an index cannot be negative, got {self.index}")
        if not _is_known(name):
            known = ", ".join(sorted({"cpu", "cuda", *selection.installed()}))
            raise errors.runtime("device", f"unknown device {type!r}; expected one of {known}")

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    def __enter__(self) -> "Device":
        _scoped.backends = (*_scoped.backends, backend_for(self))
        return self

    def __exit__(self, *exception: object) -> None:
        _scoped.backends = _scoped.backends[:-1]


DeviceLike = Device | str | int


def _is_known(name: str) -> bool:
    if name in PYTORCH_TYPES or name.startswith(array_api.PREFIX):
        return True
    return name in selection.installed()


class _Scoped(threading.local):
    """The devices of the `with device:` blocks that this thread is in."""

    backends: tuple[Backend, ...] = ()


_scoped = _Scoped()
_default: Backend | None = None
_names_of_cpu = {"cpu"}


@functools.cache
def device_of(backend: Backend) -> Device:
    return Device(backend.device_type, backend.index)


def accelerator() -> Backend | None:
    """The chosen backend, unless that is the cpu."""
    chosen = selection.chosen()
    return None if chosen is selection.host() else chosen


def has_accelerator() -> bool:
    """Whether an accelerator is chosen. One that is chosen and cannot start is an error."""
    return accelerator() is not None


def backend_for(device: DeviceLike | Backend | None) -> Backend:
    """The backend that a `device=` argument means."""
    if device is None:
        return _scoped.backends[-1] if _scoped.backends else _default or selection.chosen()
    if isinstance(device, Backend):
        return device
    if not isinstance(device, Device):
        device = Device(device)
    if device.type in _names_of_cpu:
        return selection.host()
    chosen_name, chosen_index = selection.chosen_name()
    if device.type == "cuda":
        if accelerator() is None:
            fix = "choose a backend to answer to it, for example REFTORCH_BACKEND=opencl"
            raise errors.backend("cuda", "no accelerator is chosen", fix)
        if device.index == 0:  # programs hard-code this for "the GPU", so it is the one named
            return selection.load(*selection.named_by_setting())
        index = chosen_index if device.index is None else selection.shared_index(device.index)
        return selection.load(chosen_name, index)
    if device.type == chosen_name and device.index is None:
        return selection.chosen()
    return selection.load(device.type, device.index)


def common_backend(operator: str, operands: Sequence[tuple[Backend, bool]]) -> Backend:
    """Where an operator runs, given each operand's backend and whether it is 0-d.

    A 0-d cpu tensor joins any device, and any cpu tensor joins the chosen backend. Any 0-d tensor
    joins `meta`.
    """
    host = selection.host()
    devices = [backend for backend, _ in operands if backend is not host] or [host]
    target = next((backend for backend in devices if not backend.has_values), devices[0])
    for backend, is_scalar in operands:
        if backend is target or (is_scalar and (backend is host or not target.has_values)):
            continue
        if backend is not host or target is not selection.chosen():
            raise errors.mixed_devices(operator, target, backend)
    return target


def accelerator_for(operator: str, device: DeviceLike | None) -> Backend:
    """`backend_for`, where the default is the accelerator and the cpu won't do."""
    backend = backend_for("cuda" if device is None else device)
    if backend is selection.host():
        raise errors.value(operator, f"expected an accelerator, got {device!r}")
    return backend


def let_cpu_answer_for_accelerator() -> None:
    """For a forked worker, which can't use the chosen backend, though its code may name it."""
    _names_of_cpu.update(["cuda", selection.chosen().device_type])
    set_default_device("cpu")


def get_default_device() -> Device:
    """The device on which new tensors are made."""
    return device_of(backend_for(None))


def set_default_device(device: DeviceLike | None) -> None:
    """Choose where new tensors are made. None goes back to what REFTORCH_BACKEND chose."""
    global _default
    _default = None if device is None else backend_for(device)
