"""Adjusting brightness, contrast, saturation and hue."""

from reftorch.base import dtypes, errors
from reftorch.core.tensor import Tensor
from reftorch.operators.comparison import where
from reftorch.operators.joining import cat
from reftorch.vision.images import (
    Image,
    PILImage,
    as_floats,
    dimensions,
    is_pil_image,
    pillow,
    white,
)
from reftorch.vision.transforms.functional.conversion import convert_image_dtype


def rgb_to_grayscale(img: Image, num_output_channels: int = 1) -> Image:
    """The luma `0.299 R + 0.587 G + 0.114 B`, in one channel or in three."""
    if num_output_channels not in (1, 3):
        problem = f"num_output_channels must be 1 or 3, got {num_output_channels}"
        raise errors.value("rgb_to_grayscale", problem)
    if is_pil_image(img):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    _check_tensor("rgb_to_grayscale", img)
    return _gray(img).expand(*img.shape[:-3], num_output_channels, -1, -1)


def adjust_brightness(img: Image, brightness_factor: float) -> Image:
    """`factor * img`, clamped to the range of pixel values."""
    _check("adjust_brightness", img, brightness_factor)
    if is_pil_image(img):
        return pillow("ImageEnhance").Brightness(img).enhance(brightness_factor)
    return _blend(0, img, brightness_factor)


def adjust_contrast(img: Image, contrast_factor: float) -> Image:
    """`factor * img + (1 - factor) * mean(grayscale(img))`, clamped."""
    _check("adjust_contrast", img, contrast_factor)
    if is_pil_image(img):
        return pillow("ImageEnhance").Contrast(img).enhance(contrast_factor)
    mean = as_floats(_gray(img)).mean((-3, -2, -1), keepdim=True)
    return _blend(mean, img, contrast_factor)


def adjust_saturation(img: Image, saturation_factor: float) -> Image:
    """`factor * img + (1 - factor) * grayscale(img)`, clamped."""
    _check("adjust_saturation", img, saturation_factor)
    if is_pil_image(img):
        return pillow("ImageEnhance").Color(img).enhance(saturation_factor)
    return img if img.size(-3) == 1 else _blend(_gray(img), img, saturation_factor)


def adjust_hue(img: Image, hue_factor: float) -> Image:
    """Shift the hue by `hue_factor`, a fraction of the colour wheel from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise errors.value("adjust_hue", f"hue_factor must be from -0.5 to 0.5, got {hue_factor}")
    if dimensions("adjust_hue", img)[0] == 1 and not (is_pil_image(img) and img.mode == "P"):
        return img
    if is_pil_image(img):
        return _shift_pil_hue(img, hue_factor)
    _check_tensor("adjust_hue", img)
    turned = _shift_hue(convert_image_dtype(img, dtypes.float32), hue_factor)
    return convert_image_dtype(turned, img.dtype)


def _shift_pil_hue(picture: PILImage, turn: float) -> PILImage:
    hue, *rest = picture.convert("HSV").split()
    hue = hue.point([(level + int(turn * 255)) % 256 for level in range(256)])
    return pillow().merge("HSV", [hue, *rest]).convert(picture.mode)


def _shift_hue(image: Tensor, turn: float) -> Tensor:
    """A pixel keeps its largest and smallest value. Its hue is counted in sixths of the wheel."""
    red, green, blue = image.split(1, -3)
    largest = image.amax(-3, keepdim=True)
    chroma = largest - image.amin(-3, keepdim=True)
    scale = where(chroma == 0, 1, chroma)
    hue = where(largest == green, 2 + (blue - red) / scale, 4 + (red - green) / scale)
    hue = where(largest == red, (green - blue) / scale, hue) + 6 * turn
    # A channel is largest within a sixth of its own hue, and smallest from two sixths away.
    distances = cat([3 - ((hue - own) % 6 - 3).abs() for own in (0, 2, 4)], -3)
    return (largest - chroma * (distances - 1).clamp(0, 1)).clamp(0, 1)


def _gray(image: Tensor) -> Tensor:
    if image.size(-3) == 1:
        return image.clone()
    red, green, blue = image.split(1, -3)
    return (0.2989 * red + 0.587 * green + 0.114 * blue).to(image.dtype)  # ITU-R BT.601


def _blend(origin: Tensor | float, image: Tensor, factor: float) -> Tensor:
    mixed = float(factor) * image + (1.0 - factor) * origin
    return mixed.clamp(0, white(image.dtype)).to(image.dtype)


def _check(operator: str, image: Image, factor: float) -> None:
    if factor < 0:
        raise errors.value(operator, f"the factor cannot be negative, got {factor}")
    if not is_pil_image(image):
        _check_tensor(operator, image)


def _check_tensor(operator: str, image: Tensor) -> None:
    if dimensions(operator, image)[0] not in (1, 3) or image.ndim < 3:
        raise errors.argument(
            operator, f"expected (..., 1 or 3, height, width), got {image._shape}"
        )
