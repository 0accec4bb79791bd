"""Who gets a public call before it runs: the modes, and then each argument's `__torch_function__`.

Each of them makes the call again when it wants it to go on, and then the next gets its turn.
"""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from reftorch.base import errors
from reftorch.base.dtypes import DType
from reftorch.base.memory_format import MemoryFormat
from reftorch.base.shapes import Size
from reftorch.core.device import Device
from reftorch.core.generator import Generator
from reftorch.core.modes import Call, modes
from reftorch.core.tensor import Tensor

# Arguments of these types surely have no `__torch_function__` to call.
PLAIN_TYPES: set[type] = {Tensor, int, float, bool, type(None), str, slice, type(...), Size}
PLAIN_TYPES.update([DType, Device, Generator, MemoryFormat, np.ndarray])

# For `a + b`, PyTorch gives a class's `__torch_function__` the method `Tensor.add`, and so on.
METHOD_FOR_SIGN: dict[Callable[..., Any], Callable[..., Any]] = {}


class _Subclasses(threading.local):
    are_asked = True


subclasses = _Subclasses()


@contextlib.contextmanager
def asking_subclasses(are_asked: bool) -> Iterator[None]:
    outer = subclasses.are_asked
    try:
        subclasses.are_asked = are_asked
        yield
    finally:
        subclasses.are_asked = outer


def disabled_torch_function(
    func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
) -> Any:
    """The `__torch_function__` of a subclass, such as Parameter, whose results are plain."""
    return func(*args, **(kwargs or {}))


def intercept(call: Call, overridable: bool = True) -> Any:
    """Give the call to whoever is next."""
    waiting = modes.waiting
    if overridable and (not waiting or waiting[-1].comes_last):
        overriders = overriding_arguments([*call.args, *call.kwargs.values()])
        if overriders:
            function = METHOD_FOR_SIGN.get(call.function, call.function)
            return ask_overriders(overriders, call._replace(function=function))
    try:
        modes.waiting = waiting[:-1]
        return waiting[-1].on_call(call, lambda: call.function(*call.args, **call.kwargs))
    finally:
        modes.waiting = waiting


def is_overridden(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return bool(overriding_arguments([*args, *kwargs.values()]))


def overriding_arguments(values: Iterable[Any], in_lists: bool = True) -> list[Any]:
    """One value of each class that has a `__torch_function__`. A subclass goes before its base."""
    found: list[Any] = []
    for value in values:
        if type(value) in PLAIN_TYPES:
            continue
        if has_own_hook(value):
            candidates = [value]
        elif in_lists and isinstance(value, (list, tuple)):
            is_plain = PLAIN_TYPES.issuperset(map(type, value))
            candidates = [] if is_plain else overriding_arguments(value, in_lists=False)
        else:
            continue
        for candidate in candidates:
            if all(type(other) is not type(candidate) for other in found):
                bases = (n for n, other in enumerate(found) if isinstance(candidate, type(other)))
                found.insert(next(bases, len(found)), candidate)
    return found


def has_own_hook(value: object) -> bool:
    if type(value) in PLAIN_TYPES:
        return False
    hook = getattr(type(value), "__torch_function__", disabled_torch_function)
    return hook is not disabled_torch_function and (
        subclasses.are_asked or not isinstance(value, Tensor)
    )


def ask_overriders(overriders: Sequence[Any], call: Call) -> Any:
    """The first answer that isn't NotImplemented."""
    types = tuple(map(type, overriders))
    for value in overriders:
        result = value.__torch_function__(call.function, types, tuple(call.args), call.kwargs)
        if result is not NotImplemented:
            return result
    names = ", ".join(kind.__name__ for kind in types)
    raise errors.argument(call.name, f"no implementation found in __torch_function__ of {names}")
