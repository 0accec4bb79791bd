"""Advice on the input of a layer."""

import math
from collections.abc import Iterator

from reftorch.base import dtypes, shapes
from reftorch.base.shapes import Shape
from reftorch.core.tensor import Tensor
from reftorch.diagnostics.advice.call import Call, advises
from reftorch.diagnostics.advice.facts import (
    cast,
    conversion,
    listed,
    product,
    shape_before_reshape,
)
from reftorch.nn.functional.resizing import MODES
from reftorch.operators.unfold import per_dim

CONVOLUTIONS = ("conv1d", "conv2d", "conv3d")
POOLINGS = [f"{kind}_pool{ndim}d" for kind in ("max", "avg") for ndim in (1, 2, 3)]
_TOO_SMALL = "each stride and pooling shrinks the image: use fewer, add padding, or start larger"


@advises("linear")
def linear(call: Call) -> Iterator[str]:
    x, weight = call["input"], call["weight"]
    if not x.ndim or weight.ndim != 2:
        return
    (outputs, wanted), got = weight._shape, x._shape[-1]
    if call["bias"] is not None and call["bias"]._shape != (outputs,):
        return
    call.hide_like("weight", "bias")
    if got == wanted:
        yield from _like_the_weights(call)
        return
    call.mark("input", -1)
    call.mark("weight", -1, note="in_features must equal the input's last dimension")
    yield from _features(call, x, wanted, outputs)


def _features(call: Call, x: Tensor, wanted: int, outputs: int) -> Iterator[str]:
    shape, got = x._shape, x._shape[-1]
    starts = [dim for dim in range(x.ndim - 1) if math.prod(shape[dim:]) == wanted]
    if starts:
        start = 1 if 1 in starts else starts[-1]
        why = f"each sample has {product(shape[start:])} values, so flatten it"
        yield from _fix(call, why, f"flatten({start or ''})")
    elif x.ndim == 1 and wanted == 1:
        yield from _fix(call, f"if these are {got} samples of one feature", "unsqueeze(1)")
    elif x.ndim >= 4:
        each = math.prod(shape[1:])
        yield f"if these are images, put nn.Flatten() first, and use nn.Linear({each}, {outputs})"
    else:
        before = shape_before_reshape(x)
        flattened = before and len(before) > 2 and shape == (before[0], math.prod(before[1:]))
        source = f"flattening {before[1:]} gives" if before and flattened else "the input has"
        fix = f"use nn.Linear({got}, {outputs})"
        yield f"the layer expects {wanted} features, but {source} {got}: {fix}"
        if x.ndim > 1 and shape[-2] == wanted:
            yield from _fix(call, "or, if the features are the dimension before the last", "mT")


def _fix(call: Call, why: str, method: str) -> Iterator[str]:
    """A fix for the input's shape, with a cast added if its dtype would be refused next."""
    others = {x.dtype for label, x in call.tensors.items() if label != "input"}
    if len(others) == 1 and (dtype := others.pop()).is_floating_point:
        then = "" if call["input"].dtype is dtype else conversion(dtype)
        yield f"{why}: `input.{method}{then}`"


def _like_the_weights(call: Call) -> Iterator[str]:
    """For a layer whose shapes are known to fit."""
    x, others = call["input"], {t.dtype for label, t in call.tensors.items() if label != "input"}
    if call.kind == "dtype" and len(others) == 1 and (dtype := others.pop()).is_floating_point:
        why = {dtypes.float64: ", NumPy's default,", dtypes.uint8: ", as images are stored,"}
        facts = (
            f"the input is {x.dtype.name}{why.get(x.dtype, '')} and the weights are {dtype.name}"
        )
        yield f"{facts}: use {cast('input', dtype)}"


def _window_fits(call: Call, image: Shape, kernel: Shape) -> bool:
    if call["padding"] == "same":
        return 0 not in image
    settings = (
        0 if call["padding"] == "valid" else call["padding"],
        call.arguments.get("dilation", 1),
    )
    padding, dilation = (per_dim(call.name, "", setting, len(image)) for setting in settings)
    return all(
        n > 0 and d * (k - 1) < n + 2 * p for n, k, p, d in zip(image, kernel, padding, dilation)
    )


@advises(*CONVOLUTIONS)
def convolution(call: Call) -> Iterator[str]:
    shape, filters, ndim = call["input"]._shape, call["weight"]._shape, int(call.name[4])
    if len(filters) != ndim + 2 or (
        call["bias"] is not None and call["bias"]._shape != filters[:1]
    ):
        return
    call.hide_like("weight", "bias")
    wanted, kernel = filters[1] * call["groups"], filters[2:]
    if len(shape) not in (ndim + 1, ndim + 2):
        if len(shape) == ndim and wanted == 1 and _window_fits(call, shape, kernel):
            yield from _fix(call, "add a dimension for its one channel", "unsqueeze(0)")
    elif shape[-ndim - 1] != wanted:
        call.mark("input", -ndim - 1)
        call.mark("weight", 1, note=f"the layer takes {wanted} channels")
        yield from _channels(call, shape, ndim, wanted)
    elif not _window_fits(call, shape[-ndim:], kernel):
        for label in ("input", "weight"):
            call.mark(label, *range(-ndim, 0))
        yield _TOO_SMALL
    else:
        yield from _like_the_weights(call)


