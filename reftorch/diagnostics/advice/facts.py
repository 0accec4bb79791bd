"""Questions about shapes and tensors that several advisers ask."""

import math
from collections.abc import Iterable

from reftorch.autograd.engine import topological_order
from reftorch.base.dtypes import DType
from reftorch.base.shapes import Shape
from reftorch.core.tensor import Tensor
from reftorch.operators.conversion import C_NAMES


def clashing_dims(shapes: Iterable[Shape]) -> list[int]:
    """The dimensions, counted from the end, at which shapes can't be broadcast."""
    shapes = list(shapes)
    dims = range(-max(map(len, shapes), default=0), 0)
    return [d for d in dims if len({s[d] for s in shapes if len(s) >= -d} - {1}) > 1]


def conversion(dtype: DType) -> str:
    """For example ".float()"."""
    return f".{next(name for name, known in C_NAMES.items() if known is dtype)}()"


def cast(label: str, dtype: DType) -> str:
    return f"`{label}{conversion(dtype)}`"


def listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))


def product(shape: Shape) -> str:
    """For example "6*4*4 = 96"."""
    return f"{'*'.join(map(str, shape))} = {math.prod(shape)}" if len(shape) > 1 else str(shape[0])


def shape_before_reshape(tensor: Tensor) -> Shape | None:
    """The shape that `tensor` had, if it was just reshaped."""
    if tensor._edge is not None and tensor._edge.node.step == "ViewBackward0":
        source = tensor._edge.node.edges[0]
        return source.shape if source else None
    base = tensor._base
    if base is not None and base.numel() == tensor.numel() and tensor.is_contiguous():
        return base._shape
    return None


def earlier_reshapes(tensor: Tensor) -> Iterable[tuple[Shape, Shape]]:
    """Each (before, after) that can still be seen on the way to `tensor`, latest first."""
    seen, edges = [tensor], [tensor._edge]
    for node in topological_order([tensor._edge.node] if tensor._edge else []):
        edges += node.edges
        seen += [x for x, _, _ in node.versions]
    for edge in edges:
        if edge and edge.node.step == "ViewBackward0" and (source := edge.node.edges[0]):
            yield source.shape, edge.shape
    for x in seen:
        if before := shape_before_reshape(x):
            yield before, x._shape
