"""Discrete Fourier transforms."""

from reftorch.base.names import explain_missing
from reftorch.fft.frequencies import fftfreq, fftshift, ifftshift, rfftfreq
from reftorch.fft.transforms import (
    fft,
    fft2,
    fftn,
    ifft,
    ifft2,
    ifftn,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

# fmt: off
__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "ifft", "ifft2", "ifftn", "ifftshift", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]
# fmt: on

__getattr__ = explain_missing(__name__)
