"""Layers that take their input's size from their first call, and then become ordinary ones."""

from typing import Any

from reftorch.base import errors
from reftorch.base.frames import entry_point
from reftorch.base.shapes import Shape
from reftorch.core.tensor import Tensor
from reftorch.nn.modules.batchnorm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from reftorch.nn.modules.conv import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
)
from reftorch.nn.modules.linear import Linear
from reftorch.nn.modules.module import Module
from reftorch.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy


class LazyModuleMixin(Module):
    """Calls `initialize_parameters` before the first `forward`, and becomes `cls_to_become`."""

    cls_to_become: type[Module] | None = None
    _has_run = False

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """From the arguments of `forward`, `materialize` and fill all that is uninitialised."""
        raise errors.unsupported(type(self).__name__, "it has no initialize_parameters method")

    def has_uninitialized_params(self) -> bool:
        return any(map(is_lazy, (*self._parameters.values(), *self._buffers.values())))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._has_run:
            self._start(*args, **kwargs)
        return Module.__call__(self, *args, **kwargs)

    @entry_point
    def _start(self, /, *args: Any, **kwargs: Any) -> None:
        self.initialize_parameters(*args, **kwargs)
        if self.has_uninitialized_params():
            raise errors.runtime(type(self).__name__, "it has not been fully initialized")
        if self.cls_to_become is None:
            self._has_run = True
        else:
            self.__class__ = self.cls_to_become  # type: ignore[assignment]


class _LazyLayer(LazyModuleMixin):
    """Takes the arguments of the layer that it will become, except the input's size."""

    _size_name: str  # that first setting

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)  # type: ignore[call-arg]
        for name in self._shapes(0):
            if (tensor := getattr(self, name)) is not None:
                kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, kind(device=tensor.device, dtype=tensor.dtype))

    def _size_of(self, input: Tensor) -> int:
        raise NotImplementedError

    def _shapes(self, size: int) -> dict[str, Shape]:
        raise NotImplementedError

    def reset_parameters(self) -> None:
        if getattr(self, self._size_name) and not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        if not isinstance(input, Tensor):
            raise errors.wrong_type(type(self).__name__, "input", "a Tensor", input)
        size, is_new = self._size_of(input), self.has_uninitialized_params()
        for name, shape in self._shapes(size).items():
            if is_lazy(tensor := getattr(self, name)):
                tensor.materialize(shape)
            elif tensor is not None and tensor._shape != shape:
                problem = f"its loaded {name} has shape {tensor._shape}; this input needs {shape}"
                raise errors.shape(type(self).__name__, problem)
        setattr(self, self._size_name, size)
        if is_new:  # otherwise the values came from a checkpoint
            self.reset_parameters()


class LazyLinear(_LazyLayer, Linear):
    """A `Linear` that infers its `in_features`."""

    cls_to_become, _size_name = Linear, "in_features"

    def _size_of(self, input: Tensor) -> int:
        return input.size(-1)

    def _shapes(self, size: int) -> dict[str, Shape]:
        return {"weight": (self.out_features, size), "bias": (self.out_features,)}


class _LazyConv(_LazyLayer):
    _size_name = "in_channels"

    def _size_of(self, input: Tensor) -> int:
        name, ndim = type(self).__name__, len(self.kernel_size)
        if input.ndim not in (ndim + 1, ndim + 2):
            problem = f"the input needs {ndim + 1} dimensions, or {ndim + 2} with a batch"
            raise errors.shape(name, f"{problem}; got shape {input._shape}")
        channels = input._shape[-ndim - 1]
        if channels % self.groups:
            raise errors.value(name, f"groups={self.groups} doesn't divide {channels} channels")
        return channels

    def _shapes(self, size: int) -> dict[str, Shape]:
        rows, columns = (size, self.out_channels) if self.transposed else (self.out_channels, size)
        weight = (rows, columns // self.groups, *self.kernel_size)
        return {"weight": weight, "bias": (self.out_channels,)}


class _LazyBatchNorm(_LazyLayer):
    _size_name = "num_features"

    def _size_of(self, input: Tensor) -> int:
        self._check_input_dim(input)
        return input.size(1)

    def _shapes(self, size: int) -> dict[str, Shape]:
        return dict.fromkeys(("weight", "bias", "running_mean", "running_var"), (size,))


class LazyConv1d(_LazyConv, Conv1d):
    """A `Conv1d` that infers its `in_channels`."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConv, Conv2d):
    """A `Conv2d` that infers its `in_channels`."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConv, Conv3d):
    """A `Conv3d` that infers its `in_channels`."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConv, ConvTranspose1d):
    """A `ConvTranspose1d` that infers its `in_channels`."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConv, ConvTranspose2d):
    """A `ConvTranspose2d` that infers its `in_channels`."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConv, ConvTranspose3d):
    """A `ConvTranspose3d` that infers its `in_channels`."""

    cls_to_become = ConvTranspose3d


class LazyBatchNorm1d(_LazyBatchNorm, BatchNorm1d):
    """A `BatchNorm1d` that infers its `num_features`."""

    cls_to_become = BatchNorm1d


class LazyBatchNorm2d(_LazyBatchNorm, BatchNorm2d):
    """A `BatchNorm2d` that infers its `num_features`."""

    cls_to_become = BatchNorm2d


class LazyBatchNorm3d(_LazyBatchNorm, BatchNorm3d):
    """A `BatchNorm3d` that infers its `num_features`."""

    cls_to_become = BatchNorm3d
