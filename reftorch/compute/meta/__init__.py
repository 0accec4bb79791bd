"""The `meta` device, whose tensors have shapes and dtypes but no values."""
