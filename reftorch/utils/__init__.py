"""PyTorch's utilities."""

from reftorch.base.names import explain_missing
from reftorch.utils import data

__all__ = ["data"]


__getattr__ = explain_missing(__name__)
