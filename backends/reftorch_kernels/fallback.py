"""The rare work that a device hands to the host, at the price of two copies."""

import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from reftorch.base import dtypes, errors
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import Device

# Everything that may run on the host, and why.
FALLBACKS = {"float64": "the device has no float64 arithmetic"}

_warned: set[tuple[str, str]] = set()


class FallbackWarning(UserWarning):
    """An operation ran on the host instead of on its device."""


def on_host(device: Device, name: str, function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)` with NumPy arrays in place of device arrays."""
    _announce(device, name)
    return _uploaded(
        device, function(*[np.asarray(x) if isinstance(x, DeviceArray) else x for x in args])
    )


def _announce(device: Device, name: str) -> None:
    policy = os.environ.get("REFTORCH_FALLBACK", "").strip().lower() or "warn"
    if policy not in ("warn", "error"):
        raise errors.value("REFTORCH_FALLBACK", f"expected warn or error, got {policy!r}")
    message = f"{name} runs on the host for {device.name}, since {FALLBACKS[name]}"
    if policy == "error":
        raise errors.BackendError(f"{message}, and REFTORCH_FALLBACK=error forbids that")
    if (device.name, name) not in _warned:
        _warned.add((device.name, name))
        warnings.warn(message, FallbackWarning, stacklevel=2)


def _uploaded(device: Device, result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(_uploaded(device, part) for part in result)
    dtype = dtypes.named(result.dtype.name)
    return device.upload(result, dtypes.float32 if dtype in dtypes.HALVES else dtype)
