"""Operators with a derivative of their own. All the others are a few lines over these."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from reftorch.compute.formula import positional_names
from reftorch.core.grad_mode import mode
from reftorch.core.history import Rule, record, will_record
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import meet

F = TypeVar("F", bound=Callable[..., Any])


def differentiable(
    node: str,
    /,
    *,
    holomorphic: bool = True,
    new_gradients: bool = False,
    **rules: Callable[..., Any],
) -> Callable[[F], F]:
    """Give a function a backward rule for each of its inputs.

        @differentiable("Mm", a=lambda grad, b: grad @ b.mT, b=lambda grad, a: a.mT @ grad)
        def _mm(a, b): ...

    The function is called with all its arguments by position. It finds its tensors on one device
    and recording switched off, and must return a new tensor. Rules are written with operators, so
    they can be differentiated in turn. `core/history.py` says what their parameters may name.

    If the result is complex and the function is not `holomorphic`, its rules must do their own
    conjugating. So must those of any function from complex numbers to real ones.

    `new_gradients` promises that each rule returns either `grad` itself or new memory, which a
    leaf may then keep without copying it.
    """
    declared = {name: Rule(rule, positional_names(rule)[1:]) for name, rule in rules.items()}

    def decorate(body: F) -> F:
        names = positional_names(body)
        inputs = [names.index(name) for name in rules]
        operator = body.__name__.lstrip("_")

        @functools.wraps(body)
        def call(*given: Any) -> Tensor:
            args = meet(operator, given)
            recording, mode.recording = mode.recording, False
            try:
                out: Tensor = body(*args)
            finally:
                mode.recording = recording
            if will_record(*[args[i] for i in inputs]) and out.dtype.is_inexact:
                made = record(f"{node}Backward0", out, declared, dict(zip(names, args)))
                made.makes_new_gradients = new_gradients and not out.dtype.is_complex
                if not holomorphic:
                    made.is_holomorphic = False
            return out

        return cast(F, call)

    return decorate
