"""Reducing values in groups, each of which has its own number of members.

`terms` is a vector, and `groups` gives each term a number below `size`. No group is empty.
"""

from collections.abc import Callable

from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.operators.comparison import maximum, minimum, where
from reftorch.operators.gather import scatter_add, take
from reftorch.operators.joining import cat
from reftorch.operators.masks import any_true

Combine = Callable[[Tensor, Tensor], Tensor]


def _sums(terms: Tensor, groups: Tensor, size: int) -> Tensor:
    return scatter_add(terms, [groups], 0, (size,))


def _counts(groups: Tensor, size: int) -> Tensor:
    return _sums(groups.new_ones(groups._shape), groups, size)


def _means(terms: Tensor, groups: Tensor, size: int) -> Tensor:
    rounding = None if terms.dtype.is_inexact else "floor"
    sums = _sums(terms.to(terms.dtype.computed_in), groups, size)
    return sums.div(_counts(groups, size), rounding_mode=rounding).to(terms.dtype)


def _combined(terms: Tensor, groups: Tensor, size: int, combine: Combine) -> Tensor:
    """Sort the groups into runs. Each step doubles how far back in its run a term reaches."""
    groups, order = groups.sort()
    running, reach = take(terms, [order], 0, None).to(terms.dtype.computed_in), 1
    while any_true(same := groups[reach:] == groups[:-reach]):
        later = running[reach:]
        running = cat([running[:reach], where(same, combine(later, running[:-reach]), later)])
        reach *= 2
    return take(running, [_counts(groups, size).cumsum(0) - 1], 0, None).to(terms.dtype)


def _tie_rule(grad: Tensor, terms: Tensor, groups: Tensor, out: Tensor) -> Tensor:
    wins = (terms == take(out, [groups], 0, None)).to(grad.dtype)
    return wins * take(grad / _sums(wins, groups, len(out)), [groups], 0, None)


@primitive("scatter_reduce", terms=_tie_rule)
def _extremes(terms: Tensor, groups: Tensor, size: int, choose: Combine) -> Tensor:
    """Each group's maximum or minimum. Terms that tie for it share the gradient equally."""
    return _combined(terms, groups, size, choose)


REDUCTIONS: dict[str, Callable[[Tensor, Tensor, int], Tensor]] = {
    "sum": _sums,
    "mean": _means,
    "prod": lambda terms, groups, size: _combined(terms, groups, size, Tensor.mul),
    "amax": lambda terms, groups, size: _extremes(terms, groups, size, maximum),
    "amin": lambda terms, groups, size: _extremes(terms, groups, size, minimum),
}
