"""Tensors that a module registers when they are assigned to it."""

from typing import Any

from reftorch.base import errors
from reftorch.core.tensor import Tensor, alias
from reftorch.ops.creation import empty

__all__ = ["Buffer", "Parameter"]


class Parameter(Tensor):
    """A leaf to be trained. It shares the memory of `data`."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> "Parameter":
        parameter = _leaf(cls, data)
        assert isinstance(parameter, Parameter)
        parameter.requires_grad = requires_grad
        return parameter

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        """Unlike a plain tensor's, a parameter's copy starts without a gradient."""
        twin = super().__deepcopy__(memo)
        twin.grad = None
        return twin

    def __repr__(self) -> str:
        return f"Parameter containing:\n{self.detach().requires_grad_(self.requires_grad)!r}"


class Buffer(Tensor):
    """State that is not trained. If it is `persistent`, it is part of the `state_dict`."""

    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> "Buffer":
        buffer = _leaf(cls, data)
        assert isinstance(buffer, Buffer)
        buffer.requires_grad = data is not None and data.requires_grad
        buffer.persistent = persistent
        return buffer

    def __repr__(self) -> str:
        return repr(self.detach().requires_grad_(self.requires_grad))


def _leaf(cls: type[Tensor], data: Tensor | None) -> Tensor:
    if data is not None and not isinstance(data, Tensor):
        raise errors.wrong_type(cls.__name__, "data", "a Tensor", data)
    return alias(empty(0) if data is None else data, cls=cls)
