"""Probability distributions. With the same seed, their samples are PyTorch's."""

from reftorch.base.names import explain_missing
from reftorch.distributions import constraints, utils
from reftorch.distributions.bernoulli import Bernoulli
from reftorch.distributions.categorical import Categorical
from reftorch.distributions.distribution import Distribution
from reftorch.distributions.independent import Independent
from reftorch.distributions.kl import kl_divergence, register_kl
from reftorch.distributions.multinomial import Multinomial
from reftorch.distributions.multivariate_normal import MultivariateNormal
from reftorch.distributions.normal import Normal
from reftorch.distributions.uniform import Uniform

__all__ = [
    "Bernoulli",
    "Categorical",
    "Distribution",
    "Independent",
    "Multinomial",
    "MultivariateNormal",
    "Normal",
    "Uniform",
    "constraints",
    "kl_divergence",
    "register_kl",
    "utils",
]

__getattr__ = explain_missing(__name__)
