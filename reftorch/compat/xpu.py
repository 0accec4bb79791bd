"""PyTorch's device for Intel GPUs. Here every accelerator answers to "cuda" instead."""

from reftorch.base.names import explain_missing

__all__ = ["device_count", "is_available"]


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0


__getattr__ = explain_missing(__name__)
