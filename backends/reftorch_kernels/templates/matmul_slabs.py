"""How the GPU matmul finds its matrices in memory, and brings them into shared memory.

A row of a matrix need not be one index of an array. In a convolution it stands for an image and a
position in it, while a column stands for a tap and a channel. But an element's address is always
a part that follows from its row, plus a part that follows from its column.
"""

from collections.abc import Sequence
from typing import NamedTuple

from reftorch_kernels.dialect import Dialect
from reftorch_kernels.templates.matmul_tiling import Tiling


class Coordinate(NamedTuple):
    """One of the indices that a row or a column stands for. The fields are expressions."""

    size: str
    stride: str
    value: str = "{}"  # the index in the array, if it isn't the coordinate itself
    limit: str = ""  # the array's size there, if the index can fall outside it


Axis = Sequence[Coordinate]  # the outermost first


class Matrix(NamedTuple):
    array: str
    start: str
    rows: Axis
    columns: Axis

    @property
    def transposed(self) -> "Matrix":
        return self._replace(rows=self.columns, columns=self.rows)


class Place(NamedTuple):
    """A row's or a column's part of an address, and of each index that has a limit."""

    offset: str
    limited: dict[str, str]


def place(code: Dialect, name: str, axis: Axis, index: str) -> Place:
    """Split the index of a row or a column into its coordinates."""
    terms, limited = [], {}
    for d, (size, stride, value, limit) in reversed([*enumerate(axis)]):
        code.let(f"{name}_{d}", value.format(f"({index} % {size})" if d else f"({index})"))
        index = f"{index} / {size}"
        terms.append(f"{name}_{d} * {stride}")
        if limit:
            limited[limit] = f"{name}_{d}"
    return Place(code.let(f"{name}_at", " + ".join(terms)), limited)


def within_limits(*places: Place) -> list[str]:
    """The conditions under which an element lies in its array, and not in the padding."""
    limits = dict.fromkeys(limit for place in places for limit in place.limited)
    indices = [
        " + ".join(p.limited[limit] for p in places if limit in p.limited) for limit in limits
    ]
    return [f"{index} >= 0 && {index} < {limit}" for index, limit in zip(indices, limits)]


def element(code: Dialect, name: str, matrix: Matrix, row: str, column: str) -> tuple[str, str]:
    """One element's address, and the condition that it is no padding."""
    first = place(code, f"{name}_row", matrix.rows, row)
    second = place(code, f"{name}_column", matrix.columns, column)
    address = f"{matrix.start} + {first.offset} + {second.offset}"
    return address, " && ".join(within_limits(first, second))


class Slab:
    """A block's rows of A, or of Bᵀ, for `depth` steps along K, in shared memory.

    It is held in vectors of four rows. The members share out the copying, a vector each in a turn.
    """

    def __init__(
        self, code: Dialect, matrix: Matrix, first: str, size: str, rows: int, tiling: Tiling
    ) -> None:
        self.code, self.matrix, self.name = code, matrix, f"{matrix.array}_slab"
        self.dtype = code.dtypes["c"]
        self.pitch = rows // 4 + 1  # an odd pitch avoids bank conflicts in shared memory
        code.shared_vectors(self.name, self.dtype, tiling.depth * self.pitch)
        self.turns: dict[str, list[Place]] = {}  # the four rows that this member copies in each
        # Neighbouring members read neighbouring addresses, which a GPU fetches in few transfers.
        by_depth, depth, fours = f"{matrix.columns[-1].stride} == 1", tiling.depth, rows // 4
        for number, done in enumerate(range(0, depth * fours, tiling.members)):
            turn, vector = f"{matrix.array}_turn{number}", f"(member + {done})"
            code.let(
                f"{turn}_i", code.choose(by_depth, f"{vector} % {depth}", f"{vector} / {fours}")
            )
            code.let(
                f"{turn}_j", code.choose(by_depth, f"{vector} / {depth}", f"{vector} % {fours}")
            )
            # Rows past the edge repeat the last one. Their results are never stored.
            four = [f"min({first} + {turn}_j * 4 + {t}, {size} - 1)" for t in range(4)]
            self.turns[turn] = [
                place(code, f"{turn}_row{t}", matrix.rows, row) for t, row in enumerate(four)
            ]

    def fetch(self) -> None:
        """Load this member's share of the slab at `k_block` into registers."""
        code, matrix = self.code, self.matrix
        for turn, rows in self.turns.items():
            zero = code.literal(0, self.dtype)  # for padding, and past the end of K
            lanes = [code.var(lane, zero, self.dtype) for lane in _lanes(turn)]
            with code.when(f"k_block + {turn}_i < k_end"):
                column = place(code, "column", matrix.columns, f"(k_block + {turn}_i)")
                for t, row in enumerate(rows):
                    code.let(f"at{t}", f"{matrix.start} + {row.offset} + {column.offset}")
                if column.limited:
                    self._load_padded(lanes, rows, column)
                else:
                    self._load_four(lanes, rows)

    def _load_padded(self, lanes: list[str], rows: list[Place], column: Place) -> None:
        for t, (lane, row) in enumerate(zip(lanes, rows)):
            with self.code.when(" && ".join(within_limits(row, column))):
                self.code.assign(lane, self.code.load(self.matrix.array, f"at{t}"))

    def _load_four(self, lanes: list[str], rows: list[Place]) -> None:
        code, array = self.code, self.matrix.array
        side_by_side = " && ".join(f"{rows[t].offset} == {rows[0].offset} + {t}" for t in (1, 2, 3))
        with code.when(f"{side_by_side} && {code.starts_four(array, 'at0')}"):
            for lane, value in zip(lanes, code.load_four("four", array, "at0")):
                code.assign(lane, value)
        with code.otherwise():
            for t, lane in enumerate(lanes):
                code.assign(lane, code.load(array, f"at{t}"))

    def fill(self) -> None:
        """Move what was fetched into shared memory."""
        for turn in self.turns:
            self.code.store_vector(self.name, f"{turn}_i * {self.pitch} + {turn}_j", _lanes(turn))

    def read(self, step: int, vectors: list[str]) -> list[str]:
        """The numbers in some of the vectors of the step `i + step`."""
        lanes = []
        for number, vector in enumerate(vectors):
            name, at = (
                f"{self.matrix.array}{step}_{number}",
                f"(i + {step}) * {self.pitch} + {vector}",
            )
            lanes += self.code.load_vector(name, self.name, at)
        return lanes


def _lanes(turn: str) -> list[str]:
    return [f"{turn}_lane{t}" for t in range(4)]
