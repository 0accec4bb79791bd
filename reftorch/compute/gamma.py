"""The logarithm of the gamma function, and its first two derivatives.

Each has a series that is good for large x. Γ(x + 1) = x Γ(x) links small x to those, and
Γ(x) Γ(1 - x) = π / sin(πx) links negative x to positive.

A formula computes every branch and then chooses. Higher derivatives go back through all of them,
so the branches of `digamma` and `trigamma` stay finite even where they are not chosen.
"""

import math

from reftorch.compute.formula import Array, Namespace
from reftorch.compute.special import Ratio, polynomial, ratio

LARGE = 10  # from here on, the series are good to float64's last digit
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}

# fmt: off
_NEAR_2: Ratio = (  # log Γ(2 + z) / z for |z| <= 1/2, in terms of z + 1/2, fitted to 1e-18
    (0.24156447527049044, 0.8520656777253038, 0.9358117626517074, 0.4401380270783964,
     0.09228559535430372, 0.007605085008644387, 0.00015907523507044025),
    (1.0, 1.8293943041361622, 1.2418701405445884, 0.38500029025279836, 0.05396246798544468,
     0.00288267334849023, 3.433584336741321e-05),
)
# fmt: on


def lgamma(xp: Namespace, x: Array) -> Array:
    """`log(abs(Γ(x)))`."""
    mirrored = x < -0.5
    size = xp.where(mirrored, -x, x)
    direct = xp.where(size < LARGE, _lgamma_of_small(xp, size), _stirling(xp, size))
    sine = xp.abs(xp.sin(math.pi * (x - xp.round(x))))
    result = xp.where(mirrored, xp.log(math.pi / (size * sine)) - direct, direct)
    return xp.where(xp.isinf(x) | (mirrored & (sine == 0)), math.inf, result)


def _lgamma_of_small(xp: Namespace, x: Array) -> Array:
    """Whole steps lead to 2 + z. Going up to the series instead would blur the zeros at 1 and 2."""
    whole = xp.round(x)
    z = x - whole
    product = xp.ones_like(x)
    for step in range(2, LARGE):
        product = xp.where(step < whole, product * (step + z), product)
    below_2 = xp.where(whole < 2, xp.log1p(z), 0.0) + xp.where(whole < 1, xp.log(xp.abs(z)), 0.0)
    return z * ratio(_NEAR_2, z + 0.5) + xp.log(product) - below_2


def _stirling(xp: Namespace, x: Array) -> Array:
    series = polynomial([b / (n * (n - 1)) for n, b in _BERNOULLI.items()], 1 / (x * x)) / x
    return (x - 0.5) * (xp.log(x) - 1) + (math.log(2 * math.pi) - 1) / 2 + series


def digamma(xp: Namespace, x: Array) -> Array:
    """The derivative of `lgamma`."""
    size, angle = _reflected(xp, x, x < 0)
    far = size + LARGE
    square = 1 / (far * far)
    series = square * polynomial([b / n for n, b in _BERNOULLI.items()], square)
    steps = sum(1 / (size + step) for step in reversed(range(LARGE)))
    direct = xp.log(far) - 0.5 / far - series - steps
    mirrored = xp.where(angle == 0, math.nan, direct - math.pi / xp.tan(angle))
    return xp.where(x < 0, mirrored, xp.where(x == 0, -1 / size, direct))


def trigamma(xp: Namespace, x: Array) -> Array:
    """The derivative of `digamma`, to nine digits: six steps and three terms give PyTorch's."""
    size, angle = _reflected(xp, x, x < 0.5)
    far = size + 6
    square = 1 / (far * far)
    series = square * polynomial([_BERNOULLI[n] for n in (2, 4, 6)], square)
    steps = sum(1 / ((size + step) * (size + step)) for step in reversed(range(6)))
    direct = (1 + 0.5 / far + series) / far + steps
    cosecant = math.pi / xp.sin(angle)
    return xp.where(x < 0.5, cosecant * cosecant - direct, direct)


def _reflected(xp: Namespace, x: Array, mirrored: Array) -> tuple[Array, Array]:
    """Where `mirrored`: 1 - x, and πx less its whole half turns. Elsewhere x, and any angle."""
    return xp.where(mirrored, 1 - x, x), xp.where(mirrored, math.pi * (x - xp.round(x)), 1.0)
