"""The primitives of `scaled_dot_product_attention`: its weights, and its form for long inputs."""

import math
from collections.abc import Iterator
from typing import Any

from reftorch.base import dtypes, errors, shapes
from reftorch.base.dtypes import DType
from reftorch.base.shapes import Shape
from reftorch.compute.formula import Array, Namespace, formula, formula_keeping
from reftorch.core.creation import positions
from reftorch.core.joint_rules import JointRule
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import Operand
from reftorch.operators.joining import cat

NAME = "scaled_dot_product_attention"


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
    return evaluate(_masked_softmax_grad, grad, out, scale, axis=(len(out._shape) - 1,))


@primitive(scores=_scores_rule, mask=lambda grad, out: _scores_rule(grad, out, 1.0))
def _safe_softmax(scores: Tensor, scale: float, mask: Operand) -> Any:
    """`softmax(scores * scale + mask)`, with zeros for a row that is masked out entirely."""
    if 0 in scores._shape:
        return scores.clone()
    return evaluate(_masked_softmax, scores, scale, mask, axis=(len(scores._shape) - 1,))


@formula_keeping("is_visible")
def _hidden_unless(xp: Namespace, is_visible: Array, zero: Array) -> Array:
    return xp.where(is_visible, zero, -math.inf)


@formula_keeping("query", "key", "first")
def _future_hidden(xp: Namespace, query: Array, key: Array, first: Array, added: Array) -> Array:
    return xp.where(key <= query + first, added, -math.inf)


def _additive_mask(shape: Shape, dtype: DType, mask: Tensor | None) -> Any:
    """What to add to such scores: 0 where a query may look, and -inf where it may not."""
    if mask is None:
        return 0.0
    if not shapes.stretches_to(mask._shape, shape):
        raise errors.shape(NAME, f"a mask of shape {mask._shape} doesn't fit {shape}")
    if mask._dtype is dtypes.bool_:
        return evaluate(_hidden_unless, mask, 0.0, dtype=dtype)
    if not mask.is_floating_point():
        raise errors.dtype(NAME, f"the mask must be bool or floating point, not {mask.dtype}")
    return mask


def _causal_mask(scores: Tensor, added: Operand, first: int = 0) -> Any:
    """`added`, with -inf for the keys that come after each query. Those count from `first`."""
    query, key = (positions(scores._shape[-2:], (dim,), scores._backend) for dim in (0, 1))
    return evaluate(_future_hidden, query, key, first, added, dtype=scores._dtype)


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
    """`softmax(q @ k.mT * scale + mask) @ v`, for a few queries at a time.

    It never holds all the weights, which grow with the square of the length. Backward computes
    them again.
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
            added = _causal_mask(scores, added, first)
        yield queries, keys, _safe_softmax(scores, scale, added)


def is_long(q: Tensor, k: Tensor) -> bool:
    scores = math.prod(q._shape[:-1]) * k._shape[-2]
    return q._shape[-2] > QUERIES_IN_A_PART and scores > MOST_SCORES


def goes_in_parts(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> bool:
    is_plain = q._shape[:-2] == k._shape[:-2] and k._shape[:-1] == v._shape[:-1]
    return is_long(q, k) and is_plain and (mask is None or not mask.requires_grad)


def in_parts(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, is_causal: bool
) -> Any:
    shape = (*q._shape[:-1], k._shape[-2])
    added = _additive_mask(shape, q._dtype, mask)
    mask = added.expand(shape) if isinstance(added, Tensor) else None
    return _attention_in_parts(q, k, v, mask, scale, is_causal)


def attention_weights(scores: Tensor, mask: Tensor | None, scale: float, is_causal: bool) -> Any:
    added = _additive_mask(scores._shape, scores._dtype, mask)
    return _safe_softmax(scores, scale, _causal_mask(scores, added) if is_causal else added)
