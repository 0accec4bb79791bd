"""Linear algebra. Every function takes a matrix or a batch of them."""

from reftorch.base.errors import LinAlgError
from reftorch.base.names import explain_missing
from reftorch.linalg.determinants import det, slogdet
from reftorch.linalg.factorizations import cholesky, qr
from reftorch.linalg.least_squares import lstsq, matrix_rank, pinv
from reftorch.linalg.norms import matrix_norm, norm, vector_norm
from reftorch.linalg.products import cross, diagonal, matrix_power, multi_dot, vecdot
from reftorch.linalg.solving import inv, solve, solve_triangular
from reftorch.linalg.spectra import eigh, eigvalsh, svd, svdvals
from reftorch.operators.matmul import matmul

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "vecdot",
    "vector_norm",
]

__getattr__ = explain_missing(__name__)
