"""Preparing a primitive's derivative rules when it is declared, so that a call has little to do."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

from reftorch.base.dtypes import Kind
from reftorch.compute.formula import Formula
from reftorch.core.tensor import Tensor


@dataclass(frozen=True, slots=True)
class Rule:
    function: Callable[..., Any]
    input_name: str  # of the argument whose gradient it gives
    input: int  # that argument's position
    needs: tuple[str, ...]  # the names of its parameters after `grad`
    pick: Callable[[tuple[Any, ...]], tuple[Any, ...]]  # finds their values in (out, *args)
    formula: Formula | None  # the same rule on arrays, if it is one formula


Rules = Mapping[Kind, Sequence[Rule]]  # for each kind of dtype that the result may have


def parameter_names(function: Callable[..., Any]) -> tuple[str, ...]:
    """The names of the positional parameters. A variadic one keeps its star."""
    code = inspect.unwrap(function).__code__
    names: tuple[str, ...] = code.co_varnames[: code.co_argcount]
    if code.co_flags & inspect.CO_VARARGS:
        return (*names, f"*{code.co_varnames[code.co_argcount + code.co_kwonlyargcount]}")
    return names


def rules_by_kind(
    parameters: Sequence[str], functions: Mapping[str, Callable[..., Any]], conjugate: bool = True
) -> Rules:
    """Integers and bools have no gradient. Complex results get the same rules, conjugated.

    Without `conjugate` they get the rules as written. That is for rules that do their own
    conjugating, or that only move and add gradients.
    """
    rules = [_rule(parameters, name, function) for name, function in functions.items()]
    conjugated = [
        replace(rule, function=_conjugated(rule.function), formula=None) for rule in rules
    ]
    complex_rules = conjugated if conjugate else rules
    return {Kind.BOOL: (), Kind.INTEGER: (), Kind.FLOAT: rules, Kind.COMPLEX: complex_rules}


def _rule(parameters: Sequence[str], input: str, function: Callable[..., Any]) -> Rule:
    needs = tuple(name for name in parameter_names(function) if name != "xp")[1:]
    pick, formula = picker(("out", *parameters), needs), getattr(function, "formula", None)
    return Rule(function, input, parameters.index(input), needs, pick, formula)


def picker(names: Sequence[str], needs: Sequence[str]) -> Callable[..., tuple[Any, ...]]:
    """A function from the values of `names` to those of `needs`."""
    places = [names.index(name if name in names else name.removesuffix("_shape")) for name in needs]
    if all(name in names and name.isidentifier() for name in needs):
        if len(places) > 1:
            return itemgetter(*places)
        return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))

    def pick(values: tuple[Any, ...]) -> tuple[Any, ...]:
        picked: list[Any] = []
        for name, place in zip(needs, places):
            if name.startswith("*"):
                picked += values[place:]
            else:
                picked.append(
                    values[place] if name in names else getattr(values[place], "_shape", ())
                )
        return tuple(picked)

    return pick


def _conjugated(rule: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A rule that was written for real numbers, made to serve a holomorphic function.

    A complex gradient is dL/d(real) + i * dL/d(imag), so that descent subtracts it as usual. Where
    a rule says `grad * slope`, that calls for `grad * conj(slope) = conj(conj(grad) * slope)`.
    """

    @functools.wraps(rule)
    def conjugated(grad: Tensor, *saved: Any) -> Tensor:
        return rule(grad.conj(), *saved).conj()

    return conjugated
