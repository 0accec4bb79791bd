"""`--shadow`: each operator again on NumPy, until the first one that differs."""
