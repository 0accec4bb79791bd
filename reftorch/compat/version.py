"""The versions that programs print about PyTorch's build. reftorch is built against no toolkit."""

from reftorch.base.version import __version__

__all__ = ["__version__", "cuda", "debug", "hip", "xpu"]

cuda: str | None = None
hip: str | None = None
xpu: str | None = None
debug = False
