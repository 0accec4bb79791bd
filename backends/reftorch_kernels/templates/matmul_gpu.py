"""The GPU shape of matmul: slabs in shared memory, and a tile in each work-item's registers."""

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
    pitch = block + 1  # an odd pitch spreads a slab's columns over the banks of shared memory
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
    """Neighbouring members read neighbouring addresses. What lies past an edge becomes zero."""
    with code.loop("e", "member", block * GPU_DEPTH, code.group_size):
        code.let("i", code.choose(f"{deep} == 1", f"e % {GPU_DEPTH}", f"e / {block}"))
        code.let("j", code.choose(f"{deep} == 1", f"e / {GPU_DEPTH}", f"e % {block}"))
        code.var("value", code.literal(0, dtype), dtype)
        with code.when(f"{first} + j < {size} && k_block + i < k_end"):
            at = f"{name}_start + ({first} + j) * {along} + (k_block + i) * {deep}"
            code.assign("value", code.load(name, at))
        code.store(f"{name}_slab", f"i * {block + 1} + j", "value")
