"""`FloatTensor` and its kin: the older way to name a dtype, and to make a tensor of it."""

from typing import Any

import numpy as np

from reftorch.base import dtypes, errors, shapes
from reftorch.base.dtypes import DType
from reftorch.compute.backend import HostArray
from reftorch.core.device import DeviceLike
from reftorch.core.tensor import Tensor, attach
from reftorch.core.views import alias_view
from reftorch.dispatch.declare import FUNCTIONS, method
from reftorch.dispatch.subclasses import DisableTorchFunctionSubclass, as_instance
from reftorch.operators.creation import as_tensor, empty, tensor
from reftorch.operators.untyped_storage import UntypedStorage


def _typed_tensor(
    dtype: DType, *args: Any, device: DeviceLike | None = None, size: Any = None, data: Any = None
) -> Tensor:
    """What `Tensor(...)` and `LongTensor(...)` make: integers are a shape, all else is data.

    A tensor or an array of the right dtype is shared, not copied.
    """
    if data is None and len(args) == 1 and not isinstance(args[0], (int, np.integer, shapes.Size)):
        data = args[0]
    if data is None:
        return empty(*args or [[0] if size is None else size], dtype=dtype, device=device)
    if isinstance(data, float):
        raise errors.argument("Tensor", "expected sizes or a sequence; tensor() takes a number")
    if isinstance(data, UntypedStorage):
        return data._as(dtype).to(device)
    if isinstance(data, Tensor):
        return alias_view(data).to(device, dtype)
    is_shareable = isinstance(data, np.ndarray) and _can_share(data, dtype)
    return (as_tensor if is_shareable else tensor)(data, dtype=dtype, device=device)


def _can_share(array: HostArray, dtype: DType) -> bool:
    is_regular = all(step >= 0 and step % array.itemsize == 0 for step in array.strides)
    return (
        is_regular
        and array.flags.writeable
        and array.dtype.isnative
        and array.dtype.name == dtype.name
    )


@attach("__new__")
def _construct(
    cls: type[Tensor], *args: Any, device: DeviceLike | None = None, **options: Any
) -> Tensor:
    is_tensor = len(args) == 1 and isinstance(args[0], Tensor)
    dtype = args[0].dtype if is_tensor else dtypes.get_default_dtype()
    with DisableTorchFunctionSubclass():
        return as_instance(_typed_tensor(dtype, *args, device=device, **options), cls)


@method()
def new(self: Tensor, *args: Any, device: DeviceLike | None = None, **options: Any) -> Tensor:
    """`Tensor(...)`, with this tensor's dtype and device."""
    device = self.device if device is None else device
    return _typed_tensor(self.dtype, *args, device=device, **options)


class TensorType(type):
    """The class of `FloatTensor`, which `isinstance` finds every float32 tensor to be."""

    dtype: DType

    def __call__(cls, *args: Any, device: DeviceLike | None = None, **options: Any) -> Tensor:
        return _typed_tensor(cls.dtype, *args, device=device, **options)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype


_NAMES = {
    dtypes.bool_: "BoolTensor",
    dtypes.uint8: "ByteTensor",
    dtypes.int8: "CharTensor",
    dtypes.int16: "ShortTensor",
    dtypes.int32: "IntTensor",
    dtypes.int64: "LongTensor",
    dtypes.float16: "HalfTensor",
    dtypes.bfloat16: "BFloat16Tensor",
    dtypes.float32: "FloatTensor",
    dtypes.float64: "DoubleTensor",
}
for _dtype, _name in _NAMES.items():
    FUNCTIONS[_name] = TensorType(_name, (), {"dtype": _dtype, "__module__": "reftorch"})
# These have a name, and no class.
_NAMES |= {dtypes.complex64: "ComplexFloatTensor", dtypes.complex128: "ComplexDoubleTensor"}
_NAMES |= {dtype: f"UInt{8 * dtype.itemsize}Tensor" for dtype in dtypes.WIDE_UNSIGNED}
_NAMES |= {dtype: f"{dtype.name.capitalize()}Tensor" for dtype in dtypes.FLOAT8}
_BY_FULL_NAME = {f"torch.{name}": dtype for dtype, name in _NAMES.items()}


@method("type")
def _type(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """This tensor in a dtype, given in any of its spellings. With none, the name of its type."""
    if dtype is None:
        return f"torch.{_NAMES[self.dtype]}"
    if dtype is Tensor:
        dtype = dtypes.get_default_dtype()
    elif isinstance(dtype, TensorType):
        dtype = dtype.dtype
    elif isinstance(dtype, str):
        dtype = _BY_FULL_NAME.get(dtype, dtype)
    if not isinstance(dtype, DType):
        raise errors.value("type", f"{dtype!r} names no dtype or tensor type")
    return self.to(dtype)
