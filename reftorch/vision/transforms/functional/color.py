"""Adjusting colours. A factor of 1 changes nothing, and one of 0 takes the quality away."""

from reftorch.base import dtypes, errors
from reftorch.core.tensor import Tensor
from reftorch.operators.comparison import where
from reftorch.operators.joining import cat
from reftorch.vision.images import Image, Picture, as_floats, dimensions, is_picture, pillow, white
from reftorch.vision.transforms.functional.conversion import convert_image_dtype


def rgb_to_grayscale(img: Image, num_output_channels: int = 1) -> Image:
    """The brightness alone, in one channel or in three."""
    if num_output_channels not in (1, 3):
        problem = f"num_output_channels must be 1 or 3, got {num_output_channels}"
        raise errors.value("rgb_to_grayscale", problem)
    if is_picture(img):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    _check_tensor("rgb_to_grayscale", img)
    return _gray(img).expand(*img.shape[:-3], num_output_channels, -1, -1)


def adjust_brightness(img: Image, brightness_factor: float) -> Image:
    """Move away from black, by a factor."""
    _check("adjust_brightness", img, brightness_factor)
    if is_picture(img):
        return pillow("ImageEnhance").Brightness(img).enhance(brightness_factor)
    return _away_from(0, img, brightness_factor)


def adjust_contrast(img: Image, contrast_factor: float) -> Image:
    """Move away from the image's mean gray, by a factor."""
    _check("adjust_contrast", img, contrast_factor)
    if is_picture(img):
        return pillow("ImageEnhance").Contrast(img).enhance(contrast_factor)
    mean = as_floats(_gray(img)).mean((-3, -2, -1), keepdim=True)
    return _away_from(mean, img, contrast_factor)


def adjust_saturation(img: Image, saturation_factor: float) -> Image:
    """Move away from each pixel's own gray, by a factor."""
    _check("adjust_saturation", img, saturation_factor)
    if is_picture(img):
        return pillow("ImageEnhance").Color(img).enhance(saturation_factor)
    return img if img.size(-3) == 1 else _away_from(_gray(img), img, saturation_factor)


def adjust_hue(img: Image, hue_factor: float) -> Image:
    """Turn the colour wheel by a fraction, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise errors.value("adjust_hue", f"hue_factor must be from -0.5 to 0.5, got {hue_factor}")
    if dimensions("adjust_hue", img)[0] == 1 and not (is_picture(img) and img.mode == "P"):
        return img
    if is_picture(img):
        return _turn_picture_hue(img, hue_factor)
    _check_tensor("adjust_hue", img)
    turned = _turn_hue(convert_image_dtype(img, dtypes.float32), hue_factor)
    return convert_image_dtype(turned, img.dtype)


def _turn_picture_hue(picture: Picture, turn: float) -> Picture:
    hue, *rest = picture.convert("HSV").split()
    hue = hue.point([(level + int(turn * 255)) % 256 for level in range(256)])
    return pillow().merge("HSV", [hue, *rest]).convert(picture.mode)


def _turn_hue(image: Tensor, turn: float) -> Tensor:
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


def _away_from(origin: Tensor | float, image: Tensor, factor: float) -> Tensor:
    mixed = float(factor) * image + (1.0 - factor) * origin
    return mixed.clamp(0, white(image.dtype)).to(image.dtype)


def _check(operator: str, image: Image, factor: float) -> None:
    if factor < 0:
        raise errors.value(operator, f"the factor cannot be negative, got {factor}")
    if not is_picture(image):
        _check_tensor(operator, image)


def _check_tensor(operator: str, image: Tensor) -> None:
    if dimensions(operator, image)[0] not in (1, 3) or image.ndim < 3:
        raise errors.argument(
            operator, f"expected (..., 1 or 3, height, width), got {image._shape}"
        )
