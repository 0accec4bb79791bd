"""Tensor's attributes and simplest methods, as calls that modes and subclasses get to see."""

import functools
from collections.abc import Callable
from typing import Any

from reftorch.core.modes import Call, modes
from reftorch.core.tensor import Tensor
from reftorch.dispatch.interception import PLAIN_TYPES, has_own_hook, intercept


def public_property(name: str, plain: property) -> property:
    """Reading it is a call of `Tensor.<name>.__get__`, and setting it one of `__set__`."""
    assert plain.fget is not None
    fget, fset = plain.fget, plain.fset

    @functools.wraps(fget)
    def get(self: Tensor) -> Any:
        if modes.waiting or (type(self) not in PLAIN_TYPES and has_own_hook(self)):
            return intercept(_call(name, shown.__get__, fget, self))
        return fget(self)

    def set(self: Tensor, value: Any) -> None:
        assert fset is not None
        if modes.waiting or (type(self) not in PLAIN_TYPES and has_own_hook(self)):
            intercept(_call(name, shown.__set__, fset, self, value))
        else:
            fset(self, value)

    shown = _Property(get, fset and functools.wraps(fset)(set), plain.fdel)
    shown.__name__, shown.__doc__ = name, plain.__doc__
    return shown


class _Property(property):
    """Programs learn which attribute was read from `func.__self__.__name__`."""

    __name__: str


def public_query(plain: Callable[..., Any]) -> Callable[..., Any]:
    """For a method, such as `size`, that only describes a tensor."""

    @functools.wraps(plain)
    def query(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        if modes.waiting or (type(self) not in PLAIN_TYPES and has_own_hook(self)):
            return intercept(_call(plain.__name__, query, plain, self, *args, **kwargs))
        return plain(self, *args, **kwargs)

    return query


def _call(name: str, shown: Any, plain: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Call:
    return Call(name, shown, args, kwargs, lambda args, kwargs: plain(*args, **kwargs))


# The class itself defines these, before there is such a thing as a public call.
QUERIES = ("dim", "numel", "size", "stride", "storage_offset", "data_ptr")
for _name in QUERIES:
    setattr(Tensor, _name, public_query(getattr(Tensor, _name)))
for _name in ("dtype", "shape", "ndim", "device", "requires_grad"):
    setattr(Tensor, _name, public_property(_name, getattr(Tensor, _name)))
