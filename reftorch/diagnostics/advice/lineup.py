"""Shapes printed one above the other, so that the dimensions that must agree share a column.

a: (32, 128)      float32
        ^^^
b:     ( 64, 10)  float32
         ^^ must equal a's last dimension
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reftorch.base.shapes import Shape


@dataclass
class Row:
    label: str
    shape: Shape
    remark: str
    marked: Sequence[int] = ()
    note: str = ""
    shift: int = 0  # shapes end in the same column, unless moved right by this many

    def column(self, dim: int) -> int:
        return dim - len(self.shape) + self.shift


def lineup(rows: Sequence[Row]) -> list[str]:
    widths: dict[int, int] = {}
    for row in rows:
        for dim, size in enumerate(row.shape):
            widths[row.column(dim)] = max(widths.get(row.column(dim), 0), len(str(size)))
    margin = max((len(row.label) for row in rows), default=0) + 2
    drawn = [_drawn(row, widths, margin) for row in rows]
    longest = max((len(text) for text, _ in drawn), default=0)

    def lines() -> Iterator[str]:
        for row, (text, marks) in zip(rows, drawn):
            yield f"{text:{longest}}  {row.remark}"
            if row.marked:
                yield f"{marks.rstrip()} {row.note}".rstrip()

    return list(lines())


def _drawn(row: Row, widths: dict[int, int], margin: int) -> tuple[str, str]:
    """The line with the shape, and the line with its marks."""
    start = row.column(0) if row.shape else min(widths, default=0)
    margin += sum(width + 2 for column, width in widths.items() if column < start)
    sizes, marks = [], []
    for dim, size in enumerate(map(str, row.shape)):
        width = widths[row.column(dim)]
        sizes.append(size.rjust(width))
        marks.append(("^" * len(size) if dim in row.marked else "").rjust(width))
    end = ",)" if len(sizes) == 1 else ")"
    return f"{row.label + ':':{margin}}({', '.join(sizes)}{end}", " " * (margin + 1) + "  ".join(
        marks
    )
