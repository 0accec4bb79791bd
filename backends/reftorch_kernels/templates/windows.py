"""Unfold and fold (im2col and col2im). Both only gather, so no two work-items race."""

import contextlib
import math

from reftorch.base import errors
from reftorch.base.dtypes import Number
from reftorch.base.window import Window
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import Device, split_index
from reftorch_kernels.dialect import Dialect
from reftorch_kernels.templates.rows import LANES, each_column, each_row, launch_rows


def window_sizes(window: Window) -> dict[str, int]:
    """A kernel's arguments for a window, such as `stride1`."""
    return {
        f"{field}{dim}": n
        for field, sizes in window._asdict().items()
        for dim, n in enumerate(sizes)
    }


def image_strides(name: str, x: DeviceArray) -> dict[str, int]:
    """A kernel's arguments for the strides of images whose channels are last, such as `x_step1`."""
    batch, *steps, channel = x.layout.strides
    named = {f"{name}_step{dim}": step for dim, step in enumerate(steps)}
    return {**named, f"{name}_batch": batch, f"{name}_channel": channel}


def _geometry(window: Window, name: str, x: DeviceArray) -> dict[str, int]:
    check_taps(window, x.device)
    return {**window_sizes(window), **image_strides(name, x), "taps": window.taps}


def check_taps(window: Window, device: Device) -> None:
    """One work-item loops over all the taps. A loop's last test counts as an iteration."""
    iterations, most = 0, device.driver.longest_loop
    for size in reversed(window.kernel):
        iterations = size * (iterations + 1) + 1
    if most is not None and iterations > most:
        problem = f"the window {window.kernel} is too large: its loops can make {most:,} turns"
        raise errors.unsupported(device.name, problem)


def unfold(images: DeviceArray, window: Window, fill: Number) -> DeviceArray:
    batch, channels = images.shape[0], images.shape[-1]
    out = images.device.empty((batch, *window.output, window.taps, channels), images.dtype)
    bits = images.bits_of(fill)
    named = {"x": images.bits(), "out": out.bits(), "fill": bits, **_geometry(window, "x", images)}
    rows = batch * math.prod(window.output)
    launch_rows(images.device, unfold_taps, len(window.image), rows=rows, columns=channels, **named)
    return out


def unfold_taps(code: Dialect, width: int, ndim: int) -> None:
    """Each position of the window copies the pixel under each of its taps."""
    dtype, dims = code.dtypes["out"], range(ndim)
    with each_row(code), contextlib.ExitStack() as loops:
        split_index(code, "row", {f"place{d}": f"output{d}" for d in reversed(dims)}, "batch")
        code.var("target", "row * taps * columns")
        for d in dims:
            loops.enter_context(code.loop(f"tap{d}", 0, f"kernel{d}"))
            code.let(f"pixel{d}", f"place{d} * stride{d} + tap{d} * dilation{d} - padding{d}")
        code.let(
            "source", " + ".join(["batch * x_batch", *[f"pixel{d} * x_step{d}" for d in dims]])
        )
        inside = " && ".join(f"pixel{d} >= 0 && pixel{d} < image{d}" for d in dims)
        with each_column(code, width):
            code.var("value", code.spread("fill", dtype, width), dtype, width)
            with code.when(inside):
                code.assign(
                    "value",
                    code.load("x", "source + column * x_channel", width, "x_channel", LANES),
                )
            code.store("out", "target + column", "value", width, 1, LANES)
        code.assign("target", "target + columns")


def fold(patches: DeviceArray, window: Window) -> DeviceArray:
    batch, channels = patches.shape[0], patches.shape[-1]
    out = patches.device.empty((batch, *window.image, channels), patches.dtype)
    named = {"x": patches, "out": out, **_geometry(window, "x", patches)}
    rows = batch * math.prod(window.image)
    launch_rows(patches.device, fold_taps, len(window.image), rows=rows, columns=channels, **named)
    return out


def fold_taps(code: Dialect, width: int, ndim: int) -> None:
    """Each pixel adds up the taps that saw it, by solving the window's equation for the place."""
    dtype, dims = code.dtypes["out"], range(ndim)
    with each_row(code), contextlib.ExitStack() as loops:
        split_index(code, "row", {f"pixel{d}": f"image{d}" for d in reversed(dims)}, "batch")
        target = "row * columns + column"
        with each_column(code, width):
            code.store("out", target, code.literal(0, dtype, width), width, 1, LANES)
        tap = "0"
        for d in dims:
            loops.enter_context(code.loop(f"tap{d}", 0, f"kernel{d}"))
            code.let(f"start{d}", f"pixel{d} + padding{d} - tap{d} * dilation{d}")
            code.let(
                f"place{d}", code.choose(f"stride{d} == 1", f"start{d}", f"start{d} / stride{d}")
            )
            saw = f"start{d} >= 0 && place{d} * stride{d} == start{d} && place{d} < output{d}"
            loops.enter_context(code.when(saw))
            tap = f"({tap} * kernel{d} + tap{d})"
        places = [f"place{d} * x_step{d}" for d in dims]
        code.let("source", " + ".join(["batch * x_batch", *places, f"{tap} * x_step{ndim}"]))
        with each_column(code, width):
            term = code.load("x", "source + column * x_channel", width, "x_channel", LANES)
            code.let("term", term, dtype, width)
            code.let("total", code.load("out", target, width, 1, LANES), dtype, width)
            total = code.apply("add", ["total", "term"], dtype, width)
            code.store("out", target, total, width, 1, LANES)
