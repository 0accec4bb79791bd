"""`Backend.attention` and its gradients: which kernels to launch, and on what."""

import math
from typing import Any

import numpy as np

from reftorch.base.memory_format import strides_like
from reftorch.compute.attention import Attention
from reftorch.compute.backend import quietly
from reftorch_kernels.array import DeviceArray
from reftorch_kernels.device import CPU_TASK, Device
from reftorch_kernels.fallback import lacking
from reftorch_kernels.manipulation import broadcast_to, contiguous
from reftorch_kernels.templates import matmul_cpu
from reftorch_kernels.templates.attention_cpu import (
    cpu_attention,
    cpu_attention_key_grads,
    cpu_attention_query_grad,
)
from reftorch_kernels.templates.attention_gpu import (
    SLAB,
    TEAM,
    Tile,
    gpu_attention,
    gpu_attention_key_grads,
    gpu_attention_query_grad,
    turns_of_a_step,
)
from reftorch_kernels.templates.attention_scores import WIDEST_HEAD, attention_merge, attention_rows
from reftorch_kernels.templates.matmul_blocks import ceil

FEWEST_GROUPS, ENOUGH_GROUPS = 16, 1024
SHORTEST_SPAN = 128  # keys


def widest_fused_head(device: Device) -> int:
    """A CPU is quicker to save a short sequence's weights than to compute them again."""
    return WIDEST_HEAD if device.is_gpu and device.driver.largest_group >= TEAM else 0


def applies(operands: Attention) -> bool:
    q, _, v, mask, *_ = operands
    has_arithmetic = not any(lacking(q.device, x.dtype) for x in (q, mask) if x is not None)
    widest = widest_fused_head(q.device) if q.device.is_gpu else WIDEST_HEAD
    return has_arithmetic and max(q.shape[3], v.shape[3]) <= widest


def applies_to_gradients(operands: Attention) -> bool:
    """Backward takes no spans, so a work-item's whole walk must be short enough."""
    q, k, *_ = operands
    walk = max(k.shape[2], q.shape[1] // k.shape[1] * (q.shape[2] + SLAB))
    return applies(operands) and walk <= _longest_walk(q.device, _large_tile(operands), passes=2)


def attend(operands: Attention) -> tuple[DeviceArray, DeviceArray]:
    """The result, and the rows that `attention_scores.py` describes."""
    q, _, v, *_, dtype = operands
    device, shape = q.device, (*q.shape[:3], v.shape[3])
    out = _empty_like(q) if shape == q.shape else device.empty(shape, q.dtype)
    saved = device.empty((math.prod(shape[:3]), shape[3] + 2), dtype.computed_in)
    named = {**_sizes(operands), **_with_strides(out=out), "saved": saved}
    if device.is_gpu:
        _attend_in_spans(operands, named)
    else:
        device.launch(cpu_attention, _cpu_tile(q), **_tasks(q), **_inputs(operands), **named)
    return out, saved


def _attend_in_spans(operands: Attention, named: dict[str, Any]) -> None:
    q, k, *_ = operands
    device, tile, saved = q.device, _tile(operands, q), named["saved"]
    span = _span(operands, tile)
    parts = ceil(k.shape[2], span)
    partial = saved if parts == 1 else device.empty((parts, *saved.shape), saved.dtype)
    spans = {**named, **_inputs(operands), "saved": partial, "span": span, "parts": parts}
    device.launch(gpu_attention, tile, **_teams(q, tile, parts), **spans)
    if parts > 1:
        merged = {**named, "partial": partial, "parts": parts, "rows": saved.shape[0]}
        device.launch(attention_merge, items=named["out"].size, cost=parts, **merged)


def gradients(operands: Attention, grad: DeviceArray, saved: DeviceArray) -> list[DeviceArray]:
    q, k, v, *_ = operands
    device, (count, cost) = q.device, saved.shape
    rows = device.empty((3, count), saved.dtype)
    named = {**_sizes(operands), **_with_strides(grad=_readable(grad)), "rows": rows}
    device.launch(attention_rows, items=count, cost=cost, saved=contiguous(saved), **named)
    q_grad, k_grad, v_grad = map(_empty_like, (q, k, v))
    named |= _inputs(operands)
    of_queries = named | _with_strides(q_grad=q_grad)
    of_keys = named | _with_strides(k_grad=k_grad, v_grad=v_grad)
    if device.is_gpu:
        query_tile, key_tile = _tile(operands, q), _tile(operands, k)
        device.launch(gpu_attention_query_grad, query_tile, **_teams(q, query_tile), **of_queries)
        device.launch(gpu_attention_key_grads, key_tile, **_teams(k, key_tile), **of_keys)
    else:
        device.launch(cpu_attention_query_grad, _cpu_tile(q), **_tasks(q), **of_queries)
        device.launch(cpu_attention_key_grads, _cpu_tile(k), **_tasks(k), **of_keys)
    return [q_grad, k_grad, v_grad]


def _cpu_tile(x: DeviceArray) -> matmul_cpu.Tile:
    """Its height is a power of two, as heads' widths usually are."""
    tile = matmul_cpu.tile_for(x)
    return tile._replace(rows=tile.rows * 2 // 3)


def _tasks(rows: DeviceArray) -> dict[str, Any]:
    return {"items": _blocks(rows, _cpu_tile(rows).columns), "cost": CPU_TASK}


def _teams(rows: DeviceArray, tile: Tile, parts: int = 1) -> dict[str, Any]:
    return {"items": parts * _blocks(rows, tile.block), "cost": 1, "team": TEAM}


def _large_tile(operands: Attention) -> Tile:
    return Tile(4, *[ceil(x.shape[3], SLAB) for x in (operands.q, operands.v)])


def _tile(operands: Attention, rows: DeviceArray) -> Tile:
    """Large blocks would leave most of a group idle on one row, or of a GPU on a small batch."""
    large = _large_tile(operands)
    small = large._replace(side=1)
    return (
        small
        if rows.shape[2] <= small.block or _blocks(rows, large.block) < FEWEST_GROUPS
        else large
    )


def _blocks(rows: DeviceArray, height: int) -> int:
    return rows.shape[0] * rows.shape[1] * ceil(rows.shape[2], height)


def _span(operands: Attention, tile: Tile) -> int:
    """How many keys a group takes. Few queries can keep a GPU busy only if the keys are split."""
    q, keys = operands.q, operands.k.shape[2]
    span = max(q.shape[2], SHORTEST_SPAN, ceil(keys, ceil(ENOUGH_GROUPS, _blocks(q, tile.block))))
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
    return _with_strides(q=_readable(q), k=_readable(k), v=_readable(v), **masks)


def _readable(x: DeviceArray) -> DeviceArray:
    """A CPU reads each number many times, and would widen a 16-bit float at each."""
    if x.device.is_gpu:
        return x
    wide: DeviceArray = x.device.xp.astype(x, x.dtype.computed_in, copy=False)
    return wide


def _with_strides(**arrays: DeviceArray) -> dict[str, Any]:
    named: dict[str, Any] = dict(arrays)
    for name, x in arrays.items():
        for dim, stride in zip(("batch", "head", "row", "column"), x.layout.strides):
            named[f"{name}_{dim}"] = stride
    return named
