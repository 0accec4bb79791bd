"""The checks. `runner.CHECKS` has the order in which they run."""
