"""Known differences: linalg."""

KNOWN = []
