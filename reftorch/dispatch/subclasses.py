"""Subclasses of Tensor. By default an operator on one returns one."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from reftorch.base import errors
from reftorch.core.graph import Node, with_edge
from reftorch.core.joint_rules import JointNode
from reftorch.core.modes import Mode, modes
from reftorch.core.record import PrimitiveNode, gradient_edge
from reftorch.core.tensor import Tensor, alias, attach
from reftorch.core.views import alias_view
from reftorch.dispatch.interception import PLAIN_TYPES, subclasses


def _torch_function(
    cls: type[Tensor],
    func: Callable[..., Any],
    types: Sequence[type],
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    """Make the call as on plain tensors, and give the tensors in its result this class."""
    if not all(issubclass(cls, other) for other in types):
        return NotImplemented
    with DisableTorchFunctionSubclass():
        result = func(*args, **(kwargs or {}))
        return result if func in functions_left_plain() else _converted(result, cls)


def functions_left_plain() -> set[Callable[..., Any]]:
    """They return a tensor that the subclass merely holds, and whose identity matters."""
    return {vars(Tensor)["grad"].__get__}


def _converted(value: Any, cls: type[Tensor]) -> Any:
    if isinstance(value, Tensor):
        return value if isinstance(value, cls) else as_subclass(value, cls)
    if isinstance(value, (list, tuple)) and any(isinstance(item, Tensor) for item in value):
        return getattr(value, "_make", type(value))([_converted(item, cls) for item in value])
    return value


@attach("as_subclass")
def as_subclass(self: Tensor, cls: type[Tensor]) -> Any:
    """A view of this tensor as an instance of `cls`. Gradients flow back through it."""
    _check_subclass("as_subclass", cls)
    view = alias_view(self)
    return as_instance(view, cls)


def as_instance(tensor: Tensor, cls: type[Tensor]) -> Tensor:
    """Assigning to `__class__` would fail for a subclass that has slots of its own."""
    twin = alias(tensor, cls=cls)
    twin._view, twin._edge, twin._requires_grad = tensor._view, tensor._edge, tensor._requires_grad
    return twin


def _make_subclass(cls: type[Tensor], data: Tensor, require_grad: bool = False) -> Any:
    """A leaf of the class `cls`, with the memory of `data`."""
    _check_subclass("_make_subclass", cls)
    if not isinstance(data, Tensor):
        raise errors.wrong_type("_make_subclass", "data", "a Tensor", data)
    leaf = alias(data, cls=cls)
    with DisableTorchFunctionSubclass():
        leaf.requires_grad = require_grad
    return leaf


setattr(Tensor, "__torch_function__", classmethod(_torch_function))  # noqa: B010
setattr(Tensor, "_make_subclass", staticmethod(_make_subclass))  # noqa: B010


def _check_subclass(name: str, cls: object) -> None:
    if not (isinstance(cls, type) and issubclass(cls, Tensor)):
        raise errors.argument(name, f"cls must be a subclass of Tensor, not {cls!r}")


class DisableTorchFunctionSubclass(Mode):
    """In this block, operators treat instances of Tensor's subclasses as plain tensors."""

    def __enter__(self) -> Self:
        self._were_asked, subclasses.are_asked = subclasses.are_asked, False
        modes.stack = (*modes.stack, self)  # calls are none of its business, so it never waits
        return self

    def __exit__(self, *exception: object) -> None:
        subclasses.are_asked = self._were_asked
        super().__exit__()

    def on_record(self, node: Node) -> None:
        """Rules must see plain tensors too, or gradients would become instances of the subclass."""
        if isinstance(node, PrimitiveNode | JointNode) and isinstance(node.saved, list | tuple):
            node.saved = tuple(tuple(map(_plain, arguments)) for arguments in node.saved)


def _plain(value: Any) -> Any:
    is_subclass = isinstance(value, Tensor) and type(value) not in PLAIN_TYPES
    return with_edge(value, gradient_edge(value)) if is_subclass else value