def _channels(call: Call, shape: Shape, ndim: int, wanted: int) -> Iterator[str]:
    outputs, _, *kernel = call["weight"]._shape
    dims = range(len(shape))
    if shape[-1] == wanted:
        order = (*dims[: -ndim - 1], dims[-1], *dims[-ndim - 1 : -1])
        if _window_fits(call, shape[-ndim - 1 : -1], tuple(kernel)):
            why = "the channels are last, and must come first"
            yield from _fix(call, why, f"permute({listed(order)})")
    elif len(shape) == ndim + 1 and wanted == 1:
        if _window_fits(call, shape[1:], tuple(kernel)):
            yield from _fix(call, "if this is a batch with one channel", "unsqueeze(1)")
    elif call["groups"] == 1:
        got, size = shape[-ndim - 1], kernel[0] if len(set(kernel)) == 1 else tuple(kernel)
        yield f"the input has {got} channels: use nn.Conv{ndim}d({got}, {outputs}, {size}, ...)"


@advises("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def transposed_convolution(call: Call) -> Iterator[str]:
    shape, ndim = call["input"]._shape, int(call.name[-2])
    wanted, each, *kernel = call["weight"]._shape
    outputs = each * call["groups"]
    if len(kernel) != ndim or (call["bias"] is not None and call["bias"]._shape != (outputs,)):
        return
    call.hide_like("weight", "bias")
    if len(shape) == 2 and ndim > 1 and shape[1] == wanted:
        padding = per_dim(call.name, "padding", call["padding"], ndim)
        if all(size > 2 * margin for size, margin in zip(kernel, padding)):
            why = "make each vector an image of one pixel"
            yield from _fix(call, why, f"reshape({listed((-1, wanted, *[1] * ndim))})")
    elif len(shape) in (ndim + 1, ndim + 2) and (got := shape[-ndim - 1]) != wanted:
        call.mark("input", -ndim - 1)
        call.mark("weight", 0, note=f"the layer takes {wanted} channels")
        size = kernel[0] if len(set(kernel)) == 1 else tuple(kernel)
        layer = f"nn.ConvTranspose{ndim}d({got}, {outputs}, {size}, ...)"
        yield f"the input has {got} channels: use {layer}"
    else:
        yield from _like_the_weights(call)


@advises("interpolate")
def resizing(call: Call) -> Iterator[str]:
    x, given = call["input"], call["size"] or call["scale_factor"]
    floats = "" if x.is_floating_point() else ".float()"
    # How many dimensions the mode and the sizes leave possible for an image.
    ndims = set(MODES[call["mode"]].ndims)
    if isinstance(given, (tuple, list)):
        ndims &= {len(given)}
    if call.kind == "dtype":
        yield f"use `input{floats}`"
    elif x.ndim - 2 not in ndims and (fits := ndims & {x.ndim, x.ndim - 1}):
        added = ", ".join(["None"] * (max(fits) + 2 - x.ndim))
        yield f"an image needs a batch and channels in front of it: `input[{added}]{floats}`"


@advises(*POOLINGS)
def pooling(call: Call) -> Iterator[str]:
    shape, ndim = call["input"]._shape, int(call.name[-2])
    kernel = per_dim(call.name, "kernel_size", call["kernel_size"], ndim)
    if call.kind == "shape" and len(shape) > ndim and not _window_fits(call, shape[-ndim:], kernel):
        call.mark("input", *range(-ndim, 0), note=f"smaller than the window {kernel}")
        yield _TOO_SMALL


@advises("batch_norm")
def batch_norm(call: Call) -> Iterator[str]:
    shape, others = call["input"]._shape, [label for label in call.rows if label != "input"]
    sizes = {call.rows[label].shape for label in others}
    if len(shape) < 2 or len(sizes) > 1:
        return
    if others:
        call.hide_like(*others)
    if sizes and sizes != {shape[1:2]}:
        call.mark("input", 1)
        call.rows[others[0]].shift = 2 - len(shape)
        call.mark(others[0], 0, note="must equal the input's dimension 1")
        if len(shape) == 3 and sizes == {shape[2:]}:
            yield from _fix(call, "the features are last, and must be second", "transpose(1, 2)")
        else:
            layer = f"nn.BatchNorm{max(len(shape) - 2, 1)}d({shape[1]})"
            yield f"the input has {shape[1]} channels: use {layer}"
    elif call["training"] and math.prod(shapes.replaced(shape, 1)) == 1:
        call.mark("input", 0)
        yield (
            "one sample has no variance to train on: use drop_last=True in the DataLoader when "
            "training, and model.eval() when predicting"
        )
    else:
        yield from _like_the_weights(call)


@advises("layer_norm", "rms_norm")
def layer_norm(call: Call) -> Iterator[str]:
    shape = call["input"]._shape
    wanted = shapes.integers(call.name, "normalized_shape", [call["normalized_shape"]])
    if wanted and len(shape) >= len(wanted) and shape[-len(wanted) :] != wanted:
        call.mark("input", *range(-len(wanted), 0), note=f"must be {listed(wanted)}")
        layer = "LayerNorm" if call.name == "layer_norm" else "RMSNorm"
        yield f"use nn.{layer}({shape[-1] if len(wanted) == 1 else shape[-len(wanted) :]})"
    elif all(x._shape == wanted for label, x in call.tensors.items() if label != "input"):
        yield from _like_the_weights(call)


@advises("embedding")
def embedding(call: Call) -> Iterator[str]:
    x, table = call["input"].detach(), call["weight"]._shape
    if len(table) != 2 or not x.numel():
        return
    low, high = x.min().item(), x.max().item()
    if call.kind == "dtype" and low >= 0 and high < table[0] and x.equal(x.long()):
        yield f"use {cast('input', dtypes.int64)}"
    elif call.kind == "index":
        call.mark("weight", 0, note=f"so the indices must be 0 to {table[0] - 1}")
        fix = f": use nn.Embedding({high + 1}, {table[1]}) or larger" if low >= 0 else ""
        yield f"the indices run from {low} to {high}{fix}"
