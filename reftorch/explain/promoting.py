"""`promotion`: the dtype in which two operands meet. The rule itself is in base/promotion.py."""

from typing import NamedTuple

from reftorch.base import promotion as rules
from reftorch.base.dtypes import DType, Kind
from reftorch.base.frames import entry_point
from reftorch.dispatch.operands import Operand, as_operand, dtype_and_rank
from reftorch.explain import canvas
from reftorch.explain.canvas import Canvas, Cell
from reftorch.explain.explanation import Picture
from reftorch.explain.words import table

RANKS = {rules.NUMBER: "number", rules.ZERO_DIM: "0-d tensor", rules.DIMENSIONED: "tensor"}
EXAMPLES = {"a + b": rules.SAME, "a / b": rules.INT_TO_FLOAT, "a == b": rules.COMPARISON}


class Side(NamedTuple):
    name: str
    dtype: DType
    rank: int


@entry_point
def promotion(a: Operand | DType, b: Operand | DType) -> "Promotion":
    """The dtype that `a` and `b` meet in, and why. A dtype stands for a tensor with dimensions."""
    return Promotion(_side("a", a), _side("b", b))


def _side(name: str, operand: Operand | DType) -> Side:
    if isinstance(operand, DType):
        return Side(name, operand, rules.DIMENSIONED)
    return Side(name, *dtype_and_rank(as_operand("promotion", operand)))


def _kind(kind: Kind) -> str:
    return kind.name.lower()


class Promotion(Picture):
    def __init__(self, a: Side, b: Side) -> None:
        self._sides = a, b
        self.dtype = rules.common_dtype([(side.dtype, side.rank) for side in self._sides])

    def text(self) -> str:
        rows = [["", "dtype", "kind", "rank"]]
        rows += [[x.name, x.dtype.name, _kind(x.dtype.kind), RANKS[x.rank]] for x in self._sides]
        return "\n".join([*table(rows), "", *self._sentences()])

    def svg(self) -> str:
        """A ladder with a rung for each kind. The higher rung wins, and then the further right."""
        picture = Canvas("Promotion of {} with {}".format(*[x.dtype.name for x in self._sides]))
        rows = [[Cell("kind \\ rank"), *[Cell(rank) for rank in RANKS.values()]]]
        for kind in reversed(Kind):
            rows.append([Cell(_kind(kind)), *[self._cell(kind, rank) for rank in RANKS]])
        picture.table((0, 0), rows)
        picture.paragraph(self._sentences())
        return picture.svg()

    def _cell(self, kind: Kind, rank: int) -> Cell:
        here = [x for x in self._sides if (x.dtype.kind, x.rank) == (kind, rank)]
        if not here:
            return Cell("", canvas.PLAIN)
        is_top = (kind, rank) == max((x.dtype.kind, x.rank) for x in self._sides)
        text = ", ".join(f"{x.name}: {x.dtype.name}" for x in here)
        return Cell(text, canvas.GREEN if is_top else canvas.GREY)

    def _sentences(self) -> list[str]:
        lines = [*self._reasons(), f"So they promote to {self.dtype.name}."]
        for example, rule in EXAMPLES.items():
            compute, result = rules.compute_and_result(rule, self.dtype)
            how = "" if compute is result else f", computed in {compute.name}"
            lines.append(f"{example} is {result.name}{how}.")
        return lines

    def _reasons(self) -> list[str]:
        low, high = sorted(self._sides, key=lambda side: (side.dtype.kind, side.rank))
        if low.dtype is high.dtype:
            return ["They have the same dtype."]
        if high.dtype.is_complex and low.dtype.is_floating_point:
            return ["The result is complex, and its parts promote as floats do."]
        if low.dtype.kind != high.dtype.kind:
            kinds = f"{_kind(high.dtype.kind)} beats {_kind(low.dtype.kind)}"
            lines = [f"The higher kind wins, whatever the widths: {kinds}."]
            if high.rank == rules.NUMBER:
                lines.append(f"As a Python number, {high.name} counts as {high.dtype.name}.")
            return lines
        if low.rank != high.rank:
            ranks = f"a {RANKS[high.rank]} outranks a {RANKS[low.rank]}"
            return [f"Within a kind, the higher rank sets the width: {ranks}."]
        if self.dtype in (low.dtype, high.dtype):
            return ["They have the same kind and rank, so the wider one wins."]
        return ["Neither dtype holds all the other's values, so it takes a wider one."]
