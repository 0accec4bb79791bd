"""Giving results the strides that PyTorch's have, and the batch dimension that kernels need."""

from reftorch.base import errors
from reftorch.base.memory_format import image_strides
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import with_strides
from reftorch.operators.reshaping import as_own


def like_image(temporary: Tensor, image: Tensor) -> Tensor:
    """A new result, made channels-last if `image` is."""
    strides = image_strides(temporary._shape, image._layout) if image._strides else None
    return temporary if strides is None else with_strides(temporary, strides)


def batched(name: str, input: Tensor, ndim: int) -> Tensor:
    """`input` as (batch, channels, *image), where an image has `ndim` dimensions."""
    leading = len(input._shape) - ndim
    if leading not in (1, 2) or 0 in input._shape[-ndim - 1 :]:
        wanted = f"{ndim + 1} dimensions that are not empty, or {ndim + 2} with a batch"
        raise errors.shape(name, f"the input needs {wanted}; got shape {input._shape}")
    return input if leading == 2 else input.unsqueeze(0)


def unbatched(out: Tensor, input: Tensor) -> Tensor:
    """A new result, without the dimension that `batched` may have added to `input`."""
    return out if len(out._shape) == len(input._shape) else as_own(out.squeeze(0))
