"""The tensor: a storage, a layout within it, and a place in the graph."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from reftorch.base import errors
from reftorch.base.dtypes import DType
from reftorch.base.layout import Layout, contiguous_strides
from reftorch.base.names import is_missing, mark_missing
from reftorch.base.shapes import Shape, Size, wrap_dim
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Array
from reftorch.core.device import Device, device_of
from reftorch.core.methods import TensorMethods
from reftorch.core.storage import Storage, Version

if TYPE_CHECKING:
    from reftorch.core.gradient_hooks import GradientHooks
    from reftorch.core.graph import AccumulateGrad, Edge
    from reftorch.core.views import View

F = TypeVar("F")
_new = object.__new__


class Tensor(TensorMethods):
    """An n-dimensional array that can remember how it was computed."""

    __slots__ = (
        *("_dtype", "_backend", "_memory", "_shape", "_strides", "_offset"),
        *("_cached", "_generation"),
        *("_writes", "_view", "_requires_grad", "_edge", "_cut"),
        *("_grad", "_accumulator", "_leaf_hooks"),
        *("__dict__", "__weakref__"),
    )

    # The values
    _dtype: DType
    _backend: Backend
    _memory: Storage | None  # None until `_storage` is first asked for; most results never are
    _shape: Shape
    _strides: Shape | None  # None is contiguous
    _offset: int
    _cached: Array  # the values, as last read from the storage
    _generation: int  # the storage's generation at that time

    # The history
    _writes: Version | None  # likewise for `_counter`
    _view: View | None
    _requires_grad: bool
    _edge: Edge | None  # None on a leaf
    _cut: str | None  # the operator that left it without a history, for backward's error
    _grad: Tensor | None
    _accumulator: weakref.ref[AccumulateGrad] | None
    _leaf_hooks: GradientHooks | None

    @property
    def _array(self) -> Array:
        """The values, as an array of the backend. It may be the storage's own memory."""
        storage = self._memory
        if storage is not None and self._generation != storage.generation:
            self._cached = storage.read(self._layout)
            self._generation = storage.generation
        return self._cached

    @property
    def _storage(self) -> Storage:
        if self._memory is None:
            self._memory = Storage(self._backend, self._cached, self._strides)
        return self._memory

    @property
    def _counter(self) -> Version:
        if self._writes is None:
            self._writes = Version()
        return self._writes

    @property
    def _layout(self) -> Layout:
        strides = self._strides or contiguous_strides(self._shape)
        return tuple.__new__(Layout, (self._shape, strides, self._offset))  # twice as quick

    @property
    def _base(self) -> Tensor | None:
        return None if self._view is None else self._view.base

    @property
    def _version(self) -> int:
        return self._counter.count

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> Size:
        return tuple.__new__(Size, self._shape)

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def device(self) -> Device:
        return device_of(self._backend)

    @property
    def requires_grad(self) -> bool:
        """Whether backward computes a gradient for it. A view follows its base."""
        return self._requires_grad or (self._view is not None and self._view.base._requires_grad)

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not isinstance(wanted, bool):
            raise errors.autograd(f"requires_grad must be a bool, not {type(wanted).__name__}")
        if wanted and not self._dtype.is_inexact:
            problem = f"only float and complex tensors can require gradients, not {self._dtype}"
            raise errors.autograd(problem)
        if self._edge is not None:
            raise errors.autograd("requires_grad can be set only on a leaf; see detach()")
        self._requires_grad = wanted

    def dim(self) -> int:
        return len(self._shape)

    def numel(self) -> int:
        return math.prod(self._shape)

    @overload
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Size | int:
        return self.shape if dim is None else self._shape[self._existing_dim("size", dim)]

    @overload
    def stride(self, dim: None = None) -> Shape: ...
    @overload
    def stride(self, dim: int) -> int: ...
    def stride(self, dim: int | None = None) -> Shape | int:
        strides = self._layout.strides
        return strides if dim is None else strides[self._existing_dim("stride", dim)]

    def storage_offset(self) -> int:
        return self._offset

    def data_ptr(self) -> int:
        """The address of the first element, or 0 if there is none."""
        return self._storage.address() + self._offset * self._dtype.itemsize if self.numel() else 0

    def _existing_dim(self, operator: str, dim: int) -> int:
        if not self._shape:
            raise errors.index(operator, f"dimension {dim} was asked of a 0-d tensor")
        return wrap_dim(operator, dim, len(self._shape))

    def __hash__(self) -> int:
        return id(self)

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not is_missing(type(self), name)]


mark_missing(TensorMethods, "torch.Tensor")


def wrap(array: Array, dtype: DType, backend: Backend, strides: Shape | None = None) -> Tensor:
    """A new tensor that owns `array`. Its `strides` leave no gaps, and default to contiguous."""
    tensor = _new(Tensor)
    tensor._cached, tensor._dtype, tensor._backend = array, dtype, backend
    tensor._shape = shape = tuple(array.shape)
    tensor._strides = strides if strides and strides != contiguous_strides(shape) else None
    tensor._offset = tensor._generation = 0
    tensor._memory = tensor._writes = tensor._view = tensor._edge = tensor._cut = None
    tensor._grad = tensor._accumulator = tensor._leaf_hooks = None
    tensor._requires_grad = False
    return tensor


def alias(source: Tensor, layout: Layout | None = None, cls: type[Tensor] = Tensor) -> Tensor:
    """A tensor with `source`'s storage and version counter, and no history."""
    tensor = _new(cls)
    if layout is None:
        point_at(tensor, source)
    else:
        tensor._dtype, tensor._backend = source._dtype, source._backend
        tensor._memory = source._memory or source._storage
        set_layout(tensor, layout)
    tensor._writes = source._writes or source._counter
    tensor._view = tensor._edge = tensor._cut = None
    tensor._grad = tensor._accumulator = tensor._leaf_hooks = None
    tensor._requires_grad = False
    return tensor


def point_at(tensor: Tensor, source: Tensor) -> None:
    """Make `tensor` show the same memory as `source`."""
    tensor._dtype, tensor._backend = source._dtype, source._backend
    tensor._memory = source._memory or source._storage
    tensor._shape, tensor._strides, tensor._offset = source._shape, source._strides, source._offset
    tensor._cached, tensor._generation = source._cached, source._generation


def set_layout(tensor: Tensor, layout: Layout) -> None:
    shape, strides, tensor._offset = layout
    tensor._shape = shape
    tensor._strides = None if strides == contiguous_strides(shape) else strides
    tensor._cached, tensor._generation = None, -1


def attach(*spellings: str) -> Callable[[F], F]:
    """Make a function a method of Tensor, or a property its attribute, under these names."""

    def decorate(member: F) -> F:
        for name in spellings:
            setattr(Tensor, name, member)
            ATTACHED[name] = member
        return member

    return decorate


ATTACHED: dict[str, Any] = {}
