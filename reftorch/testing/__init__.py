"""Comparing tensors in tests."""
