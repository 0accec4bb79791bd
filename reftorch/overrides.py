"""Taking over reftorch's functions: for one class of arguments, or for all within a block."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from reftorch.base import errors
from reftorch.base.names import explain_missing
from reftorch.core.modes import Call, Mode, modes, only
from reftorch.core.tensor import Tensor
from reftorch.dispatch.interception import ask_overriders, overriding_arguments
from reftorch.dispatch.subclasses import functions_left_plain

__all__ = [
    "TorchFunctionMode",
    "get_default_nowrap_functions",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
]


class TorchFunctionMode(Mode):
    """In a `with` block, every public call goes to this object's `__torch_function__`."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        """Return `func(*args, **kwargs)`, or something else. The mode is off meanwhile."""
        raise errors.unsupported(type(self).__name__, "a mode must define __torch_function__")

    def on_call(self, call: Call, proceed: Callable[[], Any]) -> Any:
        types = tuple(map(type, overriding_arguments([*call.args, *call.kwargs.values()])))
        result = self.__torch_function__(call.function, types, tuple(call.args), dict(call.kwargs))
        return proceed() if result is NotImplemented else result


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether a mode, or one of these arguments, would take over a call."""
    return _next_mode() is not None or bool(overriding_arguments(relevant_args, in_lists=False))


def has_torch_function_variadic(*args: Any) -> bool:
    """`has_torch_function` of the arguments."""
    return has_torch_function(args)


def has_torch_function_unary(arg: Any, /) -> bool:
    """`has_torch_function` of one argument."""
    return has_torch_function([arg])


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Hand a call of your own function to the mode or the argument that takes it over."""
    overriders = overriding_arguments(relevant_args, in_lists=False)
    call = Call(public_api.__name__, public_api, args, kwargs, lambda a, k: public_api(*a, **k))
    mode = _next_mode()
    if mode is None:
        return ask_overriders(overriders, call)
    with only(modes.stack, tuple(other for other in modes.waiting if other is not mode)):
        return mode.on_call(call, lambda: call.run(args, kwargs))


def _next_mode() -> Mode | None:
    return next((m for m in reversed(modes.waiting) if isinstance(m, TorchFunctionMode)), None)


def is_tensor_like(inp: object) -> bool:
    """Whether it is a tensor, or any other object with a `__torch_function__`."""
    return isinstance(inp, Tensor) or hasattr(type(inp), "__torch_function__")


def get_default_nowrap_functions() -> set[Callable[..., Any]]:
    """The functions whose results a subclass leaves as they are, by default."""
    return functions_left_plain()


__getattr__ = explain_missing(__name__)
