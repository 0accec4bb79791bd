"""What old programs wrapped their tensors in, before tensors had gradients of their own."""

from typing import Any

from reftorch.base import errors
from reftorch.core.tensor import Tensor, alias


class _EveryTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_EveryTensor):
    """`Variable(x)` is a plain tensor: `x.detach()`, which may be made to require grad."""

    def __new__(cls, data: Tensor, requires_grad: bool = False) -> Any:
        if not isinstance(data, Tensor):
            raise errors.wrong_type("Variable", "data", "a Tensor", data)
        return alias(data).requires_grad_(requires_grad)
