"""Tensors that a module registers when they are assigned to it."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeGuard, cast

from reftorch.base import errors
from reftorch.base.dtypes import DType
from reftorch.core.device import DeviceLike
from reftorch.core.tensor import Tensor, alias
from reftorch.dispatch.interception import PLAIN_TYPES, disabled_torch_function, has_own_hook
from reftorch.operators.creation import empty

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


class _MarkedToo(type):
    def __instancecheck__(cls, instance: object) -> bool:
        """A parameter made of a subclass's instance keeps that class, and only has a mark."""
        if super().__instancecheck__(instance):
            return True
        return cls is Parameter and isinstance(instance, Tensor) and "_is_param" in vars(instance)


class Parameter(Tensor, metaclass=_MarkedToo):
    """A leaf to be trained. It shares the memory of `data`."""

    __torch_function__ = staticmethod(disabled_torch_function)

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> "Parameter":
        if cls is Parameter and isinstance(data, Tensor) and has_own_hook(data):
            parameter = data.detach()
            vars(parameter)["_is_param"] = True
        else:
            parameter = _leaf(cls, data)
        parameter.requires_grad = requires_grad
        return cast(Parameter, parameter)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        """Unlike a plain tensor's, a parameter's copy starts without a gradient."""
        twin = super().__deepcopy__(memo)
        twin.grad = None
        return twin

    def __repr__(self) -> str:
        return f"Parameter containing:\n{self.detach().requires_grad_(self.requires_grad)!r}"


class Buffer(Tensor):
    """State that is not trained. If it is `persistent`, it is part of the `state_dict`."""

    __torch_function__ = staticmethod(disabled_torch_function)
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> "Buffer":
        buffer = _leaf(cls, data)
        assert isinstance(buffer, Buffer)
        buffer.requires_grad = data is not None and data.requires_grad
        buffer.persistent = persistent
        return buffer

    def __repr__(self) -> str:
        return repr(self.detach().requires_grad_(self.requires_grad))


PLAIN_TYPES.update([Parameter, Buffer])


def _leaf(cls: type[Tensor], data: Tensor | None) -> Tensor:
    if data is not None and not isinstance(data, Tensor):
        raise errors.wrong_type(cls.__name__, "data", "a Tensor", data)
    return alias(empty(0) if data is None else data, cls=cls)


_NOT_YET = "it has no shape or values until its lazy layer first runs"
_RUN_FIRST = "call the model on a sample batch first, and then initialise or count its weights"


class UninitializedTensorMixin(Tensor):
    """A tensor that waits for its shape. Optimizers may hold it, since it then changes in place."""

    cls_to_become: type[Tensor]

    def __new__(
        cls,
        requires_grad: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> Any:
        tensor = _leaf(cls.cls_to_become, empty(0, device=device, dtype=dtype))
        tensor.requires_grad, tensor.__class__ = requires_grad, cls
        return tensor

    def materialize(
        self, shape: Sequence[int], device: DeviceLike | None = None, dtype: DType | None = None
    ) -> None:
        """Become an ordinary tensor of this shape, whose values are still to be filled in."""
        self.data = self.data.new_empty(shape, device=device, dtype=dtype)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]

    @property
    def _shape(self) -> Any:  # type: ignore[override]
        """Every operator reads this, so none can work on the empty tensor by mistake."""
        raise errors.value(type(self).__name__, _NOT_YET, _RUN_FIRST)

    @property
    def shape(self) -> Any:
        raise errors.runtime(type(self).__name__, _NOT_YET, _RUN_FIRST)

    def size(self, dim: Any = None) -> Any:
        return self.data.size(dim)

    @property
    def data(self) -> Tensor:
        """An empty tensor, which holds the dtype and the device meanwhile."""
        with _as_ordinary(self) as tensor:
            return tensor.data

    @data.setter
    def data(self, data: Tensor) -> None:
        with _as_ordinary(self) as tensor:
            tensor.data = data

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, None, self.dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        twin: Tensor = type(self)(self.requires_grad, self.device, self.dtype)
        return twin

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


@contextlib.contextmanager
def _as_ordinary(lazy: UninitializedTensorMixin) -> Iterator[Tensor]:
    tensor: Tensor = lazy
    cls, tensor.__class__ = type(lazy), lazy.cls_to_become
    try:
        yield tensor
    finally:
        tensor.__class__ = cls


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter of a lazy layer that has not run yet."""

    cls_to_become = Parameter

    def __new__(
        cls,
        requires_grad: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> Any:
        return super().__new__(cls, requires_grad, device, dtype)


class UninitializedBuffer(UninitializedTensorMixin, Buffer):
    """A buffer of a lazy layer that has not run yet."""

    cls_to_become = Tensor

    def __new__(
        cls,
        requires_grad: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        persistent: bool = True,
    ) -> Any:
        buffer = super().__new__(cls, requires_grad, device, dtype)
        buffer.persistent = persistent
        return buffer


def is_lazy(param: object) -> TypeGuard[UninitializedTensorMixin]:
    """Whether it is a parameter or a buffer that has no shape yet."""
    return isinstance(param, UninitializedTensorMixin)
