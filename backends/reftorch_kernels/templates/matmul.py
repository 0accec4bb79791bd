"""Matrix multiplication, for any sizes and strides, in a shape for CPUs and a shape for GPUs.

A product does far more arithmetic than it has data, so it is fast only if each number, once
loaded, is used many times. In both shapes a work-item keeps a whole tile of the result in
registers, and keeps adding one column of A times one row of B to it.
"""

import itertools
import math
from typing import Any, NamedTuple

from reftorch.base import shapes
from reftorch.base.dtypes import DType
from reftorch.compute.formula import total
from reftorch_kernels import formulas
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import Device, each_item, split_index
from reftorch_kernels.dialect import Dialect

DEPTH = 512  # the CPU takes K in blocks this deep, so that a strip of A stays in the cache
BLOCK_ROWS, BLOCK_COLUMNS = 48, 1024  # the part of the result that is one CPU task
GPU_TILE, GPU_DEPTH = 4, 16  # a GPU work-item has 4 x 4 results, and takes K 16 at a time


class Tile(NamedTuple):
    """The part of the result that a CPU keeps in registers: `rows` by two vectors."""

    rows: int
    width: int

    @property
    def columns(self) -> int:
        return 2 * self.width


def matmul(a: DeviceArray, b: DeviceArray) -> DeviceArray:
    """The product of stacks of matrices, of one dtype."""
    device, (m, k), n = a.device, a.shape[-2:], b.shape[-1]
    batch = shapes.broadcast("matmul", a.shape[:-2], b.shape[:-2])
    if 0 in (k, m, n, *batch):
        zeros: DeviceArray = device.xp.zeros((*batch, m, n), dtype=a.dtype)
        return zeros
    a, b = _as_4d(a, batch), _as_4d(b, batch)
    c = _on_gpu(device, a, b) if device.is_gpu else _on_cpu(device, a, b)
    if c.shape[0] > 1:
        c = formulas.run(device, total, [c], c.dtype, None, {"axis": (0,)})
    product: DeviceArray = device.xp.reshape(c, (*batch, m, n))
    return product


