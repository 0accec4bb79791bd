"""`fft` against PyTorch, where its own operator samples don't reach."""

import types

import numpy as np
import pytest

import reftorch
from oracle import agree, both_refuse, gradients, sample
from reftorch.compute import selection
from reftorch.compute.backend import Backend

OPTIONS = {
    "": [{}, {"n": 7, "dim": 0}, {"n": 2}],
    "2": [{}, {"s": (5, 2), "dim": (2, 0)}],
    "n": [{}, {"s": (-1, 5)}, {"s": (2, -1)}, {"dim": 1}],
}


@pytest.mark.parametrize("norm", [None, "forward", "ortho"])
@pytest.mark.parametrize("suffix", OPTIONS)
@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
def test_values_and_two_derivatives(kind, suffix, norm):
    def program(torch):
        x = sample(torch, 2, 3, 4, dtype="float64" if kind == "rfft" else "complex128", grad=True)
        for options in OPTIONS[suffix]:
            out = getattr(torch.fft, kind + suffix)(x, norm=norm, **options)
            (first,) = gradients(torch, out * out, x, create_graph=True)
            yield out, first, gradients(torch, first, x)

    agree(lambda torch: list(program(torch)))


def running(code):
    return lambda torch: eval(code, {"torch": torch, "fft": torch.fft, "x": sample(torch, 3, 4)})


@pytest.mark.parametrize(
    "code",
    [
        "fft.fftfreq(5), fft.fftfreq(4, d=0.1), fft.rfftfreq(5, 2)",
        "fft.fftfreq(0), fft.rfftfreq(0)",
        "fft.fftfreq(3, dtype=torch.double), fft.rfftfreq(4, requires_grad=True, device='cpu')",
        "fft.fftfreq(3, out=torch.zeros(0))",
        "fft.fftshift(x), fft.ifftshift(x), fft.fftshift(x, 0), fft.ifftshift(x, dim=[-2])",
        "fft.fft(x.long()), fft.rfft(x > 0), fft.irfft(x)",
        "fft.fftn(x[0, 0]), fft.fftn(x, dim=()), fft.fft(x[:, :0], n=2)",
        "fft.rfft(x, out=(out := torch.zeros(0, dtype=torch.cfloat))) is out, out",
        "fft.rfft(x.requires_grad_()).grad_fn.name(), fft.irfft(x).grad_fn.name()",
    ],
)
def test_values(code):
    agree(running(code))


@pytest.mark.parametrize(
    "code",
    [
        "fft.fft(x, n=0)",
        "fft.fft(x, n=-1)",
        "fft.fft(x, n=2.0)",
        "fft.fft(x, dim=2)",
        "fft.fft(x[0, 0])",
        "fft.fft(x.half())",
        "fft.fft(x, norm='unitary')",
        "fft.fft(x, out=torch.zeros(3, 4))",
        "fft.fft(x.tolist())",
        "fft.fft2(x[0])",
        "fft.fftn(x, s=(2, 2, 2))",
        "fft.fftn(x, s=(2,), dim=(0, 1))",
        "fft.fftn(x, s=(), dim=(0,))",
        "fft.fftn(x, dim=(0, -2))",
        "fft.rfft(x * 1j)",
        "fft.rfftn(x, dim=())",
        "fft.irfft(x[:, :1])",
        "fft.fftfreq(-1)",
        "fft.fftfreq(3, dtype=torch.int64)",
        "fft.fftshift(x, 2)",
    ],
)
def test_refusals(code):
    both_refuse(running(code))


def test_a_namespace_without_the_extension_or_the_dtypes_says_so():
    lacking = ("fft", "complex64", "complex128")
    xp = types.SimpleNamespace(**{k: getattr(np, k) for k in np.__all__ if k not in lacking})
    with selection.substituted(Backend("strict", xp)):
        x = reftorch.ones(2, 2, device="strict")
        with pytest.raises(NotImplementedError, match="no fft extension"):
            reftorch.fft.rfft(x)
        for make in (reftorch.view_as_complex, lambda x: reftorch.polar(x, x), lambda x: x * 1j):
            with pytest.raises(NotImplementedError, match=r"not implemented for torch\.complex64"):
                make(x)
