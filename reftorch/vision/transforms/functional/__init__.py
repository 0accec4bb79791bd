"""The transforms as functions, with nothing random in them."""

from reftorch.base.names import explain_missing
from reftorch.vision.transforms.functional.arguments import InterpolationMode
from reftorch.vision.transforms.functional.color import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    rgb_to_grayscale,
)
from reftorch.vision.transforms.functional.conversion import (
    convert_image_dtype,
    normalize,
    pil_to_tensor,
    to_pil_image,
    to_tensor,
)
from reftorch.vision.transforms.functional.framing import (
    center_crop,
    crop,
    get_dimensions,
    get_image_size,
    hflip,
    pad,
    vflip,
)
from reftorch.vision.transforms.functional.resizing import resize, resized_crop
from reftorch.vision.transforms.functional.rotation import rotate

__all__ = [
    "InterpolationMode",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "center_crop",
    "convert_image_dtype",
    "crop",
    "get_dimensions",
    "get_image_size",
    "hflip",
    "normalize",
    "pad",
    "pil_to_tensor",
    "resize",
    "resized_crop",
    "rgb_to_grayscale",
    "rotate",
    "to_pil_image",
    "to_tensor",
    "vflip",
]

__getattr__ = explain_missing(__name__)
