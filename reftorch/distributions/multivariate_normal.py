"""The normal distribution of vectors."""

from collections.abc import Mapping, Sequence

from reftorch import linalg
from reftorch.base import errors, shapes
from reftorch.core.tensor import Tensor
from reftorch.distributions import constraints, utils
from reftorch.distributions.distribution import Distribution
from reftorch.distributions.normal import LOG_SQRT_TAU
from reftorch.operators.creation import eye

__all__ = ["MultivariateNormal"]


class MultivariateNormal(Distribution):
    """`loc + L @ noise`, where the noise is standard and `L @ L.T` is the covariance.

    Give the covariance, or its inverse `precision_matrix`, or the lower triangular L itself.
    """

    arg_constraints: Mapping[str, constraints.Constraint] = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = utils.the_one_given(
            self,
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )
        utils.check_dimensions(self, "loc", loc, 1)
        utils.check_dimensions(self, name, matrix, 2)
        size = matrix.size(-1)
        if matrix.size(-2) != size or loc.size(-1) != size:
            problem = f"{name} of shape {tuple(matrix.shape)} doesn't fit loc's {tuple(loc.shape)}"
            raise errors.shape("MultivariateNormal", problem)
        batch_shape = shapes.broadcast("MultivariateNormal", loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch_shape, size)
        setattr(self, name, matrix.expand(*batch_shape, size, size))
        super().__init__(batch_shape, (size,), validate_args)
        self._L = _factor(name, matrix)  # not expanded, so that work on it is done only once

    def _for_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self.batch_shape, -1, -1)

    @utils.lazy_property
    def scale_tril(self) -> Tensor:
        return self._for_batch(self._L)

    @utils.lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._for_batch(self._L @ self._L.mT)

    @utils.lazy_property
    def precision_matrix(self) -> Tensor:
        inverse = lower_inverse(self._L)
        return self._for_batch(inverse.mT @ inverse)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._L.square().sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + _times(self._L, noise)

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._squared_distance(self._checked(value))
        return -distance / 2 - self._log_det_L() - self.event_shape.numel() * LOG_SQRT_TAU

    def entropy(self) -> Tensor:
        standard = self.event_shape.numel() * (0.5 + LOG_SQRT_TAU)
        return (standard + self._log_det_L()).expand(self.batch_shape)

    def _squared_distance(self, value: Tensor) -> Tensor:
        """The squared Mahalanobis distance, `|inv(L) @ (value - loc)|²`."""
        return _times(lower_inverse(self._L), value - self.loc).square().sum(-1)

    def _log_det_L(self) -> Tensor:
        """`log(det(L))`, which is half the log-determinant of the covariance."""
        return self._L.diagonal(0, -2, -1).log().sum(-1)


def _factor(name: str, matrix: Tensor) -> Tensor:
    if name == "scale_tril":
        return matrix
    if name == "covariance_matrix":
        return linalg.cholesky(matrix)
    # Factorised back to front, the precision is U @ U.T for an upper U, and then L is inv(U.T).
    return lower_inverse(linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT)


def lower_inverse(L: Tensor) -> Tensor:
    identity = eye(L.size(-1), dtype=L.dtype, device=L.device)
    return linalg.solve_triangular(L, identity, upper=False)


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (vectors.unsqueeze(-2) @ matrices.to(vectors.dtype).mT).squeeze(-2)
