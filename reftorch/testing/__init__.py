"""Comparing tensors in tests."""

from reftorch.base.names import explain_missing
from reftorch.testing.closeness import assert_close

__all__ = ["assert_close"]

__getattr__ = explain_missing(__name__)
