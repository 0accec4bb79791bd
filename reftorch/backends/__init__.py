"""Settings of PyTorch's libraries."""
