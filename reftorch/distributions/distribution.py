"""What all distributions share: shapes, validation and printing."""

import copy
from collections.abc import Mapping, Sequence
from typing import Self

from reftorch.base import errors
from reftorch.base.shapes import Size
from reftorch.core.grad_mode import no_grad
from reftorch.core.tensor import Tensor
from reftorch.distributions.constraints import Constraint

__all__ = ["Distribution"]


class Distribution:
    """A batch of distributions of one family.

    Samples have the shape `sample_shape + batch_shape + event_shape`. `log_prob` gives one number
    for each event.
    """

    has_rsample = False
    has_enumerate_support = False
    _validate_args = __debug__

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        """A subclass sets its parameters first, and then calls this."""
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, value in self._parameters().items():
                self._check(f"the parameter {name}", value, self.arg_constraints[name])

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions check their parameters and the values given to them."""
        if value not in (True, False):
            raise errors.value("set_default_validate_args", f"expected a bool, got {value!r}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        return self._event_shape

    @property
    def arg_constraints(self) -> Mapping[str, Constraint]:
        """For each parameter's name, the set that it must lie in."""
        return {}

    @property
    def support(self) -> Constraint:
        """The set that samples lie in."""
        raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random values, through which no gradient flows."""
        return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """A reparameterized sample, through which gradients reach the parameters."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at `value`."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample that is at most `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value, along a new first dimension. With `expand`, for the whole batch."""
        raise self._lacks("enumerate_support")

    def entropy(self) -> Tensor:
        """`-E[log_prob(x)]`, in nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """`exp(entropy)`."""
        return self.entropy().exp()

    def expand(self, batch_shape: Sequence[int]) -> Self:
        """The same distributions, repeated to fill a larger batch. No parameter is copied."""
        expanded = copy.copy(self)
        expanded._batch_shape = Size(batch_shape)
        for name, value in self._parameters().items():
            own_shape = value.shape[value.ndim - self.arg_constraints[name].event_dim :]
            setattr(expanded, name, value.expand((*batch_shape, *own_shape)))
        return expanded

    def __repr__(self) -> str:
        shown = [
            f"{name}: {value if value.numel() == 1 else value.shape}"
            for name, value in self._parameters().items()
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _parameters(self) -> dict[str, Tensor]:
        """Those that were given, and those that have been worked out from them so far."""
        return {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}

    def _lacks(self, name: str) -> NotImplementedError:
        return errors.unsupported(type(self).__name__, f"this distribution has no {name}")

    def _check(self, what: str, value: Tensor, constraint: Constraint) -> None:
        if not constraint.check(value).all():
            problem = f"{what} must satisfy the constraint {constraint}, but is\n{value}"
            raise errors.value(type(self).__name__, problem)

    # Users' subclasses call these two, so they have PyTorch's names.

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        if isinstance(sample_shape, int):
            problem = f"sample_shape must be a tuple, such as ({sample_shape},)"
            raise errors.argument(type(self).__name__, problem)
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _validate_sample(self, value: Tensor) -> None:
        name, expected = type(self).__name__, self._extended_shape()
        if not isinstance(value, Tensor):
            raise errors.value(name, f"the value must be a Tensor, not {type(value).__name__}")
        shape = value._shape
        is_event = shape[len(shape) - len(self._event_shape) :] == self._event_shape
        sizes = zip(reversed(shape), reversed(expected))
        if not is_event or any(a != b and 1 not in (a, b) for a, b in sizes):
            problem = f"a value of shape {shape} doesn't fit samples of {tuple(expected)}"
            raise errors.value(name, problem)
        if type(self).support is not Distribution.support:
            self._check("the value", value, self.support)

    def _checked(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value

    def _along_batch(self, values: Tensor, expand: bool) -> Tensor:
        """A vector of possible values, in the shape that `enumerate_support` promises."""
        values = values.view(-1, *[1] * len(self._batch_shape))
        return values.expand(-1, *self._batch_shape) if expand else values
