"""Linear algebra, on well-conditioned matrices: others lose digits in any implementation."""

import math
from collections.abc import Callable

import numpy as np

from reftorch.base import dtypes
from reftorch_conformance.case import Call, Data, call
from reftorch_conformance.draws import Draw
from reftorch_conformance.samples.products import mm
from reftorch_conformance.samples.table import declare, distinct
from reftorch_conformance.tolerances import COMPOUND, EXACT

PRECISE = (dtypes.float32, dtypes.float64)
LARGEST = 6
# For functions of symmetric matrices, since a finite difference would break the symmetry.
SYMMETRIC = "(({first} + {first}.mT) / 2)"


def _orthonormal(d: Draw, batch: int, rows: int, columns: int) -> np.ndarray:
    return np.linalg.qr(d.rng.standard_normal((batch, rows, columns))).Q


def matrices(d: Draw, rows: int, columns: int, symmetric: bool = False) -> Data:
    """A batch whose singular values are evenly spread from 1 to 2."""
    batch, rank = d.small(), min(rows, columns)
    U = _orthonormal(d, batch, rows, rank)
    V = U if symmetric else _orthonormal(d, batch, columns, rank)
    return distinct(d.data(U * np.linspace(1, 2, rank) @ V.mT, d.dtype))


def square(d: Draw) -> Call:
    return call(matrices(d, d.upto(LARGEST), d.upto(LARGEST)))


def positive(d: Draw) -> Call:
    return call(matrices(d, d.upto(LARGEST), d.upto(LARGEST), symmetric=True))


def oblong(d: Draw) -> Call:
    return call(matrices(d, d.upto(LARGEST), d.small() + 1))


def with_right_side(matrix: Callable[[Draw], Call], **options: bool) -> Callable[[Draw], Call]:
    def sample(d: Draw) -> Call:
        (A,) = matrix(d).args
        return call(A, d.tensor([*A.shape[:-1], d.small()], palette="ordinary"), **options)

    return sample


def vectors(d: Draw) -> Call:
    return call(d.tensor([d.size, 3]), d.tensor([d.size, 3]), dim=-1)


def factorised(names: str, sample: Callable[[Draw], Call], code: str = "") -> None:
    declare(names, COMPOUND, sample, only=PRECISE, code=code)


factorised("linalg.inv inverse det slogdet", square)
factorised("logdet", positive)
factorised("linalg.cholesky", positive, "result = torch.linalg.cholesky" + SYMMETRIC)
factorised("linalg.eigvalsh", positive, "result = torch.linalg.eigvalsh" + SYMMETRIC)
factorised("linalg.svdvals linalg.pinv pinverse linalg.matrix_rank", oblong)
factorised("linalg.solve", with_right_side(square))
factorised("linalg.solve_triangular", with_right_side(positive, upper=True))
factorised("linalg.lstsq", with_right_side(oblong), "result = torch.linalg.lstsq({all}).solution")
factorised("matrix_power", lambda d: call(*square(d).args, d.pick(3, -2, 0)))
factorised("linalg.matrix_norm", lambda d: call(*oblong(d).args, d.pick("nuc", 2, 1, "fro")))
# A library is free to choose each vector's sign, so the factors are checked through products.
factorised("linalg.qr", oblong, "Q, R = torch.linalg.qr({all})\nresult = Q @ R, R.mT @ R")
factorised("linalg.eigh", positive, f"L, V = torch.linalg.eigh{SYMMETRIC}\nresult = L, V * V")
factorised(
    "linalg.svd", oblong, "U, S, Vh = torch.linalg.svd({all}, False)\nresult = S, U @ Vh, Vh * Vh"
)

declare("cross linalg.cross linalg.vecdot", COMPOUND, vectors)
declare("linalg.diagonal", EXACT, lambda d: call(d.tensor(d.shape(2)), offset=d.between(-1, 1)))
declare(
    "linalg.norm linalg.vector_norm",
    COMPOUND,
    lambda d: call(x := d.tensor(d.shape(1)), d.pick(2, 1, math.inf), d.dim(x)),
)
declare("linalg.multi_dot", COMPOUND, lambda d: call(list(mm(d).args)))
