"""Counting the chosen backend's devices, and switching between them."""

from reftorch.base import errors
from reftorch.compute import selection
from reftorch.core.device import Device, DeviceLike, accelerator, accelerator_for


def device_count() -> int:
    """How many devices the chosen backend has, and 0 if that is the cpu."""
    chosen = accelerator()
    return 0 if chosen is None else chosen.device_count()


def current_device() -> int:
    """The index of the device that "cuda" means."""
    return accelerator_for("current_device", None).index or 0


def set_device(device: DeviceLike) -> None:
    """Choose another device of the chosen backend. A negative index changes nothing."""
    if isinstance(device, int) and device < 0:
        return
    wanted, current = Device(device), accelerator_for("set_device", None)
    if wanted.type not in ("cuda", current.device_type) or wanted.index is None:
        problem = f"expected an index, or a device such as '{current}', got {device!r}"
        raise errors.value("set_device", problem)
    if wanted == Device("cuda", 0) and selection.setting()[1] is None:
        selection.choose_index(selection.named_by_setting()[1])  # which may not have the index 0
    else:
        selection.choose_index(selection.shared_index(wanted.index))
