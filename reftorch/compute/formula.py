"""Formulas: mathematics written once, for readers and for every backend.

    @formula
    def softmax(xp, x, *, axis):
        e = xp.exp(x - xp.max(x, axis=axis, keepdims=True))
        return e / xp.sum(e, axis=axis, keepdims=True)

A plain backend calls the function on arrays. A device calls it once on symbols, and compiles
what it sees into one kernel. So a formula keeps to these rules:

- It uses only operators and `xp`: the standard's elementwise functions, `erf`, and `sum`, `prod`,
  `mean`, `max`, `min`, `any` and `all`.
- Positional parameters are operands: arrays that broadcast together, or numbers, which arrive
  as 0-d arrays. They are cast to the compute dtype, but for those named in `keep`.
- Keyword-only parameters are flags. It may branch on flags and dtypes, and on nothing else. Of
  `axis` it may ask only whether it is empty.
- It reduces only over the flag `axis`, a tuple, always with `keepdims=True`, and only values that
  have the operands' whole shape.
- It returns an array or a tuple of them, each of the whole shape or of the reduced one.
"""

import inspect
from collections.abc import Callable, Collection
from types import CodeType
from typing import Any

Array = Any  # whatever the backend's namespace makes
Namespace = Any  # an Array API namespace, by convention called `xp`


class Formula:
    def __init__(self, function: Callable[..., Any], keep: Collection[str] = ()) -> None:
        self.function = function
        self.is_sum = False
        self.name: str = function.__name__
        self.operands = positional_names(function)[1:]
        self.kept = frozenset(i for i, name in enumerate(self.operands) if name in keep)

    def __repr__(self) -> str:
        return f"<formula {self.name}>"


def formula(function: Callable[..., Any]) -> Formula:
    """Declare a formula whose operands are all cast to the compute dtype."""
    return Formula(function)


def formula_keeping(*keep: str) -> Callable[[Callable[..., Any]], Formula]:
    """Declare a formula in which the named operands, such as masks and labels, keep their dtype."""
    return lambda function: Formula(function, keep)


def sum_formula(function: Callable[..., Any]) -> Formula:
    """Declare a formula whose only reductions are final sums, so that it can be taken in parts."""
    declared = Formula(function)
    declared.is_sum = True
    return declared


def positional_names(function: Callable[..., Any]) -> tuple[str, ...]:
    code: CodeType = inspect.unwrap(function).__code__
    return code.co_varnames[: code.co_argcount]


def flag_names(function: Callable[..., Any]) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]


@formula
def identity(xp: Namespace, x: Array) -> Array:
    """A copy; and since formulas cast on load and store, a cast."""
    return x


@sum_formula
def total(xp: Namespace, x: Array, *, axis: tuple[int, ...]) -> Array:
    return xp.sum(x, axis=axis, keepdims=True)


@sum_formula
def squares(xp: Namespace, x: Array, *, axis: tuple[int, ...]) -> Array:
    return xp.sum(x * x, axis=axis, keepdims=True)


@formula
def plus(xp: Namespace, x: Array, y: Array) -> Array:
    return x + y
