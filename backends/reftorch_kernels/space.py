"""The loops of a formula's kernel, worked out from its operands' layouts.

Dimensions are put in the order that they have in memory, so that the innermost loop takes the
smallest steps. Then neighbours merge wherever every array steps evenly across both. Most calls
come down to one or two loops, whatever their shapes, so few kernels are ever compiled.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from reftorch.base.layout import Layout, broadcast_strides, dimension_order
from reftorch.base.memory_format import pointwise_strides
from reftorch.base.shapes import Shape

SHORT = 16  # a dimension too short to fill a vector


class Loop(NamedTuple):
    size: int
    strides: Shape  # one for each array


def memory_order(shape: Shape, layouts: Sequence[Layout]) -> Shape:
    """The dimensions from outermost to innermost, following the operand with the most data."""
    if not layouts:
        return tuple(range(len(shape)))
    forward = [Layout(x.shape, tuple(map(abs, x.strides))) for x in layouts]
    ranked = sorted(forward, key=_distinct_elements, reverse=True)
    order = dimension_order(pointwise_strides(shape, tuple(ranked)))
    lead = broadcast_strides(ranked[0], shape)
    return tuple(
        sorted(order, key=lambda dim: shape[dim] > 1 and (lead[dim] != 0 or shape[dim] >= SHORT))
    )


def _distinct_elements(layout: Layout) -> int:
    return math.prod([size for size, stride in zip(layout.shape, layout.strides) if stride])


def loops(shape: Shape, dims: Sequence[int], layouts: Sequence[Layout]) -> list[Loop]:
    """As few loops as can cover `dims`, outermost first. There is always at least one."""
    stretched = [broadcast_strides(layout, shape) for layout in layouts]
    merged: list[Loop] = []
    for dim in dims:
        size, strides = shape[dim], tuple([steps[dim] for steps in stretched])
        if size == 1:
            continue
        if merged and merged[-1].strides == tuple([size * stride for stride in strides]):
            size *= merged.pop().size
        merged.append(Loop(size, strides))
    return merged or [Loop(1, (0,) * len(layouts))]
