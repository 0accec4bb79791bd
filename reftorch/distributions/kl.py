"""The Kullback-Leibler divergence, for the pairs of distributions that have a formula."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from reftorch.base import errors
from reftorch.core.tensor import Tensor
from reftorch.distributions.bernoulli import Bernoulli
from reftorch.distributions.categorical import Categorical
from reftorch.distributions.distribution import Distribution
from reftorch.distributions.independent import Independent
from reftorch.distributions.multivariate_normal import MultivariateNormal, lower_inverse
from reftorch.distributions.normal import LOG_SQRT_TAU, Normal
from reftorch.distributions.uniform import Uniform
from reftorch.distributions.utils import broadcast_all, sum_last
from reftorch.nn.functional import logsigmoid
from reftorch.operators.creation import full_like

__all__ = ["kl_divergence", "register_kl"]

F = TypeVar("F", bound=Callable[[Any, Any], Tensor])

_FORMULAS: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type[Distribution], type_q: type[Distribution]) -> Callable[[F], F]:
    """Decorate the function that computes `kl_divergence` for two classes and their subclasses."""
    for cls in (type_p, type_q):
        if not (isinstance(cls, type) and issubclass(cls, Distribution)):
            raise errors.wrong_type("register_kl", "each argument", "a Distribution's class", cls)

    def register(formula: F) -> F:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """`KL(p || q)`: the mean of `p.log_prob(x) - q.log_prob(x)` over samples x of p."""
    for type_p in type(p).__mro__:
        for type_q in type(q).__mro__:
            if (type_p, type_q) in _FORMULAS:
                return _FORMULAS[type_p, type_q](p, q)
    problem = f"there is no formula for {type(p).__name__} and {type(q).__name__}"
    raise errors.unsupported("kl_divergence", problem, "add one with register_kl")


def _term(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """One outcome's `p * log(p / q)`, with its limits where either probability is 0."""
    return (p * log_ratio).masked_fill(q == 0, math.inf).masked_fill(p == 0, 0)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: Bernoulli, q: Bernoulli) -> Tensor:
    ones = _term(p.probs, q.probs, logsigmoid(p.logits) - logsigmoid(q.logits))
    zeros = _term(1 - p.probs, 1 - q.probs, logsigmoid(-p.logits) - logsigmoid(-q.logits))
    return ones + zeros


@register_kl(Categorical, Categorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _term(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio**2 + distance**2 - 1) / 2 - ratio.log()


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    sticks_out = (p.low < q.low) | (p.high > q.high)
    return (q.entropy() - p.entropy()).masked_fill(sticks_out, math.inf)


@register_kl(Uniform, Normal)
def _uniform_from_normal(p: Uniform, q: Normal) -> Tensor:
    mean_square = (p.variance + (p.mean - q.loc) ** 2) / q.variance
    return mean_square / 2 + q.scale.log() + LOG_SQRT_TAU - p.entropy()


@register_kl(Normal, Uniform)
def _normal_from_uniform(p: Normal, q: Uniform) -> Tensor:
    return full_like(broadcast_all(p.loc, q.low)[0], math.inf)


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    if p.event_shape != q.event_shape:
        sizes = f"{p.event_shape.numel()} and {q.event_shape.numel()}"
        raise errors.value("kl_divergence", f"the distributions are of vectors of {sizes} numbers")
    spread = sum_last((lower_inverse(q._L) @ p._L).square(), 2)
    mean_square = spread + q._squared_distance(p.loc)
    return (mean_square - p.event_shape.numel()) / 2 + q._log_det_L() - p._log_det_L()


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise errors.unsupported("kl_divergence", "both must reinterpret as many dimensions")
    return sum_last(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)
