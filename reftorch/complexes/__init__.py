"""Complex tensors. Importing this declares their operators, and lets others take them."""

from reftorch.complexes import conjugates, elementwise, parts  # noqa: F401
