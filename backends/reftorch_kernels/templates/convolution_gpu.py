"""Convolution on a GPU, as an implicit GEMM: matmul's kernel, reading the images where they lie.

Each of the three kernels only says what the rows and columns of its matrices stand for. Arrays are
seen with their channels last, whatever their strides, and each group is a product of its own.
"""

import math
from typing import Any

from reftorch.base.shapes import Shape
from reftorch.base.window import Window
from reftorch.compute.convolution import channels_first, channels_last
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import Template, split_index
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.manipulation import contiguous
from reftorch_kernels.templates.matmul import of_spans
from reftorch_kernels.templates.matmul_blocks import ceil, locate_block
from reftorch_kernels.templates.matmul_gpu import Tile, launch_blocks, multiply_block
from reftorch_kernels.templates.matmul_slabs import Axis, Coordinate, Matrix, element
from reftorch_kernels.templates.matmul_tiling import Tiling, choose
from reftorch_kernels.templates.windows import image_strides, window_sizes


def convolve(images: DeviceArray, weight: DeviceArray, window: Window, groups: int) -> DeviceArray:
    batch, (filters, channels, *_) = images.shape[0], weight.shape
    sizes = (groups, batch * math.prod(window.output), window.taps * channels, filters // groups)
    shape, b = (batch, *window.output, filters), _packed(weight)
    return launch_product(gpu_convolution, images, b, window, sizes, shape, channels=channels)


def gpu_convolution(code: Dialect, tiling: Tiling, ndim: int) -> None:
    """out[position, filter] = Σ images[position, (tap, channel)] weight[(tap, channel), filter]"""
    _locate(code, tiling)
    code.let("k_end", "min(k_first + span, k)")
    weight = Matrix("b", "batch * n * k", [Coordinate("k", "1")], [Coordinate("n", "k")])
    positions = [Coordinate("m", f"c_step{ndim - 1}")]
    out = Matrix("c", "c_start + batch * n", positions, [Coordinate("n", "1")])
    multiply_block(code, tiling, _unfolded("a", ndim), weight, out)


def weight_grad(grad: DeviceArray, images: DeviceArray, window: Window, groups: int) -> DeviceArray:
    (batch, filters, *_), channels = grad.shape, images.shape[1] // groups
    sizes = (groups, filters // groups, batch * math.prod(window.output), window.taps * channels)
    shape = (filters, *window.kernel, channels)
    return launch_product(gpu_weight_grad, grad, images, window, sizes, shape, channels=channels)


def gpu_weight_grad(code: Dialect, tiling: Tiling, ndim: int) -> None:
    """out[filter, (tap, channel)] = Σ grad[filter, position] images[position, (tap, channel)]"""
    _locate(code, tiling)
    code.let("k_end", "min(k_first + span, k)")
    positions = _positions("a", [Coordinate(f"output{d}", f"a_step{d}") for d in range(ndim)])
    grad = Matrix("a", "batch * m * a_channel", [Coordinate("m", "a_channel")], positions)
    out = Matrix("c", "c_start + batch * m * n", [Coordinate("m", "n")], [Coordinate("n", "1")])
    multiply_block(code, tiling, grad, _unfolded("b", ndim), out)


def _unfolded(x: str, ndim: int) -> Matrix:
    """A row for each position, and a column for each tap and each channel of the group `batch`."""
    places, taps = [], []
    for d in range(ndim):
        step, limit = f"{x}_step{d}", f"image{d}"
        places.append(Coordinate(f"output{d}", step, f"{{}} * stride{d} - padding{d}", limit))
        taps.append(Coordinate(f"kernel{d}", step, f"{{}} * dilation{d}", limit))
    columns = [*taps, Coordinate("channels", f"{x}_channel")]
    return Matrix(x, f"batch * channels * {x}_channel", _positions(x, places), columns)


def _positions(x: str, places: Axis) -> Axis:
    return [Coordinate("", f"{x}_batch"), *places]


def image_grad(grad: DeviceArray, weight: DeviceArray, window: Window, groups: int) -> DeviceArray:
    """With a stride, a tap only sees pixels of one *phase*, which is `pixel % stride`.

    So each phase is a product of its own, over the taps that see it: one in every `gap`.
    """
    batch, filters, channels = grad.shape[0], weight.shape[0] // groups, weight.shape[1]
    gaps = [s // math.gcd(s, dilation) for s, dilation in zip(window.stride, window.dilation)]
    phases = [min(size, stride) for size, stride in zip(window.image, window.stride)]
    pixels = [ceil(size, stride) for size, stride in zip(window.image, window.stride)]  # a phase's
    depth = math.prod(map(ceil, window.kernel, gaps)) * filters  # in the phase with the most taps
    sizes = (groups * math.prod(phases), batch * math.prod(pixels), depth, channels)
    named = {
        f"{name}{d}": value
        for name, values in {"gap": gaps, "phases": phases, "pixels": pixels}.items()
        for d, value in enumerate(values)
    }
    shape, b = (batch, *window.image, groups * channels), _packed(weight)
    return launch_product(gpu_image_grad, grad, b, window, sizes, shape, filters=filters, **named)


def gpu_image_grad(code: Dialect, tiling: Tiling, ndim: int) -> None:
    """out[pixel, channel] = Σ grad[pixel, (tap, filter)] weight[(tap, filter), channel]

    The position at which a tap saw a pixel is (pixel + padding - tap * dilation) / stride.
    """
    _locate(code, tiling)
    split_index(code, "batch", {f"phase{d}": f"phases{d}" for d in range(ndim)}, "group")
    pixels, places, taps, moves = [], [], [], []
    for d in range(ndim):
        _find_taps(code, d)
        rows, columns, step, limit = f"pixels{d}", f"taps{d}", f"a_step{d}", f"output{d}"
        pixels.append(Coordinate(rows, f"c_step{d}", f"{{}} * stride{d} + phase{d}", f"image{d}"))
        places.append(Coordinate(rows, step, f"{{}} + first_place{d}", limit))
        taps.append(Coordinate(columns, f"b_step{d}", f"{{}} * gap{d} + first_tap{d}"))
        moves.append(Coordinate(columns, step, f"-{{}} * move{d}", limit))
    depth = " * ".join(["filters", *[tap.size for tap in taps]])
    code.let("k_end", f"min(k_first + span, {depth})")
    moves.append(Coordinate("filters", "a_channel"))
    taps.append(Coordinate("filters", "b_batch"))
    grad = Matrix("a", "group * filters * a_channel", _positions("a", places), moves)
    weight = Matrix("b", "group * filters * b_batch", taps, [Coordinate("n", "b_channel")])
    out = Matrix("c", "c_start + group * n", _positions("c", pixels), [Coordinate("n", "1")])
    tile = multiply_block(code, tiling, grad, weight, out)
    _redo_nans(code, tile, grad, weight, out)


def _find_taps(code: Dialect, d: int) -> None:
    """Which taps see this phase, and where the first of them saw the phase's first pixel.

    Each later tap saw it `move` positions earlier. If no tap sees the phase, `taps` is 0.
    """
    pixel, stride, gap = f"(phase{d} + padding{d})", f"stride{d}", f"gap{d}"
    first = code.var(f"first_tap{d}", f"kernel{d}")
    sees = f"tap * dilation{d} % {stride} == {pixel} % {stride}"
    with code.loop("tap", 0, f"min({gap}, kernel{d})"), code.when(sees):
        code.assign(first, "tap")
    code.let(f"taps{d}", f"(kernel{d} - {first} + {gap} - 1) / {gap}")
    code.let(f"first_place{d}", f"{pixel} / {stride} - {first} * dilation{d} / {stride}")
    code.let(f"move{d}", f"{gap} * dilation{d} / {stride}")


def _redo_nans(code: Dialect, tile: Tile, a: Matrix, b: Matrix, c: Matrix) -> None:
    """Sum any NaN again, without the positions that lie outside the output.

    Those are no terms at all, but the product took them for 0 * weight, and 0 * inf is NaN.
    """
    dtype = code.dtypes["c"]
    is_nan = code.apply("isnan", ["total"], dtype)
    code.var("total", " + ".join(f"sum{r}_{j}" for r, j in tile.cells), dtype)
    with code.when(is_nan), code.loop("r", 0, tile.rows), code.loop("j", 0, tile.columns):
        row, column = code.let("row", tile.row("r")), code.let("column", tile.column("j"))
        at, is_inside = element(code, "result", c, row, column)
        with code.when(f"row < m && column < n && {is_inside}"):
            code.assign("total", code.load("c", at))
            with code.when(is_nan):
                _sum_terms(code, a, b, is_nan)
                with code.when("term == k_end"):
                    code.store("c", at, "total")


def _sum_terms(code: Dialect, a: Matrix, b: Matrix, is_nan: str) -> None:
    """One element's `total`. It stops at a NaN, so that results full of them don't crawl."""
    dtype = code.dtypes["c"]
    code.assign("total", code.literal(0, dtype))
    code.var("term", "k_first")
    with code.repeat_while(f"term < k_end && !({is_nan})"):
        left, is_inside = element(code, "grad", a, "row", "term")
        right, _ = element(code, "weight", b, "term", "column")
        with code.when(is_inside):
            factors = code.load("a", left), code.load("b", right)
            code.assign("total", code.multiply_add(*factors, "total", dtype))
        code.assign("term", "term + 1")


def _packed(weight: DeviceArray) -> DeviceArray:
    """The weight with its channels side by side in memory, which is how the products read it."""
    xp = weight.device.xp
    packed: DeviceArray = channels_first(xp, contiguous(channels_last(xp, weight)))
    return packed


def launch_product(
    template: Template,
    a: DeviceArray,
    b: DeviceArray,
    window: Window,
    sizes: Shape,
    shape: Shape,
    **named: Any,
) -> DeviceArray:
    """Run products of these `sizes`, whose results together have a channels-last `shape`."""
    device, xp, dtype = a.device, a.device.xp, a.dtype.computed_in
    tiling, span = choose(device, dtype, *sizes)
    named |= dict(zip(("batches", "m", "k", "n"), sizes), span=span, **window_sizes(window))
    c = device.empty((ceil(named["k"], span), *shape), dtype)
    for name, x in {"a": channels_last(xp, a), "b": channels_last(xp, b), "c": c[0]}.items():
        named |= image_strides(name, x)
    named |= {"a": a, "b": b, "c": c, "c_part": math.prod(shape)}
    launch_blocks(template, tiling, tiling, len(window.image), **named)
    out: DeviceArray = channels_first(xp, of_spans(c, shape))
    return out


def _locate(code: Dialect, tiling: Tiling) -> None:
    code.let("item", code.work_id("group"))
    code.let("member", code.work_id("local"))
    locate_block(code, tiling.rows, tiling.columns)
    code.let("c_start", "part * c_part")