def _as_4d(x: DeviceArray, batch: shapes.Shape) -> Any:
    """Kernels take two batch dimensions, which is what attention's transposed heads need."""
    xp, inner = x.device.xp, batch[-1] if batch else 1
    spread = xp.broadcast_to(x, (*batch, *x.shape[-2:]))
    return xp.reshape(spread, (math.prod(batch) // inner, inner, *x.shape[-2:]))


def _strides(name: str, x: DeviceArray) -> dict[str, int]:
    return {
        f"{name}_{dim}": s for dim, s in zip(("outer", "inner", "row", "column"), x.layout.strides)
    }


def _result(
    a: DeviceArray, b: DeviceArray, blocks: int, enough: int
) -> tuple[DeviceArray, dict[str, Any]]:
    """Room for the result, and the arguments that both shapes take.

    A small result of a long sum has too few blocks to keep a device busy. Then K is cut into
    spans, and each gets a result of its own, along a new first dimension.
    """
    (outer, inner, m, k), n = a.shape, b.shape[-1]
    span = max(2, _ceil(k, DEPTH * _ceil(enough, outer * inner * blocks))) * DEPTH
    if turns := a.device.driver.longest_loop:  # a step along K costs fewer than three
        span = min(span, turns // 3)
    c = a.device.empty((_ceil(k, span), outer * inner, m, n), a.dtype)
    sizes = {"batches": outer * inner, "inners": inner, "m": m, "n": n, "k": k, "span": span}
    return c, {
        "items": c.shape[0] * c.shape[1] * blocks,
        "a": a,
        "c": c,
        **sizes,
        **_strides("a", a),
    }


def _locate(code: Dialect, block_rows: int, block_columns: int) -> None:
    """Declare the block of the result that `item` stands for, and where its matrices start."""
    across, down = (
        f"((n + {block_columns - 1}) / {block_columns})",
        f"((m + {block_rows - 1}) / {block_rows})",
    )
    split_index(
        code, "item", {"block_row": down, "block_column": across, "batch": "batches"}, "part"
    )
    code.let("top", f"block_row * {block_rows}")
    code.let("left", f"block_column * {block_columns}")
    code.let("k_first", "part * span")
    code.let("k_end", "min(k_first + span, k)")
    code.let("a_start", "batch / inners * a_outer + batch % inners * a_inner")
    code.let("c_start", "(part * batches + batch) * m * n")


def _ceil(a: int, b: int) -> int:
    return -(-a // b)


# The CPU shape


def _on_cpu(device: Device, a: DeviceArray, b: DeviceArray) -> DeviceArray:
    # Two vectors of B and one of A leave the other registers for the tile. With vectors of
    # 16 floats come 32 registers, and otherwise there are 16.
    width = max(2, device.width * 4 // max(a.dtype.itemsize, 4))
    tile = Tile(12 if device.width == 16 else 6, width)
    (outer, inner, m, k), n = a.shape, b.shape[-1]
    panels = device.empty((outer * inner, _ceil(n, tile.columns), k, tile.columns), a.dtype)
    items = outer * inner * panels.shape[1] * _ceil(k, DEPTH)
    sizes = {"inners": inner, "n": n, "k": k, **_strides("b", b)}
    cost = min(k, DEPTH) * tile.columns
    device.launch(pack_panels, tile, items=items, cost=cost, b=b, panels=panels, **sizes)

    c, arguments = _result(a, b, _ceil(m, BLOCK_ROWS) * _ceil(n, BLOCK_COLUMNS), enough=8)
    cost = min(m, BLOCK_ROWS) * min(n, BLOCK_COLUMNS) * k // 16
    by_column = a.layout.strides[2] == 1 and a.layout.strides[3] != 1
    device.launch(cpu_matmul, tile, by_column, cost=cost, panels=panels, **arguments)
    return c


def pack_panels(code: Dialect, tile: Tile) -> None:
    """Copy B into panels as wide as a tile, which the product then reads straight through."""
    dtype, columns = code.dtypes["b"], tile.columns
    with each_item(code):
        code.let("panel_count", f"(n + {columns - 1}) / {columns}")
        blocks = f"((k + {DEPTH - 1}) / {DEPTH})"
        split_index(code, "item", {"panel": "panel_count", "block": blocks}, "batch")
        code.let("left", f"panel * {columns}")
        code.let("source", "batch / inners * b_outer + batch % inners * b_inner + left * b_column")
        code.let("target", f"(batch * panel_count + panel) * k * {columns}")
        code.let("first", f"block * {DEPTH}")
        code.let("end", f"min(first + {DEPTH}, k)")
        # Read along whichever direction is contiguous. Columns past the edge become zeros.
        with code.when("b_column == 1"), code.loop("i", "first", "end"):
            for j in (0, tile.width):
                row = code.load("b", f"source + i * b_row + {j}", tile.width, 1, f"n - left - {j}")
                code.store("panels", f"target + i * {columns} + {j}", row, tile.width)
        with code.otherwise(), code.loop("j", 0, columns):
            with code.when("left + j < n"), code.loop("i", "first", "end"):
                element = code.load("b", "source + i * b_row + j * b_column")
                code.store("panels", f"target + i * {columns} + j", element)
            with code.otherwise(), code.loop("i", "first", "end"):
                code.store("panels", f"target + i * {columns} + j", code.literal(0, dtype))


def cpu_matmul(code: Dialect, tile: Tile, by_column: bool) -> None:
    """A strip of A stays in the first-level cache, while the panels of B stream past it."""
    height = _ceil(tile.rows, tile.width) * tile.width
    code.scratch("strip", code.dtypes["a"], height * DEPTH)
    with each_item(code):
        _locate(code, BLOCK_ROWS, BLOCK_COLUMNS)
        code.let("panel_count", f"(n + {tile.columns - 1}) / {tile.columns}")
        with code.loop("k_block", "k_first", "k_end", DEPTH):
            code.let("depth", f"min(k_block + {DEPTH}, k_end) - k_block")
            with code.loop("row", "top", f"min(top + {BLOCK_ROWS}, m)", tile.rows):
                steps = _pack_strip(code, tile, height, by_column)
                with code.loop("column", "left", f"min(left + {BLOCK_COLUMNS}, n)", tile.columns):
                    _multiply_tile(code, tile, *steps)


def _pack_strip(code: Dialect, tile: Tile, height: int, by_column: bool) -> tuple[int, int]:
    """Copy a tile's rows of A, in the order that A has. Returns the copy's row and column steps."""
    code.let("source", "a_start + row * a_row + k_block * a_column")
    if by_column:
        with code.loop("i", 0, "depth"):
            for r in range(0, height, tile.width):
                part = code.load(
                    "a", f"source + i * a_column + {r}", tile.width, 1, f"m - row - {r}"
                )
                code.store("strip", f"i * {height} + {r}", part, tile.width)
        return 1, height
    with code.loop("r", 0, tile.rows), code.loop("i", 0, "depth", tile.width):
        # Rows past the edge repeat the last one. Their results are never stored.
        at = "source + min(r, m - row - 1) * a_row + i * a_column"
        part = code.load("a", at, tile.width, "a_column", "depth - i")
        code.store("strip", f"r * {DEPTH} + i", part, tile.width)
    return DEPTH, 1


def _multiply_tile(code: Dialect, tile: Tile, row_step: int, column_step: int) -> None:
    dtype, width = code.dtypes["c"], tile.width
    cells = list(itertools.product(range(tile.rows), range(2)))
    for r, half in cells:
        code.var(f"sum{r}_{half}", code.literal(0, dtype, width), dtype, width)
    code.let(
        "panel", f"((batch * panel_count + column / {tile.columns}) * k + k_block) * {tile.columns}"
    )
    with code.loop("i", 0, "depth"):
        for half in range(2):
            at = f"panel + i * {tile.columns} + {half * width}"
            code.let(f"b{half}", code.load("panels", at, width), dtype, width)
        for r in range(tile.rows):
            element = code.load("strip", f"{r * row_step} + i * {column_step}")
            code.let(f"a{r}", code.spread(element, dtype, width), dtype, width)
            for half in range(2):
                code.assign(f"sum{r}_{half}", f"a{r} * b{half} + sum{r}_{half}")
    # The sums go by way of memory, so that one short loop can deal with the result's edges.
    code.scratch("sums", dtype, tile.rows * tile.columns)
    for r, half in cells:
        code.store("sums", r * tile.columns + half * width, f"sum{r}_{half}", width)
    with code.loop("r", 0, f"min(row + {tile.rows}, m) - row"):
        for j in (0, width):
            at, count = f"c_start + (row + r) * n + column + {j}", f"n - column - {j}"
            value = code.var(
                f"value{j}", code.load("sums", f"r * {tile.columns} + {j}", width), dtype, width
            )
            with code.when("k_block > k_first"):
                code.assign(value, f"{value} + {code.load('c', at, width, 1, count)}")
            code.store("c", at, value, width, 1, count)


# The GPU shape


def _on_gpu(device: Device, a: DeviceArray, b: DeviceArray) -> DeviceArray:
    # A group is side x side work-items. Most of a large one would idle on a narrow result.
    is_narrow = min(a.shape[2], b.shape[3]) <= 8 * GPU_TILE
    side = 8 if is_narrow or device.driver.largest_group < 256 else 16
    block = side * GPU_TILE
    c, arguments = _result(a, b, _ceil(a.shape[2], block) * _ceil(b.shape[3], block), enough=256)
    device.launch(gpu_matmul, side, cost=1, team=side * side, b=b, **_strides("b", b), **arguments)
    return c


def gpu_matmul(code: Dialect, side: int) -> None:
    """A group loads a slab of A and one of B into shared memory, where all its members use them."""
    dtype, block = code.dtypes["c"], side * GPU_TILE
    pitch = block + 1  # an odd pitch spreads a slab's columns over the banks of shared memory
    cells = list(itertools.product(range(GPU_TILE), repeat=2))
    for slab in ("a_slab", "b_slab"):
        code.scratch(slab, dtype, GPU_DEPTH * pitch, shared=True)
    code.let("item", code.work_id("group"))
    code.let("member", code.work_id("local"))
    _locate(code, block, block)
    split_index(code, "member", {"x": side}, "y")
    code.let("b_start", "batch / inners * b_outer + batch % inners * b_inner")
    for r, j in cells:
        code.var(f"sum{r}_{j}", code.literal(0, dtype), dtype)
    with code.loop("k_block", "k_first", "k_end", GPU_DEPTH):
        _load_slab(code, "a", "top", "m", "a_row", "a_column", block, dtype)
        _load_slab(code, "b", "left", "n", "b_column", "b_row", block, dtype)
        code.barrier()
        with code.loop("i", 0, GPU_DEPTH):
            for t in range(GPU_TILE):
                code.let(f"a{t}", code.load("a_slab", f"i * {pitch} + y + {t * side}"), dtype)
                code.let(f"b{t}", code.load("b_slab", f"i * {pitch} + x + {t * side}"), dtype)
            for r, j in cells:
                code.assign(
                    f"sum{r}_{j}", code.multiply_add(f"a{r}", f"b{j}", f"sum{r}_{j}", dtype)
                )
        code.barrier()
    for r, j in cells:
        row, column = f"(top + y + {r * side})", f"(left + x + {j * side})"
        with code.when(f"{row} < m && {column} < n"):
            code.store("c", f"c_start + {row} * n + {column}", f"sum{r}_{j}")


def _load_slab(
    code: Dialect, name: str, first: str, size: str, along: str, deep: str, block: int, dtype: DType
) -> None:
    """Neighbouring members read neighbouring addresses. What lies past an edge becomes zero."""
    with code.loop("e", "member", block * GPU_DEPTH, code.group_size):
        code.let("i", code.choose(f"{deep} == 1", f"e % {GPU_DEPTH}", f"e / {block}"))
        code.let("j", code.choose(f"{deep} == 1", f"e / {GPU_DEPTH}", f"e % {block}"))
        code.var("value", code.literal(0, dtype), dtype)
        with code.when(f"{first} + j < {size} && k_block + i < k_end"):
            at = f"{name}_start + ({first} + j) * {along} + (k_block + i) * {deep}"
            code.assign("value", code.load(name, at))
        code.store(f"{name}_slab", f"i * {block + 1} + j", "value")
