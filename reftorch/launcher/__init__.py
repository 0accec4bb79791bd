"""Running programs that say `import torch`, unedited."""

from reftorch.launcher.aliases import install

__all__ = ["install"]
