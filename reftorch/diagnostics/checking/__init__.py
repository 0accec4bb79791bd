"""`reftorch run --check` and `--shadow`. The two options are public, and nothing in here is."""
