"""The part of torchvision that tutorials use. The launcher offers it under that name."""

from reftorch.base.names import explain_missing
from reftorch.vision import datasets, transforms, utils

__all__ = ["__version__", "datasets", "transforms", "utils"]

__version__ = "0.28.0"  # the torchvision that goes with PyTorch 2.13

__getattr__ = explain_missing(__name__)
