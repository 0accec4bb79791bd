"""The `reftorch` command: one module for each subcommand."""
