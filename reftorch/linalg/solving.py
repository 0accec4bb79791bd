"""Systems of linear equations, and the inverse."""

from typing import Any

from reftorch.base import errors, shapes
from reftorch.core.joint_rules import JointRule
from reftorch.core.primitive import primitive, to_common_device
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import operator, public
from reftorch.dispatch.operands import check_same_dtype
from reftorch.linalg.matrices import (
    by_columns,
    check_precise,
    check_square,
    check_succeeded,
    extension,
    identity_like,
)
from reftorch.operators.joining import cat
from reftorch.operators.reshaping import as_own


@primitive("linalg_inv_ex", A=lambda grad, out: -(out.mH @ grad @ out.mH), conjugate=False)
def _inverse(A: Tensor) -> Tensor:
    """The inverse."""
    out = by_columns(extension("inv", (A.dtype,), A))
    check_succeeded("inv", out, A)
    return out


@public
def inv(A: Tensor) -> Tensor:
    """The inverse. `solve(A, B)` is faster and more accurate than `inv(A) @ B`."""
    check_square("linalg.inv", A)
    check_precise("linalg.inv", A)
    return _inverse(A)


@operator()
def inverse(input: Tensor) -> Tensor:
    """`linalg.inv`."""
    return inv(input)


def _solve_rule(grads: Any, A: Tensor, out: Tensor) -> list[Tensor]:
    grad_B = _solve(A.mH, grads[0])
    return [-(grad_B @ out.mH), grad_B]


@primitive("linalg_solve_ex", joint_rule=JointRule(_solve_rule, inputs=["A", "B"]))
def _solve(A: Tensor, B: Tensor) -> Tensor:
    """The X with `A @ X == B`."""
    X = by_columns(extension("solve", (A.dtype,), A, B))
    check_succeeded("solve", X, A)
    return X


def is_vectors(A: Tensor, B: Tensor) -> bool:
    """Whether the right-hand side is one vector, or one for each matrix."""
    return B.ndim == 1 or B._shape == A._shape[:-1]


def _system(name: str, A: Tensor, B: Tensor, left: bool) -> tuple[Tensor, Tensor]:
    """A and B, checked and with one batch shape. X @ A = B is transposed into the usual form."""
    check_square(name, A)
    check_precise(name, A)
    check_precise(name, B)
    check_same_dtype(name, A, B)
    if A.size(-1) != B.size(-2 if left else -1):
        equation = "A @ X = B" if left else "X @ A = B"
        raise errors.shape(name, f"shapes {A._shape} and {B._shape} don't fit {equation}")
    batch = shapes.broadcast(name, A._shape[:-2], B._shape[:-2])
    A, B = (x.expand(*batch, -1, -1) for x in to_common_device(name, (A, B)))
    return (A, B) if left else (A.mT, B.mT)


@public
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X with `A @ X == B`, or `X @ A == B` if not `left`."""
    if is_vectors(A, B):
        if not left:
            raise errors.shape("linalg.solve", "with left=False, B must be a matrix")
        X = _solve(*_system("linalg.solve", A, B.unsqueeze(-1), left)).squeeze(-1)
    else:
        X = _solve(*_system("linalg.solve", A, B, left))
    return as_own(X if left else X.mT)


def _substitute(L: Tensor, B: Tensor) -> Tensor:
    """Solve L @ X = B, reading only L's lower triangle.

    [L11     ] [X1]   [B1]      The top half is a smaller system of its own. Once X1 is known,
    [L21  L22] [X2] = [B2]      so is the bottom half: L22 @ X2 = B2 - L21 @ X1.
    """
    half = L.size(-1) // 2
    if not half:
        return B / L if L.size(-1) else L @ B
    top = _substitute(L[..., :half, :half], B[..., :half, :])
    rest = B[..., half:, :] - L[..., half:, :half] @ top
    return cat([top, _substitute(L[..., half:, half:], rest)], -2)


@public
def solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve`, reading only one triangle. With `unitriangular`, the diagonal is taken for ones."""
    A, B = _system("linalg.solve_triangular", input, B, left)
    if unitriangular:
        A = A.masked_fill(identity_like(A) == 1, 1)
    if upper == left:  # numbering rows and columns backward makes an upper triangle a lower one
        X = _substitute(A.flip(-2, -1), B.flip(-2)).flip(-2)
    else:
        X = _substitute(A, B)
    return X if left else as_own(X.mT)
