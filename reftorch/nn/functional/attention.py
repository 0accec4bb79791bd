"""Attention: each query takes an average of the values, weighted by its match with their keys."""

import math

from reftorch.base import errors
from reftorch.base.memory_format import strides_like
from reftorch.core.tensor import Tensor
from reftorch.core.transfer import cast, with_strides
from reftorch.dispatch.declare import public
from reftorch.dispatch.operands import check_floating, check_same_dtype
from reftorch.nn.functional.dropout import dropout
from reftorch.operators.attention import NAME, attention_weights, goes_in_parts, in_parts


def _repeat_heads(x: Tensor, heads: int) -> Tensor:
    """Each head of keys or values, once for every query head in its group."""
    *batch, groups, length, width = x._shape
    if heads % groups:
        raise errors.shape(NAME, f"{heads} query heads can't share {groups} heads evenly")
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
    check_same_dtype(NAME, query, key, value)
    check_floating(NAME, query)
    if min(query.ndim, key.ndim, value.ndim) < (needed := 3 if enable_gqa else 2):
        raise errors.shape(NAME, f"query, key and value need at least {needed} dimensions")
    q, k, v = (cast(x, x.dtype.computed_in) for x in (query, key, value))
    if enable_gqa:
        k, v = _repeat_heads(k, q.size(-3)), _repeat_heads(v, q.size(-3))
    scale = 1 / math.sqrt(q.size(-1) or 1) if scale is None else scale
    if not dropout_p and goes_in_parts(q, k, v, attn_mask):
        out = in_parts(q, k, v, attn_mask, scale, is_causal)
    else:
        out = dropout(attention_weights(q, k, attn_mask, scale, is_causal), dropout_p) @ v
    out = cast(out, query.dtype)
    # PyTorch's fused kernel keeps the query's order, so programs join the heads with a `view`.
    fused = out.ndim == 4 and out._shape == query._shape and query.stride(-1) == 1 and not dropout_p
    return with_strides(out, strides_like(query._layout)) if fused and query._strides else out
