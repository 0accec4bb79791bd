"""The shapes of the results of the standard's `linalg` extension."""

from reftorch.base import shapes
from reftorch.compute.meta.array import MetaArray, real_valued


def _batch_of(A: MetaArray, *sizes: int) -> MetaArray:
    """One result of these sizes for each matrix in A."""
    return MetaArray((*A.shape[:-2], *sizes), A.dtype)


def cholesky(A: MetaArray) -> MetaArray:
    return A


def inv(A: MetaArray) -> MetaArray:
    return A


def solve(A: MetaArray, B: MetaArray) -> MetaArray:
    batch = shapes.broadcast("linalg.solve", A.shape[:-2], B.shape[:-2])
    return MetaArray((*batch, *B.shape[-2:]), A.dtype)


def det(A: MetaArray) -> MetaArray:
    return _batch_of(A)


def slogdet(A: MetaArray) -> tuple[MetaArray, MetaArray]:
    return det(A), real_valued(det(A))


def eigvalsh(A: MetaArray) -> MetaArray:
    return real_valued(_batch_of(A, A.shape[-1]))


def eigh(A: MetaArray) -> tuple[MetaArray, MetaArray]:
    return eigvalsh(A), A


def qr(A: MetaArray, *, mode: str = "reduced") -> tuple[MetaArray, MetaArray]:
    m, n = A.shape[-2:]
    k = m if mode == "complete" else min(m, n)
    return _batch_of(A, m, k), _batch_of(A, k, n)


def svdvals(A: MetaArray) -> MetaArray:
    return real_valued(_batch_of(A, min(A.shape[-2:])))


def svd(A: MetaArray, *, full_matrices: bool = True) -> tuple[MetaArray, MetaArray, MetaArray]:
    m, n = A.shape[-2:]
    left, right = (m, n) if full_matrices else (min(m, n), min(m, n))
    return _batch_of(A, m, left), svdvals(A), _batch_of(A, right, n)
