"""Transforms of one image. Those that are random draw as torchvision's do."""

from reftorch.base.names import explain_missing
from reftorch.vision.transforms import functional, v2
from reftorch.vision.transforms.color import ColorJitter, Grayscale
from reftorch.vision.transforms.composition import Compose, Lambda
from reftorch.vision.transforms.conversion import (
    ConvertImageDtype,
    Normalize,
    PILToTensor,
    ToPILImage,
    ToTensor,
)
from reftorch.vision.transforms.functional import InterpolationMode
from reftorch.vision.transforms.geometry import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
)

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "ConvertImageDtype",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "ToPILImage",
    "ToTensor",
    "functional",
    "v2",
]

__getattr__ = explain_missing(__name__)
