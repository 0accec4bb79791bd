"""Shapes, dimension numbers and broadcasting."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex, TypeVar

from reftorch.base import errors

Shape = tuple[int, ...]
Dims = int | Sequence[int] | None
MOST_ELEMENTS = 2**59

T = TypeVar("T")
CACHES: list[Any] = []  # which an exercise empties when it replaces one of our functions


def remembered(function: Callable[..., T]) -> Callable[..., T]:
    """Cache a pure function of shapes or dtypes: a program uses the same few again and again."""
    cached = functools.lru_cache(maxsize=4096)(function)
    CACHES.append(cached)
    return cached


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple of integers."""

    __slots__ = ()

    def __new__(cls, sizes: Iterable[Any] = ()) -> "Size":
        plain = [size.__index__() if hasattr(size, "__index__") else size for size in sizes]
        return tuple.__new__(cls, plain)

    def numel(self) -> int:
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return tuple.__new__(Size, item) if type(key) is slice else item

    def __add__(self, other: tuple[Any, ...]) -> "Size":
        return Size(tuple.__add__(self, other))

    def __radd__(self, other: tuple[Any, ...]) -> "Size":
        return Size(tuple.__add__(other, self)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, count: SupportsIndex) -> "Size":
        return Size(tuple.__mul__(self, count))

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


@remembered
def broadcast(operator: str, a: Shape, b: Shape) -> Shape:
    """The shape that `a` and `b` broadcast to. They align at the right; a size of 1 stretches.

    a:      (8, 1, 6)
    b:         (7, 1)
    result: (8, 7, 6)
    """
    if a == b or not b:
        return a
    if not a:
        return b
    result = list(a if len(a) >= len(b) else b)
    for dim in range(-1, -min(len(a), len(b)) - 1, -1):
        if a[dim] != b[dim] and a[dim] != 1 and b[dim] != 1:
            raise errors.not_broadcastable(operator, a, b, dim)
        result[dim] = b[dim] if a[dim] == 1 else a[dim]
    return tuple(result)


def broadcast_all(operator: str, shapes: Sequence[Shape]) -> Shape:
    result: Shape = ()
    for shape in shapes:
        result = broadcast(operator, result, shape)
    return result


@remembered
def stretches_to(shape: Shape, target: Shape) -> bool:
    """Whether broadcasting can turn `shape` into exactly `target`."""
    pairs = zip(reversed(shape), reversed(target))
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


@remembered
def stretched_dims(shape: Shape, target: Shape) -> Shape:
    """The dimensions of `target` that broadcasting added to `shape`, or stretched."""
    added = len(target) - len(shape)
    return tuple(
        dim for dim, size in enumerate(target) if dim < added or shape[dim - added] != size
    )


def integer(operator: str, name: str, value: object) -> int:
    """`value` as a Python int. NumPy's integers and one-element integer tensors will do."""
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    if hasattr(value, "__index__") and not isinstance(value, bool):
        with contextlib.suppress(TypeError):  # as from a tensor of floats, or of several elements
            return int(value.__index__())
    raise errors.wrong_type(operator, name, "an integer", value)


def integers(operator: str, name: str, arguments: Sequence[Any]) -> Shape:
    """The integers of a call that may be spelt `f(2, 3)` or `f((2, 3))`."""
    if len(arguments) == 1 and isinstance(arguments[0], (tuple, list, range)):
        arguments = arguments[0]
    for value in arguments:
        if type(value) is not int:
            return tuple([integer(operator, name, value) for value in arguments])
    return tuple(arguments)


def new_shape(operator: str, arguments: Sequence[Any]) -> Shape:
    """The shape of a tensor about to be made."""
    shape = integers(operator, "a size", arguments)
    if shape and min(shape) < 0:
        raise errors.shape(operator, f"sizes cannot be negative, got {shape}")
    if math.prod(shape) >= MOST_ELEMENTS:
        raise errors.shape(operator, f"shape {shape} has more elements than memory can address")
    return shape


def wrap_dim(operator: str, dim: SupportsIndex, ndim: int) -> int:
    """`dim` counted from the front. A 0-d tensor accepts 0 and -1, as if it were 1-d."""
    if type(dim) is not int:
        dim = integer(operator, "dim", dim)
    ndim = ndim or 1
    if not -ndim <= dim < ndim:
        raise errors.dim_out_of_range(operator, dim, ndim)
    return dim % ndim


def wrap_dims(operator: str, dims: Sequence[int], ndim: int) -> Shape:
    wrapped = tuple([wrap_dim(operator, dim, ndim) for dim in dims])
    if len(set(wrapped)) != len(wrapped):
        raise errors.runtime(operator, f"a dimension appears more than once in {tuple(dims)}")
    return wrapped


def reduced_dims(operator: str, dim: Dims, ndim: int) -> Shape:
    """The dimensions that a reduction removes, in order. None and `()` mean all of them."""
    if type(dim) is int and -ndim <= dim < ndim:
        return (dim % ndim,)
    dims = () if dim is None else integers(operator, "dim", [dim])
    if not dims:
        return tuple(range(ndim))
    wrapped = wrap_dims(operator, dims, ndim)
    return tuple(sorted(wrapped)) if ndim else ()


@remembered
def reduced_shape(shape: Shape, dims: Shape, keepdim: bool) -> Shape:
    if keepdim:
        return tuple([1 if dim in dims else size for dim, size in enumerate(shape)])
    return tuple([size for dim, size in enumerate(shape) if dim not in dims])


def replaced(values: Shape, dim: int, *new: int) -> Shape:
    """`values` with the one at `dim` replaced by `new`, or removed if there is none."""
    return values[:dim] + new + values[dim + 1 :]


@remembered
def inverse_permutation(order: Shape) -> Shape:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


@remembered
def infer_size(operator: str, shape: Shape, count: int) -> Shape:
    """`shape` with its -1, if it has one, worked out so that it holds `count` elements."""
    if shape.count(-1) > 1 or any(size < -1 for size in shape):
        raise errors.shape(operator, f"invalid shape {list(shape)}: only one size may be -1")
    known = math.prod(size for size in shape if size != -1)
    if -1 in shape and known and count % known == 0:
        return replaced(shape, shape.index(-1), count // known)
    if -1 in shape and known == count == 0:
        raise errors.shape(operator, f"the -1 in {list(shape)} is ambiguous for an empty tensor")
    if -1 in shape or known != count:
        raise errors.shape(operator, f"shape {list(shape)} is invalid for input of size {count}")
    return shape
