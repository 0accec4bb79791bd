"""Depthwise convolution, in which each channel has one filter of its own.

Nothing is summed over channels, so there is no matrix product to tile. A row of the work is a
position, and its columns are the channels: a vector of them on a CPU, and one on a GPU.
"""

import contextlib
import math

from reftorch.base.window import Window
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import split_index
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.formulas import copy_into
from reftorch_kernels.manipulation import contiguous, moveaxis
from reftorch_kernels.templates.matmul import of_spans
from reftorch_kernels.templates.matmul_blocks import ceil
from reftorch_kernels.templates.rows import LANES, each_column, each_row, launch_rows
from reftorch_kernels.templates.windows import check_taps, image_strides, window_sizes

SPAN = 128  # the most positions that one work-item sums, for the weight's gradient


def convolve(images: DeviceArray, weight: DeviceArray, window: Window, groups: int) -> DeviceArray:
    return _gather(images, weight, window, transposed=False)


def image_grad(grad: DeviceArray, weight: DeviceArray, window: Window, groups: int) -> DeviceArray:
    return _gather(grad, weight, window, transposed=True)


def _gather(x: DeviceArray, weight: DeviceArray, window: Window, transposed: bool) -> DeviceArray:
    device, (batch, channels, *_), ndim = x.device, x.shape, len(window.image)
    check_taps(window, device)
    x, filters = _channels_last(x, 1), contiguous(_channels_last(weight, 0))
    shape = (batch, *(window.image if transposed else window.output), x.shape[-1])
    out, rows = device.empty(shape, x.dtype.computed_in), math.prod(shape[:-1])
    named = {"out": out, "weight": filters, "x": x, **image_strides("x", x), **window_sizes(window)}
    launch_rows(device, depthwise_taps, ndim, transposed, rows=rows, columns=shape[-1], **named)
    return moveaxis(contiguous(out[..., :channels]), -1, 1)


def _channels_last(x: DeviceArray, axis: int) -> DeviceArray:
    """A GPU takes any strides. A CPU needs a whole vector of channels, side by side."""
    device, channels, x = x.device, x.shape[axis], moveaxis(x, axis, -1)
    if channels >= device.width:
        return x if device.is_gpu or x.layout.strides[-1] == 1 else contiguous(x)
    wide: DeviceArray = device.xp.zeros((*x.shape[:-1], device.width), dtype=x.dtype)
    copy_into(wide[..., :channels], x)
    return wide


def depthwise_taps(code: Dialect, width: int, ndim: int, transposed: bool) -> None:
    """out[place] = Σ weight[tap] x[pixel], where pixel = place * stride + tap * dilation - padding.

    When `transposed`, `out` has the pixels and `x` the places, so the equation is solved for those.
    """
    dtype, dims, size = code.dtypes["out"], range(ndim), "image" if transposed else "output"
    with each_row(code):
        split_index(code, "row", {f"to{d}": f"{size}{d}" for d in reversed(dims)}, "batch")
        with each_column(code, width):
            code.var("total", code.literal(0, dtype, width), dtype, width)
            with contextlib.ExitStack() as loops:
                tap = "0"
                for d in dims:
                    loops.enter_context(code.loop(f"tap{d}", 0, f"kernel{d}"))
                    tap = f"({tap} * kernel{d} + tap{d})"
                    if transposed:
                        loops.enter_context(code.when(_find_place(code, d)))
                    else:
                        _find_pixel(code, d)
                factor = code.load("weight", f"{tap} * columns + column", width, 1, LANES)
                _add_product(code, width, ndim, factor, is_padded=not transposed)
            code.store("out", "row * columns + column", "total", width, 1, LANES)


def _find_pixel(code: Dialect, d: int) -> None:
    code.let(f"from{d}", f"to{d} * stride{d} + tap{d} * dilation{d} - padding{d}")


def _find_place(code: Dialect, d: int) -> str:
    """Returns whether the tap saw the pixel at all."""
    start = code.let(f"start{d}", f"to{d} + padding{d} - tap{d} * dilation{d}")
    code.let(f"from{d}", code.choose(f"stride{d} == 1", start, f"{start} / stride{d}"))
    return f"{start} >= 0 && from{d} * stride{d} == {start} && from{d} < output{d}"


def _add_product(code: Dialect, width: int, ndim: int, factor: str, is_padded: bool) -> None:
    """total += factor * x[batch, from0, from1, ..., column]"""
    dtype, dims = code.dtypes["out"], range(ndim)
    inside = " && ".join(f"from{d} >= 0 && from{d} < image{d}" for d in dims)
    code.let("factor", factor, dtype, width)
    code.var("value", code.literal(0, dtype, width), dtype, width)
    with code.when(inside) if is_padded else contextlib.nullcontext():
        code.assign("value", _load(code, width, "x", "from", ndim))
    code.assign("total", code.multiply_add("value", "factor", "total", dtype))


def _load(code: Dialect, width: int, x: str, position: str, ndim: int) -> str:
    steps = [f"{position}{d} * {x}_step{d}" for d in range(ndim)]
    at = " + ".join([f"batch * {x}_batch", *steps, f"column * {x}_channel"])
    return code.load(x, at, width, 1, LANES)


def weight_grad(grad: DeviceArray, images: DeviceArray, window: Window, groups: int) -> DeviceArray:
    """The positions are cut into parts, whose sums are then added up.

    A part is `together` pieces of the output's lines, each up to `SPAN` long.
    """
    device, batch, (*across, length) = grad.device, grad.shape[0], window.output
    grad, x, ndim = _channels_last(grad, 1), _channels_last(images, 1), len(window.image)
    pieces, together = batch * math.prod(across) * ceil(length, SPAN), max(SPAN // length, 1)
    shape = (ceil(pieces, together), *window.kernel, x.shape[-1])
    out, rows = device.empty(shape, x.dtype.computed_in), math.prod(shape[:-1])
    named = {"out": out, "grad": grad, "x": x, "pieces": pieces, "together": together}
    named |= image_strides("grad", grad) | image_strides("x", x) | window_sizes(window)
    launch_rows(device, depthwise_weight_grad, ndim, rows=rows, columns=shape[-1], **named)
    return moveaxis(contiguous(of_spans(out, (1, *shape[1:]))[..., :groups]), -1, 0)


def depthwise_weight_grad(code: Dialect, width: int, ndim: int) -> None:
    """out[part, tap] = Σ grad[place] x[pixel], over the part's places."""
    dtype, last = code.dtypes["out"], ndim - 1
    cuts = {"cut": f"((output{last} + {SPAN - 1}) / {SPAN})"}
    lines = {f"to{d}": f"output{d}" for d in reversed(range(last))}
    with each_row(code):
        split_index(code, "row", {f"tap{d}": f"kernel{d}" for d in reversed(range(ndim))}, "part")
        with each_column(code, width):
            code.var("total", code.literal(0, dtype, width), dtype, width)
            with code.loop("piece", "part * together", "min((part + 1) * together, pieces)"):
                split_index(code, "piece", {**cuts, **lines}, "batch")
                end = f"min((cut + 1) * {SPAN}, output{last})"
                with code.loop(f"to{last}", f"cut * {SPAN}", end):
                    for d in range(ndim):
                        _find_pixel(code, d)
                    factor = _load(code, width, "grad", "to", ndim)
                    _add_product(code, width, ndim, factor, is_padded=True)
            code.store("out", "row * columns + column", "total", width, 1, LANES)
