"""The GPU variant of matmul: slabs in shared memory, and a tile in each work-item's registers."""

import itertools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from reftorch.base import dtypes
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import Template, split_index
from reftorch_kernels.dialect import Dialect, Expression
from reftorch_kernels.templates.matmul_blocks import (
    bias_arguments,
    ceil,
    locate,
    named_strides,
    result,
)
from reftorch_kernels.templates.matmul_slabs import Coordinate, Matrix, Slab, place, within_limits
from reftorch_kernels.templates.matmul_tiling import SMALL, Tiling, choose

GPU_TILE, GPU_DEPTH = SMALL.tile_rows, SMALL.depth  # students' exercise files import these


def multiply(a: DeviceArray, b: DeviceArray, bias: DeviceArray | None) -> DeviceArray:
    (outer, inner, m, k), n = a.shape, b.shape[-1]
    tiling, span = choose(a.device, a.dtype.computed_in, outer * inner, m, k, n)
    return multiply_with(tiling, span, a, b, bias)


def multiply_with(
    tiling: Tiling, span: int, a: DeviceArray, b: DeviceArray, bias: DeviceArray | None
) -> DeviceArray:
    c, arguments = result(a, b, span)
    arguments |= {"b": b, **named_strides("b", b), **bias_arguments(bias)}
    if tiling == SMALL and bias is None:
        launch_blocks(gpu_matmul, tiling, tiling.rows // GPU_TILE, **arguments)
    else:
        launch_blocks(tiled_matmul, tiling, tiling, **arguments)
    return c


def launch_blocks(template: Template, tiling: Tiling, *static: Any, **named: Any) -> None:
    """Start a work-group for each block of each matrix, and each span of K."""
    blocks = named["batches"] * tiling.blocks(named["m"], named["n"])
    groups = blocks * ceil(named["k"], named["span"])
    # A GPU takes several instructions for 64-bit arithmetic. The bound leaves room for sums.
    index = dtypes.int32 if max(groups, *map(_magnitude, named.values())) < 2**30 else None
    named["c"].device.launch(
        template, *static, items=groups, cost=1, team=tiling.members, index_dtype=index, **named
    )


def _magnitude(argument: DeviceArray | int) -> int:
    """An integer's size, or a bound on the distances within an array."""
    if isinstance(argument, int):
        return abs(argument)
    shape, strides, _ = argument.layout
    return sum([(n - 1) * abs(stride) for n, stride in zip(shape, strides)])


def gpu_matmul(code: Dialect, side: int) -> None:
    """A small product without a bias, by groups of `side` x `side` work-items."""
    block = side * GPU_TILE
    code.let("item", code.work_id("group"))
    code.let("member", code.work_id("local"))
    locate(code, block, block)
    _strided_product(code, SMALL._replace(rows=block, columns=block))


def tiled_matmul(code: Dialect, tiling: Tiling) -> None:
    """`gpu_matmul` is a case of this with a name of its own, since an exercise replaces it."""
    code.let("item", code.work_id("group"))
    code.let("member", code.work_id("local"))
    locate(code, tiling.rows, tiling.columns)
    _strided_product(code, tiling)


def _strided_product(code: Dialect, tiling: Tiling) -> None:
    code.let("b_start", "batch / inners * b_outer + batch % inners * b_inner")
    a = Matrix("a", "a_start", [Coordinate("m", "a_row")], [Coordinate("k", "a_column")])
    b = Matrix("b", "b_start", [Coordinate("k", "b_row")], [Coordinate("n", "b_column")])
    c = Matrix("c", "c_start", [Coordinate("m", "n")], [Coordinate("n", "1")])
    multiply_block(code, tiling, a, b, c)


class Tile:
    """A member's rows and columns of the block, which come in vectors of four.

    Neighbouring members have neighbouring vectors, so that they read different banks of a slab.
    """

    def __init__(self, code: Dialect, tiling: Tiling) -> None:
        self.rows, self.columns = tiling.tile_rows, tiling.tile_columns
        self.cells = list(itertools.product(range(self.rows), range(self.columns)))
        down, across = tiling.rows // self.rows, tiling.columns // self.columns
        split_index(code, "member", {"x": across}, "y")
        self.row_vectors = [f"y + {v * down}" for v in range(self.rows // 4)]
        self.column_vectors = [f"x + {v * across}" for v in range(self.columns // 4)]
        self._down, self._across = down, across

    def row(self, r: Expression) -> str:
        """Which row of the result the tile's row `r` is."""
        return f"top + (y + {r} / 4 * {self._down}) * 4 + {r} % 4"

    def column(self, j: Expression) -> str:
        return f"left + (x + {j} / 4 * {self._across}) * 4 + {j} % 4"


def multiply_block(code: Dialect, tiling: Tiling, a: Matrix, b: Matrix, c: Matrix) -> Tile:
    """A group loads a slab of A and one of B into shared memory, where all its members use them."""
    dtype, tile = code.dtypes["c"], Tile(code, tiling)
    a_slab = Slab(code, a, "top", "m", tiling.rows, tiling)
    b_slab = Slab(code, b.transposed, "left", "n", tiling.columns, tiling)
    for r, j in tile.cells:
        code.var(f"sum{r}_{j}", code.literal(0, dtype), dtype)
    # While the next slabs are on their way from main memory, the last ones are multiplied.
    with code.loop("k_block", "k_first", f"k_end + {tiling.depth}", tiling.depth):
        a_slab.fetch()
        b_slab.fetch()
        with code.when("k_block > k_first"), _steps(code, tiling):
            for step in range(tiling.unroll):
                column = a_slab.read(step, tile.row_vectors)
                row = b_slab.read(step, tile.column_vectors)
                for r, j in tile.cells:
                    total = f"sum{r}_{j}"
                    code.assign(total, code.multiply_add(column[r], row[j], total, dtype))
        code.barrier()
        a_slab.fill()
        b_slab.fill()
        code.barrier()
    _store(code, tile, c)
    return tile


def _steps(code: Dialect, tiling: Tiling) -> AbstractContextManager[Any]:
    """The loop through a slab. None if it is all unrolled, since wgpu slows every loop."""
    if tiling.unroll < tiling.depth:
        return code.loop("i", 0, tiling.depth, tiling.unroll)
    return nullcontext(code.let("i", 0))


def _store(code: Dialect, tile: Tile, c: Matrix) -> None:
    rows = [code.let(f"row{r}", tile.row(r)) for r in range(tile.rows)]
    columns = [code.let(f"column{j}", tile.column(j)) for j in range(tile.columns)]
    places = [place(code, column, c.columns, column) for column in columns]
    for r, row in enumerate(rows):
        start = place(code, row, c.rows, row)
        with code.when(" && ".join([f"{row} < m", *within_limits(start)])):
            for j, column in enumerate(columns):
                total, at = f"sum{r}_{j}", f"{c.start} + {start.offset} + {places[j].offset}"
                with code.when(f"{column} < n"):
                    _add_bias(code, total, row, column)
                    code.store("c", at, total)


def _add_bias(code: Dialect, total: str, row: str, column: str) -> None:
    if "bias" in code.dtypes:
        with code.when("k_first == 0"):  # only one of the spans may add it
            bias = code.load("bias", f"{row} * bias_row + {column} * bias_column")
            code.assign(total, code.apply("add", [total, bias], code.dtypes["c"]))
