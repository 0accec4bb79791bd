"""The sets in which parameters and samples must lie."""

from reftorch import linalg
from reftorch.core.tensor import Tensor

__all__ = [
    "Constraint",
    "boolean",
    "greater_than",
    "greater_than_eq",
    "independent",
    "integer_interval",
    "interval",
    "less_than",
    "lower_cholesky",
    "multinomial",
    "nonnegative",
    "positive",
    "positive_definite",
    "real",
    "real_vector",
    "simplex",
    "unit_interval",
]

Bound = Tensor | float


class Constraint:
    """A set whose members have `event_dim` dimensions."""

    event_dim = 0
    is_discrete = False

    def check(self, value: Tensor) -> Tensor:
        """Whether each member of a batch is in the set."""
        raise NotImplementedError

    def __repr__(self) -> str:
        bounds = [f"{name}={value}" for name, value in vars(self).items()]
        return f"{type(self).__name__.lstrip('_')}({', '.join(bounds)})"


class _Real(Constraint):
    def check(self, value: Tensor) -> Tensor:
        return value == value  # which only NaN fails


class _Boolean(Constraint):
    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)


class _GreaterThan(Constraint):
    def __init__(self, lower_bound: Bound) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class _GreaterThanEq(_GreaterThan):
    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


class _LessThan(Constraint):
    def __init__(self, upper_bound: Bound) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class _Interval(Constraint):
    def __init__(self, lower_bound: Bound, upper_bound: Bound) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class _IntegerInterval(_Interval):
    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        is_within = super().check(value)
        return is_within & (value % 1 == 0) if value._dtype.is_inexact else is_within


class _Simplex(Constraint):
    """Vectors of probabilities."""

    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-6)


class _Multinomial(Constraint):
    """Vectors of counts, with a total of at most `upper_bound`."""

    event_dim = 1
    is_discrete = True

    def __init__(self, upper_bound: Bound) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)

    def __repr__(self) -> str:
        return "Multinomial()"


class _LowerCholesky(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        is_lower = (value == value.tril()).flatten(-2).all(-1)
        return is_lower & (value.diagonal(0, -2, -1) > 0).all(-1)


class _PositiveDefinite(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        is_symmetric = value.isclose(value.mT, atol=1e-6).flatten(-2).all(-1)
        if not is_symmetric.all():
            return is_symmetric
        return (linalg.eigvalsh(value.detach()) > 0).all(-1)


class _IndependentConstraint(Constraint):
    """Blocks of `reinterpreted_batch_ndims` dimensions, all of whose elements meet a constraint."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete

    def check(self, value: Tensor) -> Tensor:
        is_met, count = self.base_constraint.check(value), self.reinterpreted_batch_ndims
        return is_met.all(tuple(range(-count, 0))) if count else is_met

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint}, {self.reinterpreted_batch_ndims})"


greater_than, greater_than_eq, less_than = _GreaterThan, _GreaterThanEq, _LessThan
interval, integer_interval = _Interval, _IntegerInterval
independent, multinomial = _IndependentConstraint, _Multinomial

real, boolean, simplex = _Real(), _Boolean(), _Simplex()
positive, nonnegative, unit_interval = greater_than(0.0), greater_than_eq(0.0), interval(0.0, 1.0)
real_vector = independent(real, 1)
lower_cholesky, positive_definite = _LowerCholesky(), _PositiveDefinite()
