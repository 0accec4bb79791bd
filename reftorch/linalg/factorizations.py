"""Factorisations with a triangular factor: Cholesky and QR."""

from typing import Any

from reftorch.base import errors
from reftorch.core.joint_rules import JointRule
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import public
from reftorch.linalg.matrices import (
    by_columns,
    check_precise,
    check_square,
    check_succeeded,
    extension,
    mirrored,
    zeros_for_none,
)
from reftorch.linalg.solving import solve_triangular
from reftorch.operators import results
from reftorch.operators.joining import cat
from reftorch.operators.reshaping import as_own


def _cholesky_rule(grad: Tensor, out: Tensor) -> Tensor:
    middle = mirrored(out.mH @ grad) / 2
    inner = solve_triangular(out.mH, middle, upper=True)
    return solve_triangular(out, inner, upper=False, left=False)


@primitive("linalg_cholesky_ex", A=_cholesky_rule, conjugate=False)
def _cholesky(A: Tensor) -> Tensor:
    """The lower triangular L with `L @ L.mH == A`."""
    L = by_columns(extension("cholesky", (A.dtype,), mirrored(A)))
    check_succeeded("cholesky", L, A)
    return L


@public
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with `L @ L.mH == input`, or else `L.mH`. It reads that triangle."""
    check_square("linalg.cholesky", input)
    check_precise("linalg.cholesky", input)
    out = as_own(_cholesky(input.mT).mT) if upper else _cholesky(input)
    return out


def _qr_rule(grads: Any, Q: Tensor, R: Tensor, mode: str) -> list[Tensor]:
    (grad_Q, grad_R), k = zeros_for_none(grads, Q, R), R.size(-2)
    if mode == "r" or k > R.size(-1):
        problem = f"linalg.qr: these factors have no gradient with {mode=}"
        raise errors.autograd(problem, "use mode='reduced'")
    # The first k columns of A decide Q. Any further ones are just Q @ R[..., k:].
    grad_rest = Q @ grad_R[..., k:]
    grad_Q = grad_Q + Q @ R[..., k:] @ grad_R[..., k:].mH
    R, grad_R = R[..., :k], grad_R[..., :k]
    scaled = grad_Q + Q @ mirrored(R @ grad_R.mH - grad_Q.mH @ Q)
    return [cat([solve_triangular(R.mH, scaled, upper=False, left=False), grad_rest], -1)]


@primitive("linalg_qr", joint_rule=JointRule(_qr_rule, inputs=["A"], outputs=["Q", "R"]))
def _qr(A: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    """The QR factorisation."""
    size = "complete" if mode == "complete" else "reduced"
    Q, R = map(by_columns, extension("qr", (A.dtype, A.dtype), A, mode=size))
    return A.new_empty(0) if mode == "r" else Q, R


@public
def qr(A: Tensor, mode: str = "reduced") -> Any:
    """Q with orthonormal columns, and an upper triangular R, with `Q @ R == A`.

    The mode "complete" makes Q square, and "r" leaves it empty.
    """
    check_precise("linalg.qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise errors.runtime("linalg.qr", f"mode is 'reduced', 'complete' or 'r', not {mode!r}")
    Q, R = _qr(A, mode)
    return results.linalg_qr(Q, R)
