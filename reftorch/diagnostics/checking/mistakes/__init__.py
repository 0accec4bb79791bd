"""`--check`: warnings of mistakes on which PyTorch is silent. Each kind has a file."""
