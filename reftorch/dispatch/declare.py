"""From one declaration: `reftorch.name`, `Tensor.name`, `Tensor.name_` and `out=`."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from reftorch.core.tensor import attach
from reftorch.dispatch.arguments import Overload
from reftorch.dispatch.attributes import public_property
from reftorch.dispatch.call import public
from reftorch.dispatch.outputs import Out, both_forms, in_place_form

__all__ = [
    "FUNCTIONS",
    "Out",
    "attribute",
    "function",
    "method",
    "operator",
    "partial_write",
    "public",
]

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Any]] = {}  # all that becomes `reftorch.<name>`


def operator(
    *aliases: str,
    in_place: bool = False,
    saves_input: bool = True,
    method: bool = True,
    name: str | None = None,
    out: Out = Out.CASTS,
    overridable: bool = True,
    overload: Overload | None = None,
) -> Callable[[F], F]:
    """Publish a function as `reftorch.<name>` and, unless `method` is False, as a Tensor method.

    With `in_place` it also gets a method `<name>_`, and must always return a new tensor. That
    method copies its tensor first for backward's sake, unless `saves_input` is False.
    `name` is for a file in which the function's own name is taken. An `overload` accepts a second
    form of the call.
    """

    def decorate(body: F) -> F:
        body.__name__ = name or body.__name__
        published = public(body, out, overridable=overridable, overload=overload)
        if not hasattr(body, "__qualname__"):  # pickle finds a function by its module and this name
            published.__module__, published.__qualname__ = "reftorch", body.__name__
        names = (body.__name__, *aliases)
        FUNCTIONS.update(dict.fromkeys(names, published))
        if method:
            attach(*names)(published)
        if in_place:
            write = public(in_place_form(body, saves_input), overload=overload)
            attach(*[f"{each}_" for each in names])(write)
        return published

    return decorate


def partial_write(body: F) -> F:
    """Publish a function that writes to a part of its first argument, and returns that.

    It becomes the method `<name>_`, whose cost follows the part. `<name>` runs it on a copy.
    """
    on_a_copy, in_place = both_forms(body)
    attach(in_place.__name__)(public(in_place))
    return cast(F, operator()(on_a_copy))


def function(*aliases: str, **options: Any) -> Callable[[F], F]:
    """Publish a function as `reftorch.<name>` only. The options are those of `operator`."""
    return operator(*aliases, method=False, **options)


def method(*names: str) -> Callable[[F], F]:
    """Publish a function as a Tensor method only, under these names or else its own."""

    def decorate(body: F) -> F:
        name = names[0] if names and body.__name__.startswith("_") else body.__name__
        return attach(*names or [name])(public(body, name=name))

    return decorate


def attribute(*names: str, setter: Callable[..., None] | None = None) -> Callable[[F], F]:
    """Publish a function as an attribute of tensors, which is read-only without a `setter`."""

    def decorate(getter: F) -> F:
        for name in names:
            attach(name)(public_property(name, property(getter, setter)))
        return getter

    return decorate
