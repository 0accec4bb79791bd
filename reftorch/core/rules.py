"""Preparing a primitive's derivative rules when it is declared, so that a call has little to do."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

from reftorch.base.dtypes import Kind
from reftorch.core.tensor import Tensor


@dataclass(frozen=True, slots=True)
class Rule:
    function: Callable[..., Any]
    input: int  # the position of the argument whose gradient it gives
    needs: tuple[str, ...]  # the names of its parameters after `grad`
    pick: Callable[[tuple[Any, ...]], tuple[Any, ...]]  # those, from (out, input's shape, *args)
    needs_out: bool
    needs_an_input: bool  # even a number counts, since PyTorch would have saved it as a tensor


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
    rules = [_rule(parameters, name, functions) for name in functions]
    conjugated = [replace(rule, function=_conjugated(rule.function)) for rule in rules]
    complex_rules = conjugated if conjugate else rules
    return {Kind.BOOL: (), Kind.INTEGER: (), Kind.FLOAT: rules, Kind.COMPLEX: complex_rules}


def _rule(
    parameters: Sequence[str], input: str, functions: Mapping[str, Callable[..., Any]]
) -> Rule:
    values = ("out", f"{input}_shape", *parameters)
    needs = tuple(name for name in parameter_names(functions[input]) if name != "xp")[1:]
    pick = _picker([values.index(name) for name in needs], any("*" in name for name in needs))
    needs_an_input = any(name in functions for name in needs)
    return Rule(
        functions[input], parameters.index(input), needs, pick, "out" in needs, needs_an_input
    )


def _picker(positions: Sequence[int], is_variadic: bool) -> Callable[..., tuple[Any, ...]]:
    """A function that picks these items from a tuple. If variadic, the last stands for the rest."""
    if is_variadic:
        return lambda values: (*[values[n] for n in positions[:-1]], *values[positions[-1] :])
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _conjugated(rule: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A rule that was written for real numbers, made to serve a holomorphic function.

    A complex gradient is dL/d(real) + i * dL/d(imag), so that descent subtracts it as usual. Where
    a rule says `grad * slope`, that calls for `grad * conj(slope) = conj(conj(grad) * slope)`.
    """

    @functools.wraps(rule)
    def conjugated(grad: Tensor, *saved: Any) -> Tensor:
        return rule(grad.conj(), *saved).conj()

    return conjugated
