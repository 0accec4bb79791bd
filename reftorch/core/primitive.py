"""Primitives: the operations that all others are made of, and `apply`, which runs each of them.

    @primitive(a=lambda grad, b: grad @ b.mT, b=lambda grad, a: a.mT @ grad)
    def _mm(a, b):
        return wrap(a._backend.xp.matmul(a._array, b._array), a.dtype, a._backend)

The function is the implementation, and only an implementation may touch arrays. Each input has a
derivative rule; `record.py` says what a rule's parameters may name.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar, cast

from reftorch.base import errors
from reftorch.base.dtypes import Kind
from reftorch.base.interrupts import restoring
from reftorch.core import record as recording
from reftorch.core.device import common_backend
from reftorch.core.grad_mode import grad_mode
from reftorch.core.graph import clock
from reftorch.core.joint_rules import JointRule
from reftorch.core.modes import announce, modes, nested, only
from reftorch.core.rules import Rules, parameter_names, rules_by_kind
from reftorch.core.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

Recorder = Callable[["Primitive", tuple[Any, ...], Any], None]
ShellRule = Callable[[Any, Sequence[Any]], Any]  # given the primitive and its arguments

PRIMITIVES: dict[str, Primitive] = {}


def apply(primitive: Primitive, *args: Any) -> Any:
    """Run a primitive, and record it in the graph if an operand requires a gradient."""
    backend, requires_grad = None, False
    for x in args:
        if isinstance(x, Tensor):
            if backend is None:
                backend = x._backend
            elif x._backend is not backend:
                return apply(primitive, *to_common_device(primitive.name, args))
            if x._dtype.is_shell and primitive.shell_rule is not None:
                return primitive.shell_rule(primitive, args)
            if x._requires_grad or (x._view is not None and x._view.base._requires_grad):
                requires_grad = True
    is_recorded = requires_grad and grad_mode.is_enabled
    if is_recorded and primitive.decomposition is not None:
        return primitive.decomposition(*args)
    if modes.stack:
        return _apply_within_modes(primitive, args, is_recorded)
    if not is_recorded:
        return primitive.implementation(*args)
    if primitive.uses_operators:
        out = _without_recording(primitive.implementation, args)
    else:
        out = primitive.implementation(*args)
    if primitive.record is not None:
        primitive.record(primitive, args, out)
    return out


class Primitive:
    """A name, an implementation and a derivative. Calling it applies it.

    The derivative is one of three: `rules`, one for each input; a `joint_rule` for them all; or a
    `decomposition` into other primitives, which runs instead where a derivative is wanted.
    """

    __call__ = apply

    def __init__(
        self,
        name: str,
        implementation: Callable[..., Any],
        rules: Rules | None = None,
        joint_rule: JointRule | None = None,
        decomposition: Callable[..., Any] | None = None,
        record: Recorder | None = None,  # for a write, which changes an existing tensor's history
    ) -> None:
        if name in PRIMITIVES:
            raise errors.value("primitive", f"there is already one named {name!r}")
        PRIMITIVES[name] = self
        self.name, self.implementation = name, implementation
        self.rules, self.joint_rule, self.decomposition = rules or {}, joint_rule, decomposition
        own = recording.record if rules else joint_rule.record if joint_rule else None
        self.record = record or own
        needs = {name for rule in self.rules.get(Kind.FLOAT, ()) for name in rule.needs}
        self.saves_out = "out" in needs
        # Even a number counts, since PyTorch would have saved it as a tensor.
        self.saves_inputs = any(rule.input_name in needs for rule in self.rules.get(Kind.FLOAT, ()))
        self.node_name = f"{name.title().replace('_', '')}Backward0"
        self.new_gradients = self.uses_operators = False
        # What runs instead if an operand has a shell dtype; see `operators/shell_dtypes.py`.
        self.shell_rule: ShellRule | None = refuse_shell_dtypes

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


def primitive(
    name: str = "",
    /,
    *,
    joint_rule: JointRule | None = None,
    decomposition: Callable[..., Any] | None = None,
    record: Recorder | None = None,
    conjugate: bool = True,
    new_gradients: bool = False,
    **rules: Callable[..., Any],
) -> Callable[[F], F]:
    """Declare a function to be a primitive's implementation, with a rule for each named input.

    It gets all its arguments by position and its tensors on one device, and returns new tensors.
    Whatever operators it uses are not recorded. `conjugate` is explained in `rules.py`.
    `new_gradients` promises that each rule returns either `grad` or new memory, which a leaf may
    then keep without copying it.
    """

    def decorate(function: F) -> F:
        parameters = parameter_names(function)
        declared = Primitive(
            name or function.__name__.lstrip("_"),
            function,
            rules_by_kind(parameters, rules, conjugate) if rules else None,
            joint_rule and joint_rule.bound_to(parameters),
            decomposition,
            record,
        )
        declared.new_gradients, declared.uses_operators = new_gradients, True
        return cast(F, declared)

    return decorate


def refuse_shell_dtypes(primitive: Primitive, args: Sequence[Any]) -> NoReturn:
    dtype = next(x._dtype for x in args if isinstance(x, Tensor) and x._dtype.is_shell)
    raise errors.shell_dtype(primitive.name, dtype)


def quickest_call(function: F) -> F:
    """Python calls a bound method sooner than it calls an object."""
    return cast(F, function.__call__) if isinstance(function, Primitive) else function


def _without_recording(implementation: Callable[..., Any], args: Sequence[Any]) -> Any:
    try:
        grad_mode.is_enabled = False
        return implementation(*args)
    finally:
        grad_mode.is_enabled = True


@restoring(modes)
def _apply_within_modes(primitive: Primitive, args: Sequence[Any], is_recorded: bool) -> Any:
    def run() -> Any:
        start = next(clock) if is_recorded else math.inf
        with only((), ()):  # what an implementation does inside is not shown
            out = apply(primitive, *args)
        outputs = [x for x in (out if isinstance(out, tuple) else [out]) if isinstance(x, Tensor)]
        for node in {x._edge.node for x in outputs if x._edge and x._edge.node.birth > start}:
            announce(node)
        return out

    return nested([functools.partial(m.on_primitive, primitive, args) for m in modes.stack], run)


def to_common_device(operator: str, values: Sequence[Any]) -> Sequence[Any]:
    """`values`, with the tensors among them on one device. `device.py` says which may move."""
    if len({x._backend for x in values if isinstance(x, Tensor)}) < 2:
        return values
    operands = [(x._backend, not x._shape) for x in values if isinstance(x, Tensor)]
    target = common_backend(operator, operands)
    return [
        x.to(target) if isinstance(x, Tensor) and x._backend is not target else x for x in values
    ]
