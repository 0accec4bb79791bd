"""PyTorch's utilities."""

from reftorch.utils import data

__all__ = ["data"]
