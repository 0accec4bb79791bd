"""Determinants."""

import math
from typing import Any

from reftorch.core.joint_rules import JointRule
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import operator
from reftorch.linalg.matrices import (
    check_precise,
    check_square,
    extension,
    identity_like,
    zeros_for_none,
)
from reftorch.linalg.solving import inv
from reftorch.linalg.spectra import svd
from reftorch.operators import results
from reftorch.operators.masks import any_true


def _det_rule(grad: Tensor, A: Tensor, out: Tensor) -> Tensor:
    is_singular = any_true(out == 0)
    cofactors: Tensor = _cofactors(A) if is_singular else out[..., None, None] * inv(A).mT
    return grad[..., None, None] * cofactors


@primitive("linalg_det", A=_det_rule)
def _det(A: Tensor) -> Tensor:
    """The determinant."""
    out: Tensor = extension("det", (A.dtype,), A)
    return out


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
    return _det(input)


def _slogdet_rule(grads: Any, A: Tensor, sign: Tensor) -> list[Tensor]:
    grad_sign, grad = zeros_for_none(grads, sign, sign.real)
    if A.is_complex():  # then the sign is a phase, which turns smoothly
        grad = grad - 1j * (grad_sign.conj() * sign).imag
    # The logarithm of 0 has no derivative. That must not stop the rest of the batch.
    singular = (sign == 0)[..., None, None]
    slope = inv(A.where(~singular, identity_like(A))).mH.masked_fill(singular, math.nan)
    return [grad[..., None, None] * slope]


@primitive("linalg_slogdet", joint_rule=JointRule(_slogdet_rule, inputs=["A"], outputs=["sign"]))
def _slogdet(A: Tensor) -> Any:
    """The determinant's sign, and the logarithm of its absolute value."""
    return extension("slogdet", (A.dtype, A.dtype.to_real()), A)


@operator()
def slogdet(input: Tensor) -> Any:
    """The determinant's sign, and the logarithm of its absolute value, which doesn't overflow."""
    check_square("slogdet", input)
    check_precise("slogdet", input)
    sign, logarithm = _slogdet(input)
    return results.linalg_slogdet(sign, logarithm)


@operator()
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant: NaN if that is negative."""
    sign, logarithm = slogdet(input)
    out: Tensor = logarithm + sign.log() if input.is_complex() else logarithm
    return out if input.is_complex() else out.masked_fill(sign < 0, math.nan)
