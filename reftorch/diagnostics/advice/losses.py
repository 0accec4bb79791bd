"""Advice on losses and their targets."""

import math
from collections.abc import Iterator

from reftorch.base import dtypes
from reftorch.base.shapes import Shape, replaced
from reftorch.core.tensor import Tensor
from reftorch.diagnostics.advice.call import Call, advises
from reftorch.diagnostics.advice.facts import cast, conversion, earlier_reshapes, listed


@advises("cross_entropy", "nll_loss")
def classification(call: Call) -> Iterator[str]:
    x, target = call["input"], call["target"].detach()
    if target.is_floating_point() and target.ndim > 1 and x._shape == replaced(target._shape, 1):
        yield "the arguments look swapped: the model's output comes first, and the labels second"
    elif x.ndim == 1 and x._shape == target._shape and not target.is_floating_point():
        yield "pass a score for each class, not an argmax. For one score, use BCEWithLogitsLoss"
    if x.ndim < 2 or not x.is_floating_point() or not target.numel():
        return
    call.rows["target"].shift = target.ndim - x.ndim
    if target._shape == replaced(x._shape, 1):
        yield from _labels(call, target, x._shape[1])
    elif target._shape == x._shape and call.name == "cross_entropy":
        if not target.is_floating_point() and call["ignore_index"] < 0:
            yield f"for one-hot targets use {cast('target', x.dtype)}, or pass the class numbers"
    elif target.ndim and target._shape[0] != x._shape[0]:
        call.mark("input", 0)
        call.mark("target", 0, note="must equal the input's batch size")
        yield from _changed_batch(x, target._shape[0])
        flat = target._shape == (math.prod(x._shape[:-1]),) and target.dtype is dtypes.int64
        if flat and _are_classes(call, target, x._shape[-1]):
            yield "the target was flattened, so flatten the input too: `input.flatten(0, -2)`"
    elif target.equal(target.long()):
        yield from _class_dimension(call, x._shape, target)


def _are_classes(call: Call, target: Tensor, classes: int) -> bool:
    weight = call["weight"]
    if weight is not None and (weight._shape, weight.dtype) != ((classes,), call["input"].dtype):
        return False
    return bool((((target >= 0) & (target < classes)) | (target == call["ignore_index"])).all())


def _labels(call: Call, target: Tensor, classes: int) -> Iterator[str]:
    if call.kind == "dtype" and target.dtype is not dtypes.int64:
        if _are_classes(call, target.long(), classes) and target.equal(target.long()):
            yield f"the labels are class numbers: use {cast('target', dtypes.int64)}"
    elif call.kind == "index":
        counted = target[target != call["ignore_index"]]
        low, high = int(counted.min()), int(counted.max())
        call.mark("input", 1, note="classes")
        facts = f"with {classes} outputs the labels must be 0 to {classes - 1}"
        facts += f", and yours run from {low} to {high}"
        if classes == 1 and (low, high) in ((0, 1), (1, 1)):
            yield f"{facts}: give the model 2 outputs, or use BCEWithLogitsLoss"
        elif low >= 1 and high == classes:
            yield f"{facts}: subtract 1 if they count from 1, or give the model {high + 1} outputs"
        elif low >= 0:
            yield f"{facts}: give the model at least {high + 1} outputs"
        else:
            yield f"{facts}: if {low} marks samples to skip, pass ignore_index={low}"


def _changed_batch(x: Tensor, samples: int) -> Iterator[str]:
    for before, after in earlier_reshapes(x):
        if before[:1] == (samples,) and after[:1] == x._shape[:1] and len(after) > 1:
            yield (
                f"an earlier view or reshape, from {before} to {after}, turned {samples} samples "
                f"into {after[0]} rows: keep the batch with flatten(1), which gives "
                f"{math.prod(before[1:])} features"
            )
            return


def _class_dimension(call: Call, shape: Shape, target: Tensor) -> Iterator[str]:
    if target._shape == replaced(shape, 1, 1) and _are_classes(call, target, shape[1]):
        call.mark("target", 1)
        then = "" if target.dtype is dtypes.int64 else conversion(dtypes.int64)
        yield f"labels have no dimension for the classes: use `target.squeeze(1){then}`"
    elif target.dtype is not dtypes.int64:
        return
    elif target._shape == shape[:-1] and _are_classes(call, target, shape[-1]):
        call.mark("input", -1, note="the classes?")
        order = listed((0, len(shape) - 1, *range(1, len(shape) - 1)))
        yield f"the classes must be dimension 1: use `input.permute({order})`"


@advises("binary_cross_entropy", "binary_cross_entropy_with_logits")
def binary(call: Call) -> Iterator[str]:
    x, target = call["input"].detach(), call["target"].detach()
    if not x.is_floating_point() or not x.numel() or len(call.tensors) > 2:
        return
    if call.name == "binary_cross_entropy":
        if not 0 <= x.min().item() <= x.max().item() <= 1:
            if not x.isnan().any():
                yield "the input is not probabilities: for raw outputs use BCEWithLogitsLoss"
            return
        if not target.numel() or not 0 <= target.min().item() <= target.max().item() <= 1:
            return
    floats = "" if target.dtype is x.dtype else conversion(x.dtype)
    if target._shape == x._shape:
        if floats and call.kind == "dtype":
            yield f"this loss wants float targets, unlike cross_entropy: use `target{floats}`"
    elif [n for n in target._shape if n != 1] == [n for n in x._shape if n != 1]:
        added = (*target._shape, 1) == x._shape
        fix = "unsqueeze(-1)" if added else f"reshape({listed(x._shape) or '()'})"
        yield f"the shapes must be equal: use `target.{fix}{floats}`"
