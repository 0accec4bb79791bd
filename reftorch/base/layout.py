"""Where a tensor's elements lie in its storage.

Element (i, j, ...) lives in cell `offset + i * strides[0] + j * strides[1] + ...`:

    storage          0 1 2 3 4 5
    x = arange(6)    a b c d e f     shape (6,)    strides (1,)    offset 0
    x.view(2, 3)     a b c d e f     shape (2, 3)  strides (3, 1)  offset 0
    x[1::2]          . a . b . c     shape (3,)    strides (2,)    offset 1
"""

from collections.abc import Sequence
from typing import NamedTuple

from reftorch.base.shapes import Shape, remembered


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def end(self) -> int:
        """One past the last storage cell that the layout addresses."""
        if 0 in self.shape:
            return self.offset
        return self.offset + _span(self.shape, self.strides)

    def is_contiguous(self) -> bool:
        """Whether the elements lie in row-major order, without gaps."""
        return _is_packed(self.shape, self.strides, range(len(self.shape)))

    def is_dense(self) -> bool:
        """Whether some order of the dimensions would make it contiguous."""
        return self.is_packed(dimension_order(self.strides))

    def is_packed(self, order: Sequence[int]) -> bool:
        """Whether the elements lie without gaps, with the dimensions nested in this order."""
        return _is_packed(self.shape, self.strides, tuple(order))

    def in_parts(self) -> "Layout":
        """This layout of complex numbers as one of reals, as `view_as_real` gives."""
        return Layout((*self.shape, 2), (*[2 * step for step in self.strides], 1), 2 * self.offset)

    def is_expanded(self) -> bool:
        """Whether a stride of 0 makes several elements share a cell."""
        if 0 not in self.strides or 0 in self.shape:
            return False
        return any(size > 1 and step == 0 for size, step in zip(self.shape, self.strides))

    def may_repeat_cells(self) -> bool:
        """False only if every element surely has a cell of its own."""
        reach = 0
        for step, size in sorted(zip(self.strides, self.shape)):
            if size > 1 and step <= reach:
                return True
            reach += (size - 1) * step
        return False

    def overlaps(self, other: "Layout") -> bool:
        """Whether two layouts surely share cells. As in PyTorch, one with gaps is not examined."""
        first, second = (self, other) if self.offset <= other.offset else (other, self)
        if first.end <= second.offset:
            return False
        return 0 not in self.shape + other.shape and self.is_dense() and other.is_dense()


@remembered
def _is_packed(shape: Shape, strides: Shape, order: Sequence[int]) -> bool:
    packed = strides_in_order(shape, order)
    return 0 in shape or all(n == 1 or a == b for n, a, b in zip(shape, strides, packed))


@remembered
def _span(shape: Shape, strides: Shape) -> int:
    return 1 + sum((n - 1) * step for n, step in zip(shape, strides))


@remembered
def contiguous(shape: Shape) -> Layout:
    return Layout(shape, contiguous_strides(shape))


@remembered
def contiguous_strides(shape: Shape) -> Shape:
    return strides_in_order(shape, range(len(shape)))


def strides_in_order(shape: Shape, order: Sequence[int]) -> Shape:
    """Strides without gaps, for dimensions nested in `order`, outermost first."""
    strides, step = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim] = step
        step *= max(shape[dim], 1)
    return tuple(strides)


@remembered
def dimension_order(strides: Shape) -> Shape:
    """The dimensions from the longest stride to the shortest."""
    return tuple(sorted(range(len(strides)), key=lambda dim: -strides[dim]))


def broadcast_strides(layout: Layout, shape: Shape) -> Shape:
    """The strides that broadcast `layout` to `shape`: a stride of 0 repeats an element."""
    added = len(shape) - len(layout.shape)
    kept = zip(layout.shape, layout.strides, shape[added:])
    return (0,) * added + tuple([step if size == wanted else 0 for size, step, wanted in kept])


@remembered
def view_strides(layout: Layout, shape: Shape) -> Shape | None:
    """The strides that show the same elements in a new shape, or None if that takes a copy.

    Neighbouring dimensions that step evenly through memory form a run. A new shape may
    regroup the elements within a run, but none of its dimensions can span two runs.
    """
    if 0 in shape or not layout.shape:
        return layout.strides if shape == layout.shape else contiguous_strides(shape)
    strides: list[int] = []
    sizes = list(shape)
    for length, step in _runs(layout):
        covered = 1
        while sizes and (covered < length or sizes[-1] == 1):
            strides.append(covered * step)
            covered *= sizes.pop()
        if covered != length:
            return None
    return tuple(reversed(strides))


def _runs(layout: Layout) -> list[tuple[int, int]]:
    """The length and step of each evenly spaced run of dimensions, innermost first."""
    runs = [(1, layout.strides[-1])]
    for size, stride in zip(reversed(layout.shape), reversed(layout.strides)):
        length, step = runs[-1]
        if size == 1 or stride == length * step:
            runs[-1] = (length * size, step)
        else:
            runs.append((size, stride))
    return runs
