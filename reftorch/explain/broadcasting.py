"""`broadcast`: how two shapes line up and stretch. The rule itself is in base/shapes.py."""

import itertools
from collections.abc import Sequence

from reftorch.base import errors, shapes
from reftorch.base.frames import entry_point
from reftorch.base.layout import Layout, broadcast_strides, contiguous
from reftorch.base.shapes import Shape
from reftorch.core.tensor import Tensor
from reftorch.explain import canvas
from reftorch.explain.canvas import ROW, Canvas, Cell, Colour
from reftorch.explain.explanation import Picture
from reftorch.explain.words import table

LONGEST_SIDE = 10  # of a result whose elements are drawn
COLOURS = {"a": canvas.BLUE, "b": canvas.ORANGE}

Shaped = Tensor | Sequence[int] | complex


@entry_point
def broadcast(a: Shaped, b: Shaped) -> "Broadcast":
    """How `a` and `b` broadcast, or why they can't. Each is a tensor, a shape or a number."""
    return Broadcast({"a": _layout_of("a", a), "b": _layout_of("b", b)})


def _layout_of(name: str, operand: object) -> Layout:
    if isinstance(operand, Tensor):
        return operand._layout
    if isinstance(operand, (tuple, list)):
        return contiguous(shapes.new_shape("broadcast", [operand]))
    if isinstance(operand, (int, float, complex)):
        return contiguous(())
    raise errors.wrong_type("broadcast", name, "a Tensor, a shape or a number", operand)


def _result(a: Shape, b: Shape) -> Shape | None:
    try:
        return shapes.broadcast("broadcast", a, b)
    except RuntimeError:
        return None


class Broadcast(Picture):
    def __init__(self, operands: dict[str, Layout]) -> None:
        self._operands = operands
        a, b = self._shapes = [layout.shape for layout in operands.values()]
        self.shape = _result(a, b)  # None if they clash
        self._dims = range(-max(len(a), len(b)), 0)

    def text(self) -> str:
        rows = [[cell.text for cell in row] for row in self._lineup()]
        return "\n".join([*table(rows, to_right=True), "", *self._sentences()])

    def svg(self) -> str:
        picture = Canvas("Broadcasting {} with {}".format(*self._shapes))
        picture.table((0, 0), self._lineup())
        if self.shape and len(self.shape) <= 2 and all(0 < n <= LONGEST_SIDE for n in self.shape):
            x, top = 0.0, picture.bottom + 12
            for name, layout in self._operands.items():
                picture.text((x + 2, top + 8), f"{name}, as it is read", ink=canvas.FAINT)
                right = picture.table((x, top + 20), _elements(layout, self.shape, name))
                x = max(right, x + 5 * ROW) + ROW
        picture.paragraph(self._sentences())
        return picture.svg()

    def _size_at(self, dim: int) -> int | None:
        """The result's size in one dimension, by the rule for whole shapes."""
        a, b = [shape[dim:][:1] if -dim <= len(shape) else () for shape in self._shapes]
        result = _result(a, b)
        return None if result is None else result[0]

    def _lineup(self) -> list[list[Cell]]:
        rows = [[Cell("dim"), *[Cell(str(dim)) for dim in self._dims]]]
        for name, layout in self._operands.items():
            cells = [self._cell(layout.shape, dim, COLOURS[name]) for dim in self._dims]
            rows.append([Cell(name), *cells])
        sizes = [self._size_at(dim) for dim in self._dims]
        cells = [Cell("x", canvas.RED) if n is None else Cell(str(n), canvas.GREEN) for n in sizes]
        return [*rows, [Cell("result"), *cells]]

    def _cell(self, shape: Shape, dim: int, colour: Colour) -> Cell:
        size = self._size_at(dim)
        if -dim > len(shape):
            return Cell(f"new -> {size}", colour, is_dashed=True)
        if size is None or size == shape[dim]:
            return Cell(str(shape[dim]), canvas.RED if size is None else colour)
        return Cell(f"{shape[dim]} -> {size}", colour, is_dashed=True)

    def _sentences(self) -> list[str]:
        a, b = self._shapes
        lines = ["Shapes line up at the right. A size of 1, or a missing one, stretches."]
        if self.shape is None:
            clashes = [dim for dim in self._dims if self._size_at(dim) is None]
            lines += [f"At dim {d}, {a[d]} and {b[d]} differ, and neither is 1." for d in clashes]
            return [*lines, f"So {a} and {b} can't be broadcast."]
        lines.append(f"So {a} and {b} give {self.shape}.")
        for name, layout in self._operands.items():
            if dims := shapes.stretched_dims(layout.shape, self.shape):
                strides = broadcast_strides(layout, self.shape)
                from_right = ", ".join(str(dim - len(self.shape)) for dim in dims)
                lines.append(f"{name} is not copied: it is read with strides {strides}.")
                lines.append(f"In backward, {name}'s gradient is summed over dim {from_right}.")
        return lines


def _elements(layout: Layout, shape: Shape, name: str) -> list[list[Cell]]:
    """The operand stretched to a matrix or a row. An element's repeats are dashed."""
    rows, columns = (1, *shape)[-2:]
    down, across = broadcast_strides(contiguous(layout.shape), (rows, columns))
    grid: list[list[Cell]] = [[] for _ in range(rows)]
    for i, j in itertools.product(range(rows), range(columns)):
        is_repeat = bool((i and not down) or (j and not across))
        grid[i].append(Cell(f"{name}{i * down + j * across}", COLOURS[name], is_repeat))
    return grid
