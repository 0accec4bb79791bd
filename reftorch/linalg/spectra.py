"""Eigenvalues and singular values.

A vector turns toward another at a rate of one over the gap between their values, so the gradients
of the vectors are infinite where two values are equal. Those of the values alone are not, which is
why an unused result's gradient stays None here.
"""

import math
from typing import Any

from reftorch.autograd.function import Function
from reftorch.base import errors
from reftorch.core.history import will_record
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import checked
from reftorch.linalg.matrices import (
    by_columns,
    check_precise,
    check_square,
    extension,
    identity_like,
    mirrored,
)
from reftorch.operators.results import named, result_type_of

_EighResult = result_type_of("linalg_eigh", "eigenvalues eigenvectors")
_SVDResult = result_type_of("linalg_svd", "U S Vh")


def _gaps(values: Tensor) -> Tensor:
    """values[j] - values[i] at [i, j]. The diagonal is 1, since zeros are divided by it."""
    return values.unsqueeze(-2) - values.unsqueeze(-1) + identity_like(values)


def _turning(vectors: Tensor, grad: Tensor) -> Tensor:
    """The part of a gradient that turns orthonormal vectors toward each other."""
    along = vectors.mH @ grad
    return along - along.mH


class _Eigh(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor, upper: bool) -> tuple[Tensor, Tensor]:
        whole = mirrored(A.mH if upper else A)
        values, vectors = extension("eigh", (A.dtype.to_real(), A.dtype), whole)
        vectors = by_columns(vectors)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(values, vectors)
        return values, vectors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor, None]:
        (values, V), (grad_values, grad_V) = ctx.saved_tensors, grads
        middle = V.new_zeros(V.shape)
        if grad_values is not None:
            middle = middle + grad_values.diag_embed()
        if grad_V is not None:
            middle = middle + _turning(V, grad_V) / (2 * _gaps(values))
        return V @ middle @ V.mH, None


@checked
def eigh(input: Tensor, UPLO: str = "L") -> Any:
    """The ascending eigenvalues of a symmetric or Hermitian matrix, and its eigenvectors.

    It reads the lower triangle, or the upper one with "U". Each vector's sign is arbitrary.
    """
    check_square("linalg.eigh", input)
    check_precise("linalg.eigh", input)
    if UPLO not in ("L", "U", "l", "u"):
        raise errors.runtime("linalg.eigh", f"UPLO is 'L' or 'U', not {UPLO!r}")
    values, vectors = _Eigh.apply(input, UPLO in "Uu")
    return _EighResult(named("LinalgEighBackward0", values), vectors)


@checked
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues that `eigh` gives."""
    values: Tensor = eigh(input, UPLO).eigenvalues
    return values


class _SVD(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor, full: bool) -> tuple[Tensor, Tensor, Tensor]:
        results = (A.dtype, A.dtype.to_real(), A.dtype)
        U, S, Vh = extension("svd", results, A, full_matrices=full)
        U, Vh = by_columns(U), by_columns(Vh)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(U, S, Vh)
        return U, S, Vh

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor, None]:
        (U, S, Vh), (grad_U, grad_S, grad_Vh) = ctx.saved_tensors, grads
        k = S.size(-1)  # the vectors past these are arbitrary, and get no gradient
        U, V = U[..., :k], Vh.mH[..., :k]
        grad = U.new_zeros(*U.shape[:-1], V.size(-2))
        if grad_S is not None:
            grad = grad + U * grad_S.unsqueeze(-2) @ V.mH
        if grad_U is not None:
            grad = grad + _through_left_vectors(U, S, V, grad_U[..., :k])
        if grad_Vh is not None:  # V holds the left vectors of A.mH
            grad = grad + _through_left_vectors(V, S, U, grad_Vh.mH[..., :k]).mH
        return grad, None


def _through_left_vectors(U: Tensor, S: Tensor, V: Tensor, grad_U: Tensor) -> Tensor:
    turning, columns = _turning(U, grad_U), S.unsqueeze(-2)
    middle = (turning.tril(-1) + turning.triu(1)) * columns / _gaps(S * S)
    if U.is_complex():  # a change of phase, which U and V share equally
        middle = middle + (turning.diagonal(0, -2, -1) / (4 * S)).diag_embed()
    grad = U @ middle
    if U.size(-2) > U.size(-1):  # the vectors can also leave the space that they span
        grad = grad + (grad_U - U @ (U.mH @ grad_U)) / columns
    return grad @ V.mH


def _check_svd(name: str, A: Tensor, driver: str | None) -> None:
    check_precise(name, A)
    if driver is not None:
        raise errors.runtime(name, "there is no choice of driver")
    if not (A.detach().abs() < math.inf).all():  # LAPACK may never return
        raise errors.linalg(name, "the matrix contains infinity or NaN")


@checked
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> Any:
    """U, the descending singular values S, and Vh, with `U @ diag(S) @ Vh == A`.

    With `full_matrices`, U and Vh are filled up to squares. Each pair's sign is arbitrary.
    """
    _check_svd("linalg.svd", A, driver)
    U, S, Vh = _SVD.apply(A, full_matrices)
    return _SVDResult(U, named("LinalgSvdBackward0", S), Vh)


@checked
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values, from the largest down."""
    _check_svd("linalg.svdvals", A, driver)
    recording = will_record(A)  # only the gradient needs the vectors
    S: Tensor = svd(A, False).S if recording else extension("svdvals", (A.dtype.to_real(),), A)
    return S
