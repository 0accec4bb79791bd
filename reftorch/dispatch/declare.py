"""From one declaration: `reftorch.name`, `Tensor.name`, `Tensor.name_` and `out=`."""

import enum
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from reftorch.base import errors
from reftorch.base.promotion import can_cast
from reftorch.base.shapes import Shape
from reftorch.core import transfer, writes
from reftorch.core.history import will_record
from reftorch.core.modes import Call, interception, run_call
from reftorch.core.tensor import Tensor, attach, point_at
from reftorch.diagnostics.graph_errors import note_cuts
from reftorch.dispatch import failures
from reftorch.dispatch.grad_fn_names import labelled

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Any]] = {}  # all that becomes `reftorch.<name>`
_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}


class Out(enum.Enum):
    """What an operator asks of its `out=`."""

    CASTS = enum.auto()  # any dtype that can hold the result's kind; it may be an input itself
    SETS_DTYPE = enum.auto()  # its dtype stands for the `dtype` argument
    STRICT = enum.auto()  # exactly the result's dtype, and no memory in common with an input


def operator(
    *aliases: str,
    in_place: bool = False,
    saves_input: bool = True,
    method: bool = True,
    name: str | None = None,
    out: Out = Out.CASTS,
) -> Callable[[F], F]:
    """Publish a function as `reftorch.<name>` and, unless `method` is False, as a Tensor method.

    With `in_place` it also gets a method `<name>_`, and must always return a new tensor. That
    method copies its tensor first for backward's sake, unless `saves_input` is False.
    `name` is for a file in which the function's own name is taken.
    """

    def decorate(body: F) -> F:
        body.__name__ = name or body.__name__
        public = checked(body, out)
        if not hasattr(body, "__qualname__"):  # pickle finds a function by its module and this name
            public.__module__, public.__qualname__ = "reftorch", body.__name__
        names = (body.__name__, *aliases)
        FUNCTIONS.update(dict.fromkeys(names, public))
        if method:
            attach(*names)(public)
        if in_place:
            attach(*[f"{each}_" for each in names])(checked(in_place_form(body, saves_input)))
        return public

    return decorate


def function(*aliases: str, out: Out = Out.CASTS) -> Callable[[F], F]:
    """Publish a function as `reftorch.<name>` only."""
    return operator(*aliases, method=False, out=out)


def method(*names: str) -> Callable[[F], F]:
    """Publish a function as a Tensor method only, under these names or else its own."""

    def decorate(body: F) -> F:
        name = names[0] if names and body.__name__.startswith("_") else body.__name__
        return attach(*names or [name])(checked(body, name=name))

    return decorate


def attribute(*names: str) -> Callable[[Callable[[Tensor], Any]], property]:
    """Publish a function as a read-only attribute of tensors."""
    return lambda getter: attach(*names)(property(getter))


