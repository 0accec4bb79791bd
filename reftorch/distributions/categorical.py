"""The categorical distribution."""

import math
from collections.abc import Mapping, Sequence

from reftorch.base import dtypes
from reftorch.base.shapes import Size
from reftorch.core.tensor import Tensor
from reftorch.distributions import constraints, utils
from reftorch.distributions.distribution import Distribution
from reftorch.operators.creation import arange

__all__ = ["Categorical"]


class Categorical(Distribution):
    """An index into the last dimension of `probs`, or of `logits`. Neither need be normalised."""

    arg_constraints: Mapping[str, constraints.Constraint] = {
        "probs": constraints.simplex,
        "logits": constraints.real_vector,
    }
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = utils.the_one_given(self, probs=probs, logits=logits)
        utils.check_dimensions(self, name, given, 1)
        if name == "probs":
            self._given: Tensor = given / given.sum(-1, keepdim=True)
        else:
            self._given = given - given.logsumexp(-1, keepdim=True)
        setattr(self, name, self._given)
        self._count: int = given.size(-1)
        super().__init__(given.shape[:-1], validate_args=validate_args)

    @utils.lazy_property
    def probs(self) -> Tensor:
        return utils.logits_to_probs(self.logits)

    @utils.lazy_property
    def logits(self) -> Tensor:
        return utils.probs_to_logits(self.probs)

    @property
    def param_shape(self) -> Size:
        return Size((*self.batch_shape, self._count))

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._count - 1)

    @property
    def mean(self) -> Tensor:
        """NaN, since categories are labels and have no mean."""
        return self._given.new_full(self.batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, rows = self._extended_shape(sample_shape), self.probs.reshape(-1, self._count)
        return rows.multinomial(math.prod(sample_shape), replacement=True).T.reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        index = self._checked(value).long().unsqueeze(-1)
        logits = self.logits
        if index._shape[:-1] != logits._shape[:-1]:
            logits, index = utils.broadcast_all(logits, index)
            index = index[..., :1]
        return logits.gather(-1, index).squeeze(-1)

    def entropy(self) -> Tensor:
        finite = self.logits.clamp(min=dtypes.finfo(self.logits.dtype).min)  # as 0 * -inf is NaN
        return -(finite * self.probs).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._along_batch(arange(self._count, device=self._given.device), expand)
