"""Known differences: complex."""

KNOWN = []
