"""Determinants."""

import math
from typing import Any

from reftorch.autograd.function import Function
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import operator
from reftorch.linalg.matrices import check_precise, check_square, extension, identity_like
from reftorch.linalg.solving import inv
from reftorch.linalg.spectra import svd
from reftorch.operators.results import named, result_type_of

_SlogdetResult = result_type_of("linalg_slogdet", "sign logabsdet")


class _Det(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor) -> Tensor:
        out: Tensor = extension("det", (A.dtype,), A)
        ctx.save_for_backward(A, out)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        A, out = ctx.saved_tensors
        cofactors: Tensor = _cofactors(A) if (out == 0).any() else out[..., None, None] * inv(A).mT
        return grads[0][..., None, None] * cofactors.conj()


def _cofactors(A: Tensor) -> Tensor:
    """`det(A) * inv(A).mT`, in a form that divides by nothing, so that A may be singular."""
    U, S, Vh = svd(A)
    others = S.unsqueeze(-2).masked_fill(identity_like(S) == 1, 1).prod(-1)
    cofactors: Tensor = (U * others.unsqueeze(-2) @ Vh).conj()
    return (det(U) * det(Vh))[..., None, None] * cofactors


@operator()
def det(input: Tensor) -> Tensor:
    """The determinant."""
    check_square("det", input)
    check_precise("det", input)
    return named("LinalgDetBackward0", _Det.apply(input))


class _Slogdet(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor) -> tuple[Tensor, Tensor]:
        sign, logarithm = extension("slogdet", (A.dtype, A.dtype.to_real()), A)
        ctx.save_for_backward(A, sign)
        return sign, logarithm

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        (A, sign), (grad_sign, grad) = ctx.saved_tensors, grads
        if A.is_complex():  # then the sign is a phase, which turns smoothly
            grad = grad - 1j * (grad_sign.conj() * sign).imag
        # The logarithm of 0 has no slope. That must not stop the rest of the batch.
        singular = (sign == 0)[..., None, None]
        slope = inv(A.where(~singular, identity_like(A))).mH.masked_fill(singular, math.nan)
        return grad[..., None, None] * slope


@operator()
def slogdet(input: Tensor) -> Any:
    """The determinant's sign, and the logarithm of its size, which doesn't overflow."""
    check_square("slogdet", input)
    check_precise("slogdet", input)
    sign, logarithm = _Slogdet.apply(input)
    return _SlogdetResult(sign, named("LinalgSlogdetBackward0", logarithm))


@operator()
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant: NaN if that is negative."""
    sign, logarithm = slogdet(input)
    out: Tensor = logarithm + sign.log() if input.is_complex() else logarithm
    return out if input.is_complex() else out.masked_fill(sign < 0, math.nan)
