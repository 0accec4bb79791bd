"""The multinomial distribution."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

from reftorch.base import errors
from reftorch.base.shapes import Size
from reftorch.core.tensor import Tensor
from reftorch.distributions import constraints, utils
from reftorch.distributions.categorical import Categorical
from reftorch.distributions.distribution import Distribution
from reftorch.nn.functional import softplus
from reftorch.operators.creation import arange, ones_like

__all__ = ["Multinomial"]


class Multinomial(Distribution):
    """How often each category comes up in `total_count` draws from a `Categorical`."""

    arg_constraints: Mapping[str, constraints.Constraint] = Categorical.arg_constraints

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise errors.unsupported("Multinomial", "total_count must be one int for the batch")
        if total_count < 0:
            raise errors.value("Multinomial", f"total_count can't be negative, got {total_count}")
        self.total_count = total_count
        self._draw = Categorical(probs, logits, validate_args)
        super().__init__(self._draw.batch_shape, self.param_shape[-1:], validate_args)

    def expand(self, batch_shape: Sequence[int]) -> Self:
        expanded = super().expand(batch_shape)
        expanded._draw = self._draw.expand(batch_shape)
        return expanded

    @property
    def probs(self) -> Tensor:
        return self._draw.probs

    @property
    def logits(self) -> Tensor:
        return self._draw.logits

    @property
    def param_shape(self) -> Size:
        return self._draw.param_shape

    @property
    def support(self) -> constraints.Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        draws = self._draw.sample((self.total_count, *sample_shape)).movedim(0, -1)
        return draws.new_zeros(shape).scatter_add(-1, draws, ones_like(draws)).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        logits, counts = utils.broadcast_all(self.logits, self._checked(value))
        orders = _log_factorial(counts.sum(-1)) - _log_factorial(counts).sum(-1)
        never = (counts == 0) & (logits == -math.inf)
        return orders + (counts * logits.masked_fill(never, 0)).sum(-1)

    def entropy(self) -> Tensor:
        """`n * H(categorical) - log(n!) + sum(E[log(k!)])`, where k is each category's count."""
        n = self.total_count
        # Each category's count k has a binomial distribution.
        k = arange(n + 1, dtype=self.probs.dtype, device=self.probs.device)
        log_choices = math.lgamma(n + 1) - _log_factorial(k) - _log_factorial(n - k)
        log_odds = utils.probs_to_logits(self.probs, is_binary=True).unsqueeze(-1)
        chances = (log_choices + k * log_odds - n * softplus(log_odds)).exp()
        orders = math.lgamma(n + 1) - utils.sum_last(chances * _log_factorial(k), 2)
        return n * self._draw.entropy() - orders


def _log_factorial(counts: Tensor) -> Tensor:
    return (counts + 1).lgamma()
