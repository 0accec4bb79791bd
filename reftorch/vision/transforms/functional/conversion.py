"""Between PIL images and tensors, and between ranges of values."""

from collections.abc import Sequence

import numpy as np

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import DType
from reftorch.compute.backend import HostArray
from reftorch.core.tensor import Tensor
from reftorch.operators.creation import as_tensor
from reftorch.operators.host import from_numpy, to_host
from reftorch.vision.images import PILImage, is_pil_image, pillow, white

# Pillow's modes for each dtype and number of channels. The first is the default.
_MODES = {
    ("uint8", 1): ["L"],
    ("uint8", 2): ["LA"],
    ("uint8", 3): ["RGB", "YCbCr", "HSV"],
    ("uint8", 4): ["RGBA", "CMYK", "RGBX"],
    ("int16", 1): ["I;16"],
    ("int32", 1): ["I"],
    ("float32", 1): ["F"],
}


def channels_first(operator: str, image: PILImage | HostArray) -> Tensor:
    """A cpu tensor with a copy of the pixels, which Pillow and NumPy hold channels last."""
    array = np.asarray(image)
    if array.ndim not in (2, 3):
        problem = f"expected (height, width) or (height, width, channels), got {array.shape}"
        raise errors.value(operator, problem)
    planes = array[None] if array.ndim == 2 else array.transpose(2, 0, 1)
    dtype = array.dtype
    if is_pil_image(image) and dtype.name == "uint16":
        dtype = np.dtype(np.int32)  # which holds all its values and, unlike uint16, has arithmetic
    elif dtype.name == "bool":
        planes = planes.view(np.uint8)  # Pillow's True is 255, and converting makes it 1
    return from_numpy(planes.astype(dtype, order="C"))


def to_tensor(pic: PILImage | HostArray) -> Tensor:
    """A PIL image or an array as (channels, height, width). uint8 becomes floats from 0 to 1."""
    if not is_pil_image(pic) and not isinstance(pic, np.ndarray):
        raise errors.wrong_type("to_tensor", "pic", "a PIL image or a NumPy array", pic)
    image = channels_first("to_tensor", pic)
    if is_pil_image(pic) and image.dtype is dtypes.bool_:
        return image.to(dtypes.get_default_dtype())
    return image / 255 if image.dtype is dtypes.uint8 else image


def pil_to_tensor(pic: PILImage) -> Tensor:
    """A PIL image as (channels, height, width), with the same values."""
    if not is_pil_image(pic):
        raise errors.wrong_type("pil_to_tensor", "pic", "a PIL image", pic)
    return channels_first("pil_to_tensor", pic)


def to_pil_image(pic: Tensor | HostArray, mode: str | None = None) -> PILImage:
    """A PIL image from a (C, H, W) tensor or an (H, W, C) array. Floats go from 0 to 1."""
    array = _channels_last(pic)
    if array.dtype.kind == "f" and mode != "F":
        with np.errstate(all="ignore"):  # values outside [0, 1] wrap around
            array = (array * 255).astype(np.int64).astype(np.uint8)
    height, width, channels = array.shape
    modes = _MODES.get((array.dtype.name, channels))
    if modes is None:
        problem = f"no picture has {channels} channel(s) of {array.dtype}"
        raise errors.argument("to_pil_image", problem)
    if mode is not None and mode not in modes:
        problem = f"mode must be one of {modes} for {channels} channel(s) of {array.dtype}"
        raise errors.value("to_pil_image", f"{problem}, got {mode!r}")
    return pillow().frombytes(mode or modes[0], (width, height), array.tobytes())


def _channels_last(pic: Tensor | HostArray) -> HostArray:
    if not isinstance(pic, (Tensor, np.ndarray)):
        raise errors.wrong_type("to_pil_image", "pic", "a tensor or a NumPy array", pic)
    array = np.atleast_3d(to_host(pic) if isinstance(pic, Tensor) else pic)
    if isinstance(pic, Tensor) and pic.ndim == 3:
        array = array.transpose(1, 2, 0)
    if pic.ndim not in (2, 3) or array.shape[-1] > 4:
        problem = f"expected one image of at most 4 channels, got shape {tuple(pic.shape)}"
        hint = "a tensor has its channels first, and an array has them last"
        raise errors.value("to_pil_image", problem, hint)
    return array


def convert_image_dtype(image: Tensor, dtype: DType = dtypes.float32) -> Tensor:
    """The image in another dtype, with its values rescaled: 255 in uint8 is 1.0 in a float."""
    if not isinstance(image, Tensor):
        raise errors.wrong_type("convert_image_dtype", "image", "a Tensor", image)
    if image.dtype is dtype:
        return image
    if dtype.is_floating_point:
        return (
            image.to(dtype) if image.is_floating_point() else image.to(dtype) / white(image.dtype)
        )
    levels = white(dtype) + 1
    if image.is_floating_point():
        if levels * dtypes.finfo(image.dtype).eps > 2:
            problem = f"{image.dtype} is too coarse for the levels of {dtype}"
            raise errors.dtype("convert_image_dtype", problem)
        # Each level gets an equal share of [0, 1], and 1 itself must stay within the last.
        return (image * (levels - 1e-3)).to(dtype)
    old_levels = white(image.dtype) + 1
    if old_levels > levels:
        return (image // (old_levels // levels)).to(dtype)
    return image.to(dtype) * (levels // old_levels)


def normalize(
    tensor: Tensor, mean: Sequence[float], std: Sequence[float], inplace: bool = False
) -> Tensor:
    """(value - mean) / std, with a mean and a std for each channel."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        got = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        problem = f"expected a floating-point tensor, not {got}"
        raise errors.argument("normalize", problem, "put ToTensor() before Normalize(...)")
    if tensor.ndim < 3:
        problem = f"expected (..., channels, height, width), got {tensor._shape}"
        raise errors.value("normalize", problem)
    shift, scale = _for_channels("mean", mean, tensor), _for_channels("std", std, tensor)
    if not scale.all():
        raise errors.value("normalize", f"std cannot be zero, got {std}")
    return tensor.sub_(shift).div_(scale) if inplace else (tensor - shift) / scale


def _for_channels(name: str, given: Sequence[float], image: Tensor) -> Tensor:
    values = as_tensor(given, image.dtype, image.device)
    if values.ndim != 1:
        return values
    if len(values) not in (1, image.size(-3)):
        problem = f"{name} has {len(values)} values, and the image {image.size(-3)} channel(s)"
        raise errors.shape("normalize", problem)
    return values.view(-1, 1, 1)
