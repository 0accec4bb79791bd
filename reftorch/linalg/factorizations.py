"""Factorisations with a triangular factor: Cholesky and QR."""

from typing import Any

from reftorch.autograd.function import Function
from reftorch.base import errors
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import checked
from reftorch.linalg.matrices import (
    by_columns,
    check_precise,
    check_square,
    check_succeeded,
    extension,
    mirrored,
)
from reftorch.linalg.solving import solve_triangular
from reftorch.operators.joining import cat
from reftorch.operators.reshaping import as_own
from reftorch.operators.results import named, result_type_of

_QRResult = result_type_of("linalg_qr", "Q R")


class _Cholesky(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor) -> Tensor:
        L = by_columns(extension("cholesky", (A.dtype,), mirrored(A)))
        check_succeeded("cholesky", L, A)
        ctx.save_for_backward(L)
        return L

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        (L,) = ctx.saved_tensors
        middle = mirrored(L.mH @ grads[0]) / 2
        return solve_triangular(
            L, solve_triangular(L.mH, middle, upper=True), upper=False, left=False
        )


@checked
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with `L @ L.mH == input`, or else `L.mH`. It reads that triangle."""
    check_square("linalg.cholesky", input)
    check_precise("linalg.cholesky", input)
    out = as_own(_Cholesky.apply(input.mT).mT) if upper else _Cholesky.apply(input)
    return named("LinalgCholeskyExBackward0", out)


class _QR(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor, mode: str) -> tuple[Tensor, Tensor]:
        size = "complete" if mode == "complete" else "reduced"
        Q, R = map(by_columns, extension("qr", (A.dtype, A.dtype), A, mode=size))
        ctx.mode = mode
        ctx.save_for_backward(Q, R)
        return A.new_empty(0) if mode == "r" else Q, R

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        (Q, R), (grad_Q, grad_R) = ctx.saved_tensors, grads
        k = R.size(-2)
        if ctx.mode == "r" or k > R.size(-1):
            problem = f"linalg.qr: these factors have no gradient with mode={ctx.mode!r}"
            raise errors.autograd(problem, "use mode='reduced'")
        # The first k columns of A decide Q. Any further ones are just Q @ R[..., k:].
        grad_rest = Q @ grad_R[..., k:]
        grad_Q = grad_Q + Q @ R[..., k:] @ grad_R[..., k:].mH
        R, grad_R = R[..., :k], grad_R[..., :k]
        scaled = grad_Q + Q @ mirrored(R @ grad_R.mH - grad_Q.mH @ Q)
        return cat([solve_triangular(R.mH, scaled, upper=False, left=False), grad_rest], -1), None


@checked
def qr(A: Tensor, mode: str = "reduced") -> Any:
    """Q with orthonormal columns, and an upper triangular R, with `Q @ R == A`.

    The mode "complete" makes Q square, and "r" leaves it empty.
    """
    check_precise("linalg.qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise errors.runtime("linalg.qr", f"mode is 'reduced', 'complete' or 'r', not {mode!r}")
    Q, R = _QR.apply(A, mode)
    return _QRResult(Q, named("LinalgQrBackward0", R))
