"""Known differences: layers."""

KNOWN = []
