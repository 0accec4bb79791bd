"""What exists only because programs name it, such as `torch.jit`, and the old import paths."""
