"""The public call: what stands between `torch.add(a, b)` and the function that does the work.

Here arguments are checked, modes and subclasses get their turn, and errors are explained.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from reftorch.base import errors
from reftorch.core.modes import Call, modes
from reftorch.core.primitive import Primitive, quickest_call
from reftorch.core.tensor import Tensor
from reftorch.dispatch import failures
from reftorch.dispatch.arguments import (
    Overload,
    numeric_parameters,
    with_our_keywords,
    with_plain_numbers,
)
from reftorch.dispatch.grad_fn_names import with_grad_fn_name
from reftorch.dispatch.interception import PLAIN_TYPES, intercept, is_overridden
from reftorch.dispatch.outputs import Out, call_with_out

F = TypeVar("F", bound=Callable[..., Any])
Run = Callable[[Sequence[Any], dict[str, Any]], Any]


def public(
    body: F,
    out: Out = Out.CASTS,
    name: str = "",
    overridable: bool = True,
    overload: Overload | None = None,
) -> F:
    """`body` as a function that users call. `out` says what it asks of an `out=` argument.

    Unless it is `overridable`, its arguments' `__torch_function__` is not asked.
    """
    name = name or body.__name__
    run = _runner(body, out, name, overload)

    @functools.wraps(body, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            is_plain = not kwargs
            for x in args:
                if type(x) not in PLAIN_TYPES:
                    is_plain = False
            if modes.waiting or (not is_plain and overridable and is_overridden(args, kwargs)):
                return intercept(Call(name, function, args, kwargs, run), overridable)
            return run(args, kwargs)
        except MemoryError as error:
            raise failures.out_of_host_memory(error) from None
        except Exception as error:
            failures.explain(error, body, args, kwargs)
            raise

    function.__name__ = name
    return cast(F, function)


def _runner(body: Callable[..., Any], out: Out, name: str, overload: Overload | None) -> Run:
    """The call itself. It refuses anything but a tensor where the signature says Tensor."""
    signature = inspect.signature(body)
    tensors = [
        (position, parameter.name)
        for position, parameter in enumerate(signature.parameters.values())
        if parameter.annotation is Tensor and parameter.kind is not parameter.VAR_POSITIONAL
    ]
    numbers, count = numeric_parameters(signature), len(signature.parameters)
    is_primitive = isinstance(inspect.unwrap(body), Primitive)
    by_keyword = _taking_keywords(body, signature) if is_primitive else body
    by_position, by_keyword = (
        with_grad_fn_name(name, f, signature) for f in (quickest_call(body), by_keyword)
    )

    def run(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if kwargs:
            kwargs = with_our_keywords(kwargs, signature)
        if overload is not None:
            args, kwargs = overload(args, kwargs)
        if numbers:
            args, kwargs = with_plain_numbers(name, numbers, args, kwargs)
        for position, parameter in tensors:
            if position < len(args) or parameter in kwargs:
                value = args[position] if position < len(args) else kwargs[parameter]
                if not isinstance(value, Tensor):
                    raise errors.wrong_type(name, parameter, "a Tensor", value)
        if not kwargs and (not is_primitive or len(args) == count):
            result = by_position(*args)
        elif "out" in kwargs:
            result = call_with_out(name, by_keyword, args, kwargs, out)
        else:
            result = by_keyword(*args, **kwargs)
        if type(result) is not Tensor or not result._requires_grad:
            failures.note_missing_history(name, result, args)
        return result

    return run


def _taking_keywords(body: Callable[..., Any], signature: inspect.Signature) -> Callable[..., Any]:
    """A primitive takes its arguments only by position."""
    return lambda *args, **kwargs: body(*signature.bind(*args, **kwargs).args)
