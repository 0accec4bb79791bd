"""Attention: each query takes an average of the values, weighted by its match with their keys."""

import math
from collections.abc import Iterator
from typing import Any

from reftorch.base import dtypes, errors, shapes
from reftorch.base.memory_format import strides_like
from reftorch.base.shapes import Shape
from reftorch.compute.formula import Array, Namespace, formula
from reftorch.core.creation import positions
from reftorch.core.joint_rules import JointRule
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import cast, with_strides
from reftorch.dispatch.declare import public
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import Operand, check_floating, check_same_dtype
from reftorch.nn.functional.dropout import dropout
from reftorch.operators.joining import cat

_NAME = "scaled_dot_product_attention"

# With more scores than this, long sequences go in parts of so many queries.
MOST_SCORES, QUERIES_IN_A_PART = 2**21, 128


@formula
def _masked_softmax(
    xp: Namespace, scores: Array, scale: Array, mask: Array, *, axis: Shape
) -> Array:
    """A softmax in which a row of nothing but -inf gives zeros."""
    z = scores * scale + mask
    top = xp.max(z, axis=axis, keepdims=True)
    hidden = top == -math.inf
    e = xp.exp(z - xp.where(hidden, 0.0, top))
    return e / xp.where(hidden, 1.0, xp.sum(e, axis=axis, keepdims=True))


@formula
def _masked_softmax_grad(
    xp: Namespace, grad: Array, out: Array, scale: Array, *, axis: Shape
) -> Array:
    return out * (grad - xp.sum(grad * out, axis=axis, keepdims=True)) * scale


def _scores_rule(grad: Tensor, out: Tensor, scale: float) -> Any:
    return evaluate(_masked_softmax_grad, grad, out, scale, axis=(out.ndim - 1,))


@primitive("safe_softmax", scores=_scores_rule, mask=lambda grad, out: _scores_rule(grad, out, 1.0))
def _weights(scores: Tensor, scale: float, mask: Operand) -> Any:
    if not scores.numel():
        return scores.clone()
    return evaluate(_masked_softmax, scores, scale, mask, axis=(scores.ndim - 1,))


def _additive_mask(scores: Tensor, mask: Tensor | None) -> Operand:
    """What to add to the scores: 0 where a query may look, and -inf where it may not."""
    if mask is None:
        return 0.0
    if not shapes.stretches_to(mask._shape, scores._shape):
        raise errors.shape(_NAME, f"a mask of shape {mask._shape} doesn't fit {scores._shape}")
    if mask.dtype is dtypes.bool_:
        return scores.new_zeros(()).where(mask, -math.inf)
    if not mask.is_floating_point():
        raise errors.dtype(_NAME, f"the mask must be bool or floating point, not {mask.dtype}")
    return mask


def _past(scores: Tensor, first: int = 0) -> Tensor:
    """Whether each key comes no later than each query. The queries count from `first`."""
    query, key = (positions(scores._shape[-2:], (dim,), scores._backend) for dim in (0, 1))
    return key <= (query + first if first else query)


def _in_parts_rule(
    grads: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, is_causal: bool
) -> list[Tensor]:
    q_grad, k_grad, v_grad = (x.new_zeros(x._shape) for x in (q, k, v))
    for queries, keys, weights in _parts(q, k, mask, scale, is_causal):
        grad = grads[0][..., queries, :]
        scores_grad = _scores_rule(grad @ v[..., keys, :].mT, weights, scale)
        q_grad[..., queries, :] = scores_grad @ k[..., keys, :]
        k_grad[..., keys, :] += scores_grad.mT @ q[..., queries, :]
        v_grad[..., keys, :] += weights.mT @ grad
    return [q_grad, k_grad, v_grad]


@primitive(joint_rule=JointRule(_in_parts_rule, inputs=["q", "k", "v"]))
def _attention_in_parts(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, is_causal: bool
) -> Tensor:
    """Attention that never holds all its weights, which grow with the square of the length.

    It takes a few queries at a time, and backward computes their weights again.
    """
    parts = _parts(q, k, mask, scale, is_causal)
    return cat([weights @ v[..., keys, :] for _, keys, weights in parts], -2)


def _parts(
    q: Tensor, k: Tensor, mask: Tensor | None, scale: float, is_causal: bool
) -> Iterator[tuple[slice, slice, Tensor]]:
    """Each run of queries, the keys that any of them may see, and their weights."""
    for first in range(0, q.size(-2), QUERIES_IN_A_PART):
        queries = slice(first, first + QUERIES_IN_A_PART)
        keys = slice(queries.stop if is_causal else None)
        scores = q[..., queries, :] @ k[..., keys, :].mT
        added = 0.0 if mask is None else mask[..., queries, keys]
        if is_causal:
            added = added + _additive_mask(scores, _past(scores, first))
        yield queries, keys, _weights(scores, scale, added)


def _goes_in_parts(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> bool:
    is_long = q.size(-2) > QUERIES_IN_A_PART and math.prod(q._shape[:-1]) * k.size(-2) > MOST_SCORES
    is_plain = q._shape[:-2] == k._shape[:-2] and k._shape[:-1] == v._shape[:-1]
    return is_long and is_plain and (mask is None or not mask.requires_grad)


def _in_parts(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, is_causal: bool
) -> Any:
    like_scores = q.new_zeros(()).expand(*q._shape[:-1], k.size(-2))
    added = _additive_mask(like_scores, mask)
    mask = added.expand(like_scores._shape) if isinstance(added, Tensor) else None
    return _attention_in_parts(q, k, v, mask, scale, is_causal)


def _all_weights(q: Tensor, k: Tensor, mask: Tensor | None, scale: float, is_causal: bool) -> Any:
    scores = q @ k.mT
    added = _additive_mask(scores, mask)
    if is_causal:
        added = added + _additive_mask(scores, _past(scores))
    return _weights(scores, scale, added)


def _repeat_heads(x: Tensor, heads: int) -> Tensor:
    """Each head of keys or values, once for every query head in its group."""
    *batch, groups, length, width = x._shape
    if heads % groups:
        raise errors.shape(_NAME, f"{heads} query heads can't share {groups} heads evenly")
    return x.unsqueeze(-3).expand(*batch, groups, heads // groups, length, width).flatten(-4, -3)


@public
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, by default scaled by 1 / sqrt(width).

    In a bool mask, True lets a query see a key. A query that sees none gives zeros.
    """
    check_same_dtype(_NAME, query, key, value)
    check_floating(_NAME, query)
    if min(query.ndim, key.ndim, value.ndim) < (needed := 3 if enable_gqa else 2):
        raise errors.shape(_NAME, f"query, key and value need at least {needed} dimensions")
    q, k, v = (cast(x, x.dtype.computed_in) for x in (query, key, value))
    if enable_gqa:
        k, v = _repeat_heads(k, q.size(-3)), _repeat_heads(v, q.size(-3))
    scale = 1 / math.sqrt(q.size(-1) or 1) if scale is None else scale
    if not dropout_p and _goes_in_parts(q, k, v, attn_mask):
        out = _in_parts(q, k, v, attn_mask, scale, is_causal)
    else:
        out = dropout(_all_weights(q, k, attn_mask, scale, is_causal), dropout_p) @ v
    out = cast(out, query.dtype)
    # PyTorch's fused kernel keeps the query's order, so programs join the heads with a `view`.
    fused = out.ndim == 4 and out._shape == query._shape and query.stride(-1) == 1 and not dropout_p
    return with_strides(out, strides_like(query._layout)) if fused and query._strides else out
