"""The settings of CUDA's matrix products and attention kernels. Only TF32's have an effect."""

import contextlib

from reftorch.base.names import explain_missing
from reftorch.compute.precision import matmul
from reftorch.core.device import has_accelerator as is_built

__all__ = [
    "enable_cudnn_sdp",
    "enable_flash_sdp",
    "enable_math_sdp",
    "enable_mem_efficient_sdp",
    "is_built",
    "matmul",
    "sdp_kernel",
]


def _allow_attention_kernel(enabled: bool) -> None:
    """A hint that changes nothing: attention is computed in one way only."""


enable_flash_sdp = enable_math_sdp = _allow_attention_kernel
enable_mem_efficient_sdp = enable_cudnn_sdp = _allow_attention_kernel


def sdp_kernel(
    enable_flash: bool = True,
    enable_math: bool = True,
    enable_mem_efficient: bool = True,
    enable_cudnn: bool = True,
) -> contextlib.AbstractContextManager[None]:
    """The same hints, for the length of a `with` block."""
    return contextlib.nullcontext()


__getattr__ = explain_missing(__name__)
