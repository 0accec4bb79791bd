"""The Bernoulli distribution."""

import math
from collections.abc import Mapping, Sequence

from reftorch.base.shapes import Size
from reftorch.core.tensor import Tensor
from reftorch.distributions import constraints, utils
from reftorch.distributions.distribution import Distribution
from reftorch.nn.functional import binary_cross_entropy_with_logits

__all__ = ["Bernoulli"]


class Bernoulli(Distribution):
    """1 with the probability `probs`, and otherwise 0. `logits = log(probs / (1 - probs))`."""

    arg_constraints: Mapping[str, constraints.Constraint] = {
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }
    support = constraints.boolean
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = utils.the_one_given(self, probs=probs, logits=logits)
        (parameter,) = utils.broadcast_all(given)
        setattr(self, name, parameter)
        super().__init__(parameter.shape, validate_args=validate_args)

    @utils.lazy_property
    def probs(self) -> Tensor:
        return utils.logits_to_probs(self.logits, is_binary=True)

    @utils.lazy_property
    def logits(self) -> Tensor:
        return utils.probs_to_logits(self.probs, is_binary=True)

    @property
    def param_shape(self) -> Size:
        return self.batch_shape

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        logits, value = utils.broadcast_all(self.logits, self._checked(value))
        return -binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        parameter = next(iter(self._parameters().values()))
        return self._along_batch(parameter.new_tensor([0, 1]), expand)
