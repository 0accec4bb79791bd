"""The GPU variant of matmul: slabs in shared memory, and a tile in each work-item's registers."""

import itertools

from reftorch.base.dtypes import DType
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import Device, split_index
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.templates.matmul_blocks import ceil, locate, named_strides, result

GPU_TILE, GPU_DEPTH = 4, 16  # a GPU work-item has 4 x 4 results, and takes K 16 at a time


def multiply(device: Device, a: DeviceArray, b: DeviceArray) -> DeviceArray:
    # A group is side x side work-items. Most of a large one would idle on a narrow result.
    is_narrow = min(a.shape[2], b.shape[3]) <= 8 * GPU_TILE
    side = 8 if is_narrow or device.driver.largest_group < 256 else 16
    block = side * GPU_TILE
    c, arguments = result(a, b, ceil(a.shape[2], block) * ceil(b.shape[3], block), enough=256)
    device.launch(
        gpu_matmul, side, cost=1, team=side * side, b=b, **named_strides("b", b), **arguments
    )
    return c


def gpu_matmul(code: Dialect, side: int) -> None:
    """A group loads a slab of A and one of B into shared memory, where all its members use them."""
    dtype, block = code.dtypes["c"], side * GPU_TILE
    pitch = block + 1  # an odd pitch avoids bank conflicts in shared memory
    cells = list(itertools.product(range(GPU_TILE), repeat=2))
    for slab in ("a_slab", "b_slab"):
        code.scratch(slab, dtype, GPU_DEPTH * pitch, shared=True)
    code.let("item", code.work_id("group"))
    code.let("member", code.work_id("local"))
    locate(code, block, block)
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
    """Each member copies runs of four, in the direction in which the matrix is contiguous.

    So neighbouring members read neighbouring addresses, which a GPU coalesces into few transfers.
    `i` counts along K and `j` across it, and a run goes in steps of (`di`, `dj`).
    """
    by_depth, runs_deep, runs_across = f"{deep} == 1", GPU_DEPTH // 4, block // 4

    def is_inside(t: int) -> str:
        return f"{first} + j + {t} * dj < {size} && k_block + i + {t} * di < k_end"

    def store(t: int, value: str) -> None:
        code.store(f"{name}_slab", f"(i + {t} * di) * {block + 1} + j + {t} * dj", value)

    with code.loop("e", "member", block * runs_deep, code.group_size):
        code.let("i", code.choose(by_depth, f"e % {runs_deep} * 4", f"e / {runs_across}"))
        code.let("j", code.choose(by_depth, f"e / {runs_deep}", f"e % {runs_across} * 4"))
        code.let("di", code.choose(by_depth, 1, 0))
        code.let("dj", "1 - di")
        code.let("gap", f"di * {deep} + dj * {along}")
        code.let("at", f"{name}_start + ({first} + j) * {along} + (k_block + i) * {deep}")
        with code.when(f"gap == 1 && {is_inside(3)} && {code.starts_four(name, 'at')}"):
            for t, value in enumerate(code.load_four("run", name, "at")):
                store(t, value)
        with code.otherwise():
            for t in range(4):
                value = code.var(f"value{t}", code.literal(0, dtype), dtype)  # past an edge
                with code.when(is_inside(t)):
                    code.assign(value, code.load(name, f"at + {t} * gap"))
                store(t, value)
