"""The handle that registering a hook returns, where programs look for its class."""

from reftorch.core.hooks import RemovableHandle

__all__ = ["RemovableHandle"]
