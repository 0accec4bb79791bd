"""Special functions. Most are other names for top-level operators."""

import math

from reftorch.base.names import explain_missing
from reftorch.base.promotion import INT_TO_FLOAT
from reftorch.compute.formula import Array, Namespace
from reftorch.dispatch.declare import FUNCTIONS, public
from reftorch.dispatch.pointwise import EITHER, pointwise

# fmt: off
__all__ = [
    "digamma", "entr", "erf", "erfc", "erfinv", "exp2", "expit", "expm1", "gammaln", "log1p",
    "log_softmax", "logit", "logsumexp", "ndtr", "psi", "round", "sinc", "softmax", "xlog1py",
    "xlogy",
]
# fmt: on


@pointwise(
    promote=INT_TO_FLOAT,
    name="special_entr",
    grad=lambda xp, grad, input: -grad * (1 + xp.log(input)),
)
def _entr(xp: Namespace, input: Array) -> Array:
    """`-input * log(input)`, a term of an entropy. It is 0 at zero, and -inf below."""
    return xp.where(input < 0, -math.inf, xp.where(input == 0, 0.0, -input * xp.log(input)))


@pointwise(
    promote=INT_TO_FLOAT,
    grad=lambda xp, grad, input: grad * xp.exp(-input * input / 2) / math.sqrt(2 * math.pi),
)
def _ndtr(xp: Namespace, input: Array) -> Array:
    """The standard normal distribution's CDF, `(1 + erf(input / sqrt(2))) / 2`."""
    return (1 + xp.erf(input * math.sqrt(0.5))) / 2


@pointwise(
    promote=INT_TO_FLOAT,
    name="special_xlog1py",
    grad=(
        lambda xp, grad, input, other: xp.where(
            (input == 0) & (other <= -1), 0.0, grad * xp.log1p(other)
        ),
        lambda xp, grad, input, other: grad * input / (other + 1),
    ),
    tensors=EITHER,
)
def _xlog1py(xp: Namespace, input: Array, other: Array) -> Array:
    """`input * log1p(other)`, taken as 0 where `input` is 0."""
    return xp.where((input == 0) & ~xp.isnan(other), 0.0, input * xp.log1p(other))


entr, ndtr, xlog1py = public(_entr), public(_ndtr), public(_xlog1py)

# A pointwise operator's own module has it without `out=`, so the published ones are looked up.
erf, erfc, erfinv = FUNCTIONS["erf"], FUNCTIONS["erfc"], FUNCTIONS["erfinv"]
gammaln, digamma, psi = FUNCTIONS["lgamma"], FUNCTIONS["digamma"], FUNCTIONS["digamma"]
exp2, expm1, log1p = FUNCTIONS["exp2"], FUNCTIONS["expm1"], FUNCTIONS["log1p"]
expit, logit, xlogy = FUNCTIONS["sigmoid"], FUNCTIONS["logit"], FUNCTIONS["xlogy"]
softmax, log_softmax = FUNCTIONS["softmax"], FUNCTIONS["log_softmax"]
logsumexp, round, sinc = FUNCTIONS["logsumexp"], FUNCTIONS["round"], FUNCTIONS["sinc"]

__getattr__ = explain_missing(__name__)