def checked(body: F, rule: Out = Out.CASTS, name: str = "") -> F:
    """`body` as a public function.

    It refuses non-tensors where its signature says Tensor, accepts `out=`, and explains its errors.
    """
    name, body = name or body.__name__, labelled(body)
    parameters = inspect.signature(body).parameters
    tensors = [
        (position, parameter.name)
        for position, parameter in enumerate(parameters.values())
        if parameter.annotation is Tensor and parameter.kind is not parameter.VAR_POSITIONAL
    ]

    def with_keywords(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        for _, parameter in tensors:
            if parameter in kwargs and not isinstance(kwargs[parameter], Tensor):
                raise errors.wrong_type(name, parameter, "a Tensor", kwargs[parameter])
        for spelling, ours in _NUMPY_SPELLINGS.items():
            if spelling in kwargs and spelling not in parameters and ours not in kwargs:
                kwargs[ours] = kwargs.pop(spelling)
        out = kwargs.pop("out", None)
        if out is None:
            return body(*args, **kwargs)
        if rule is Out.SETS_DTYPE and isinstance(out, Tensor) and kwargs.get("dtype") is None:
            kwargs["dtype"] = out.dtype
        return _into(name, out, body(*args, **kwargs), [*args, *kwargs.values()], rule)

    @functools.wraps(body)
    def public(*args: Any, **kwargs: Any) -> Any:
        try:
            for position, parameter in tensors:
                if position < len(args) and not isinstance(args[position], Tensor):
                    raise errors.wrong_type(name, parameter, "a Tensor", args[position])
            if interception.is_on:
                result = run_call(Call(name, public, args, kwargs), with_keywords)
            else:
                result = with_keywords(args, kwargs) if kwargs else body(*args)
        except MemoryError as error:
            raise failures.out_of_host_memory(error) from None
        except Exception as error:
            failures.explain(error, body, args, kwargs)
            raise
        if type(result) is not Tensor or not result._requires_grad:
            note_cuts(name, result, args)
        return result

    return cast(F, public)


def in_place_form(body: Callable[..., Tensor], saves_input: bool = True) -> Callable[..., Tensor]:
    """The method that assigns `body`'s result to its first argument."""
    name = f"{body.__name__}_"

    @functools.wraps(body)
    def write(self: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        others = (*args, *kwargs.values())
        recording = check_write(name, self, others)
        before = writes.snapshot(self) if recording and saves_input else self
        writes.assign(self, _fitted(name, body(before, *args, **kwargs), self))
        return self

    write.__name__ = write.__qualname__ = name
    write.__doc__ = f"`{body.__name__}`, in place."
    return write


def check_write(name: str, destination: Tensor, sources: Sequence[object]) -> bool:
    """Refuse a write that would be ambiguous or lose a gradient. Returns whether it is recorded."""
    recording = writes.prepare(name, destination, *sources)
    writes.check_own_cells(name, destination)
    for source in sources:
        if isinstance(source, Tensor):
            writes.check_no_partial_overlap(name, destination, source)
    return recording


def _fitted(name: str, result: Tensor, destination: Tensor, shape: Shape | None = None) -> Tensor:
    """`result` in the dtype and on the device of `destination`, if it may be written there."""
    if result._shape != (destination._shape if shape is None else shape):
        problem = f"a result of shape {result._shape} doesn't fit into shape {destination._shape}"
        raise errors.shape(name, problem)
    if not can_cast(result.dtype, destination.dtype):
        problem = f"result type {result.dtype} can't be cast to the output's {destination.dtype}"
        raise errors.dtype(name, problem)
    return transfer.move(transfer.cast(result, destination.dtype), destination._backend)


def _into(name: str, out: Any, result: Any, sources: Sequence[object], rule: Out) -> Any:
    """Deliver `result` in `out`, which is resized if need be."""
    if isinstance(result, tuple) and isinstance(out, (tuple, list)) and len(out) == len(result):
        filled = [_into(name, one, part, sources, rule) for one, part in zip(out, result)]
        return getattr(result, "_make", tuple)(filled)
    if not isinstance(out, Tensor) or not isinstance(result, Tensor):
        raise errors.wrong_type(name, "out", "a Tensor for each result", out)
    if will_record(out, result, *sources):
        raise errors.autograd(f"{name}: out= has no gradient, but an argument requires grad")
    if rule is not Out.CASTS and out.dtype is not result.dtype:
        raise errors.dtype(name, f"out must be {result.dtype} like the result, not {out.dtype}")
    for source in sources:
        if rule is Out.STRICT and isinstance(source, Tensor):
            writes.check_no_overlap(name, out, source)
    check_write(name, out, sources)
    result = _fitted(name, result, out, result._shape)
    if result._shape == out._shape:
        writes.assign(out, result, is_new=False)
    elif out._view is not None:
        raise errors.shape(name, f"out is a view, so it can't be resized to {result._shape}")
    else:
        point_at(out, transfer.copy(result, out.dtype, out._backend))
        out._counter.bump()
    return out
