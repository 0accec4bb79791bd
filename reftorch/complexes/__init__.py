"""Complex tensors."""
