"""`FloatTensor` and its kin: the older way to name a dtype, and to make a tensor of it."""

from typing import Any

import numpy as np

from reftorch.base import dtypes, errors, shapes
from reftorch.base.dtypes import DType
from reftorch.core.device import DeviceLike
from reftorch.core.tensor import Tensor, alias, attach
from reftorch.dispatch.declare import FUNCTIONS, method
from reftorch.operators.creation import empty, tensor


def _typed_tensor(dtype: DType, *args: Any, device: DeviceLike | None = None) -> Tensor:
    """What `Tensor(...)` and `LongTensor(...)` make: integers are a shape, all else is data."""
    if len(args) == 1 and isinstance(args[0], Tensor):
        return args[0].detach().to(device, dtype)
    if len(args) == 1 and isinstance(args[0], float):
        raise errors.argument("Tensor", "expected sizes or a sequence; tensor() takes a number")
    if len(args) == 1 and not isinstance(args[0], (int, np.integer, shapes.Size)):
        return tensor(args[0], dtype=dtype, device=device)
    return empty(*args or [0], dtype=dtype, device=device)


@attach("__new__")
def _construct(cls: type[Tensor], *args: Any, device: DeviceLike | None = None) -> Tensor:
    is_tensor = len(args) == 1 and isinstance(args[0], Tensor)
    dtype = args[0].dtype if is_tensor else dtypes.get_default_dtype()
    return alias(_typed_tensor(dtype, *args, device=device), cls=cls)


@method()
def new(self: Tensor, *args: Any, device: DeviceLike | None = None) -> Tensor:
    """`Tensor(...)`, with this tensor's dtype and device."""
    return _typed_tensor(self.dtype, *args, device=self.device if device is None else device)


class TensorType(type):
    """The class of `FloatTensor`, which `isinstance` finds every float32 tensor to be."""

    dtype: DType

    def __call__(cls, *args: Any, device: DeviceLike | None = None) -> Tensor:
        return _typed_tensor(cls.dtype, *args, device=device)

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
