"""`torch.backends.mps`, where programs ask for Apple's GPU. It is never available."""

from reftorch.base.names import explain_missing
from reftorch.compat.mps import is_available

__all__ = ["is_available", "is_built"]

is_built = is_available

__getattr__ = explain_missing(__name__)
