"""The CPU variant of a scan: all the steps in one launch.

No member of the batch depends on another. So a work-item takes a few rows through the whole
sequence, and never waits:

    for each step:
        for each row:  result, memory, saved = step(product, inputs[t], memory)
        for each panel of the weight:  product = result @ panel
"""

from collections.abc import Sequence
from typing import Any

from reftorch.compute.scan import Step
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import each_item
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.manipulation import contiguous
from reftorch_kernels.symbols import Symbol
from reftorch_kernels.templates import matmul_cpu
from reftorch_kernels.templates.formula import expression
from reftorch_kernels.templates.matmul_blocks import ceil
from reftorch_kernels.templates.matmul_cpu import Tile
from reftorch_kernels.trace import Program

Place = tuple[str, str, str | int]  # an array, where a vector starts in it, and its lanes' stride


def run(
    step: Step,
    program: Program,
    product: DeviceArray,
    inputs: Sequence[DeviceArray],
    memory: DeviceArray,
    weight: DeviceArray,
    results: DeviceArray,
    saved: DeviceArray,
) -> DeviceArray:
    """Fill `results` and `saved`, and return the last memory."""
    (batch, width), (k, n), length = memory.shape, weight.shape, inputs[0].shape[0]
    # Fewer rows than in a matmul's tile share a small batch out more evenly.
    tile = matmul_cpu.tile_for(weight)
    tile = tile._replace(rows=1 if batch == 1 else tile.rows * 2 // 3)
    named: dict[str, Any] = {}
    for number, x in enumerate(inputs):
        names = [f"in{number}{suffix}" for suffix in ("", "_step", "_row", "_column")]
        named |= zip(names, (x, *x.layout.strides))
    product, memory = contiguous(product, copy=True), contiguous(memory, copy=True)
    named |= {"c": product, "memory": memory, "results": results, "saved": saved}
    named |= matmul_cpu.panels_of(weight[None, None])
    named |= {"length": length, "m": batch, "n": n, "k": k, "width": width}
    counts = tuple(x.shape[-1] // width for x in (product, *inputs))
    items, cost = ceil(batch, tile.rows), length * tile.rows * k * n // 16
    memory.device.launch(cpu_scan, step, program, counts, tile, items=items, cost=cost, **named)
    return memory


def cpu_scan(
    code: Dialect, step: Step, program: Program, counts: Sequence[int], tile: Tile
) -> None:
    """The product is `c`, as in a matmul. It and the memory are updated in place."""
    with each_item(code), code.loop("done", 0, "length"):
        code.let("row", f"item * {tile.rows}")
        code.let("t", "length - 1 - done" if step.reverse else "done")
        code.let("rows", f"min(row + {tile.rows}, m) - row")
        with code.loop("member", "row", "row + rows"), code.loop("j", 0, "width", tile.width):
            _apply(code, program, _sources(counts), _targets(step), tile.width)
        with code.when("done + 1 < length"):
            _multiply(code, tile)


def _sources(counts: Sequence[int]) -> list[Place]:
    """The operands of `scan_step`. `counts` has the gates of the product and of each input."""
    places: list[Place] = [("c", f"member * n + {g} * width + j", 1) for g in range(counts[0])]
    for number, count in enumerate(counts[1:]):
        x = f"in{number}"
        start = f"t * {x}_step + member * {x}_row"
        places += [
            (x, f"{start} + ({g} * width + j) * {x}_column", f"{x}_column") for g in range(count)
        ]
    return [*places, ("memory", "member * width + j", 1)]


def _targets(step: Step) -> list[Place]:
    """The outputs of `scan_step`."""
    results = [f"(t * m + member) * k + {g} * width + j" for g in range(step.results)]
    saved = [f"(({s} * length + t) * m + member) * width + j" for s in range(step.saved)]
    return [
        ("memory", "member * width + j", 1),
        *[("results", at, 1) for at in results],
        *[("saved", at, 1) for at in saved],
    ]


def _apply(
    code: Dialect, program: Program, sources: list[Place], targets: list[Place], lanes: int
) -> None:
    """One vector of a step."""
    names: dict[Symbol, str] = {}
    for number, (operand, (array, at, stride)) in enumerate(zip(program.operands, sources)):
        value = code.load(array, at, lanes, stride, "width - j")
        names[operand] = code.let(f"loaded_{number}", value, operand.dtype, lanes)
    for number, symbol in enumerate(program.steps):
        value = expression(code, symbol, names, lanes)
        names[symbol] = code.let(f"{symbol.operation}_{number}", value, symbol.dtype, lanes)
    for output, (array, at, stride) in zip(program.outputs, targets):
        code.store(array, at, names[output], lanes, stride, "width - j")


def _multiply(code: Dialect, tile: Tile) -> None:
    """The next product, by a matmul's tiles, for one matrix whose K is a single block."""
    for name, value in {"batch": "0", "k_block": "0", "depth": "k"}.items():
        code.let(name, value)
    for r in range(tile.rows):  # rows past the edge repeat the last one, and are never stored
        code.let(f"start{r}", f"(t * m + min(row + {r}, m - 1)) * k")
    with code.loop("column", 0, "n", tile.columns):
        matmul_cpu.multiply_tile(code, tile, lambda r: code.load("results", f"start{r} + i"))
        with code.loop("r", 0, "rows"):
            matmul_cpu.store_row(code, tile, "(row + r) * n", adds="k_block > 0")
