"""`Backend.attention` and its gradients: which kernels to launch, and on what."""

import math
from typing import Any

import numpy as np

from reftorch.base.memory_format import strides_like
from reftorch.compute.attention import Attention
from reftorch.compute.backend import quietly
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import Device
from reftorch_kernels.fallback import lacking
from reftorch_kernels.manipulation import broadcast_to, contiguous
from reftorch_kernels.templates.attention_gpu import (
    SLAB,
    TEAM,
    Tile,
    gpu_attention,
    gpu_attention_key_grads,
    gpu_attention_query_grad,
    turns_of_a_step,
)
from reftorch_kernels.templates.attention_scores import attention_merge, attention_rows
from reftorch_kernels.templates.matmul_blocks import ceil

WIDEST_HEAD = 128  # a wider one's sums would not fit in a GPU's registers
FEWEST_GROUPS, ENOUGH_GROUPS = 16, 1024
SHORTEST_SPAN = 128  # keys


def widest_head(device: Device) -> int:
    return WIDEST_HEAD if device.is_gpu and device.driver.largest_group >= TEAM else 0


def applies(operands: Attention) -> bool:
    q, _, v, mask, *_ = operands
    has_arithmetic = not any(lacking(q.device, x.dtype) for x in (q, mask) if x is not None)
    return has_arithmetic and max(q.shape[3], v.shape[3]) <= widest_head(q.device)


def applies_to_gradients(operands: Attention) -> bool:
    """Backward takes no spans, so a work-item's whole walk must be short enough."""
    q, k, *_ = operands
    walk = max(k.shape[2], q.shape[1] // k.shape[1] * (q.shape[2] + SLAB))
    return applies(operands) and walk <= _longest_walk(q.device, _large_tile(operands), passes=2)


def attend(operands: Attention) -> tuple[DeviceArray, DeviceArray]:
    """The result, and the rows that `attention_scores.py` describes."""
    q, k, v, *_, dtype = operands
    device, (batches, heads, queries, _), value_width = q.device, q.shape, v.shape[3]
    shape, rows = (batches, heads, queries, value_width), batches * heads * queries
    out = _empty_like(q) if shape == q.shape else device.empty(shape, q.dtype)
    saved = device.empty((rows, value_width + 2), dtype.computed_in)
    tile = _tile(operands, q)
    span = _span(operands, tile)
    parts = ceil(k.shape[2], span)
    partial = saved if parts == 1 else device.empty((parts, *saved.shape), saved.dtype)
    named = {**_sizes(operands), **_with_strides(out=out), "parts": parts}
    work = {
        "items": parts * _groups(q, tile),
        "cost": 1,
        "team": TEAM,
        **_inputs(operands),
        **named,
    }
    device.launch(gpu_attention, tile, saved=partial, span=span, **work)
    if parts > 1:
        named |= {"partial": partial, "saved": saved, "rows": rows}
        device.launch(attention_merge, items=out.size, cost=parts, **named)
    return out, saved


def gradients(operands: Attention, grad: DeviceArray, saved: DeviceArray) -> list[DeviceArray]:
    q, k, v, *_ = operands
    device, query_tile, key_tile = q.device, _tile(operands, q), _tile(operands, k)
    rows = device.empty((3, saved.shape[0]), saved.dtype)
    named = {**_sizes(operands), **_with_strides(grad=grad), "rows": rows}
    work = {"items": saved.shape[0], "cost": saved.shape[1], **named}
    device.launch(attention_rows, saved=contiguous(saved), **work)
    q_grad, k_grad, v_grad = map(_empty_like, (q, k, v))
    named |= {"cost": 1, "team": TEAM, **_inputs(operands)}
    work = {"items": _groups(q, query_tile), **_with_strides(q_grad=q_grad), **named}
    device.launch(gpu_attention_query_grad, query_tile, **work)
    work = {"items": _groups(k, key_tile), **_with_strides(k_grad=k_grad, v_grad=v_grad), **named}
    device.launch(gpu_attention_key_grads, key_tile, **work)
    return [q_grad, k_grad, v_grad]


def _large_tile(operands: Attention) -> Tile:
    return Tile(4, *[ceil(x.shape[3], SLAB) for x in (operands.q, operands.v)])


def _tile(operands: Attention, rows: DeviceArray) -> Tile:
    """Large blocks would leave most of a group idle on one row, or of a GPU on a small batch."""
    large = _large_tile(operands)
    small = large._replace(side=1)
    return small if rows.shape[2] <= small.block or _groups(rows, large) < FEWEST_GROUPS else large


def _groups(rows: DeviceArray, tile: Tile) -> int:
    return rows.shape[0] * rows.shape[1] * ceil(rows.shape[2], tile.block)


def _span(operands: Attention, tile: Tile) -> int:
    """How many keys a group takes. Few queries can keep a GPU busy only if the keys are split."""
    q, keys = operands.q, operands.k.shape[2]
    span = max(q.shape[2], SHORTEST_SPAN, ceil(keys, ceil(ENOUGH_GROUPS, _groups(q, tile))))
    return int(min(ceil(span, SLAB) * SLAB, _longest_walk(q.device, tile, passes=1)))


def _longest_walk(device: Device, tile: Tile, passes: int) -> float:
    """How many columns a work-item may take."""
    most = device.driver.longest_loop
    return math.inf if most is None else (most // turns_of_a_step(tile, passes) - 1) * SLAB


def _empty_like(x: DeviceArray) -> DeviceArray:
    """In x's order, so that heads which were views of one array can be joined with no copy."""
    return x.device.empty(x.shape, x.dtype, strides_like(x.layout))


@quietly
def _sizes(operands: Attention) -> dict[str, Any]:
    q, k, v, _, scale, is_causal, dtype = operands
    return {
        **dict(zip(("batches", "heads", "queries", "width"), q.shape)),
        "group": q.shape[1] // k.shape[1],
        "keys": k.shape[2],
        "value_width": v.shape[3],
        "reach": 0 if is_causal else k.shape[2],  # query i sees the keys up to i + reach
        "scale": np.dtype(dtype.computed_in.name).type(scale),  # in the dtype of the arithmetic
    }


def _inputs(operands: Attention) -> dict[str, Any]:
    q, k, v, mask, *_ = operands
    masks = {} if mask is None else {"mask": broadcast_to(mask, (*q.shape[:3], k.shape[2]))}
    return _with_strides(q=q, k=k, v=v, **masks)


def _with_strides(**arrays: DeviceArray) -> dict[str, Any]:
    named: dict[str, Any] = dict(arrays)
    for name, x in arrays.items():
        for dim, stride in zip(("batch", "head", "row", "column"), x.layout.strides):
            named[f"{name}_{dim}"] = stride
    return named
