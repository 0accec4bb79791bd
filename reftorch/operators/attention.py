"""The primitives of `scaled_dot_product_attention`: its weights, and the kernel that keeps none."""

import math
from typing import Any

from reftorch.base import dtypes, errors, shapes
from reftorch.base.memory_format import strides_like
from reftorch.base.shapes import Shape
from reftorch.compute.attention import (
    Attention,
    future_hidden,
    hidden_unless,
    masked_softmax,
    masked_softmax_grad,
)
from reftorch.core.creation import positions
from reftorch.core.joint_rules import JointRule
from reftorch.core.primitive import primitive
from reftorch.core.tensor import Tensor, wrap
from reftorch.core.transfer import cast
from reftorch.dispatch.evaluate import evaluate
from reftorch.dispatch.operands import Operand
from reftorch.operators.reshaping import as_own

NAME = "scaled_dot_product_attention"


def _check_mask(mask: Tensor, shape: Shape) -> None:
    if not shapes.stretches_to(mask._shape, shape):
        raise errors.shape(NAME, f"a mask of shape {mask._shape} doesn't fit {shape}")
    if mask._dtype is not dtypes.bool_ and not mask.is_floating_point():
        raise errors.dtype(NAME, f"the mask must be bool or floating point, not {mask.dtype}")


def _scores_rule(grad: Tensor, out: Tensor, scale: float) -> Any:
    return evaluate(masked_softmax_grad, grad, out, scale, axis=(len(out._shape) - 1,))


@primitive(scores=_scores_rule, mask=lambda grad, out: _scores_rule(grad, out, 1.0))
def _safe_softmax(scores: Tensor, scale: float, mask: Operand) -> Any:
    """`softmax(scores * scale + mask)`, with zeros for a row that is masked out entirely."""
    if 0 in scores._shape:
        return scores.clone()
    return evaluate(masked_softmax, scores, scale, mask, axis=(len(scores._shape) - 1,))


def attention_weights(scores: Tensor, mask: Tensor | None, scale: float, is_causal: bool) -> Any:
    added: Operand = 0.0  # where a query may look, and -inf where it may not
    if mask is not None:
        _check_mask(mask, scores._shape)
        is_bool = mask._dtype is dtypes.bool_
        added = evaluate(hidden_unless, mask, 0.0, dtype=scores._dtype) if is_bool else mask
    if is_causal:
        query, key = (positions(scores._shape[-2:], (dim,), scores._backend) for dim in (0, 1))
        added = evaluate(future_hidden, query, key, added, dtype=scores._dtype)
    return _safe_softmax(scores, scale, added)


def _operands(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, is_causal: bool
) -> Attention:
    mask_array = None if mask is None else mask._array
    return Attention(q._array, k._array, v._array, mask_array, scale, is_causal, q._dtype)


def _grad_from_weights(
    grad: Tensor,
    saved: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    scale: float,
    is_causal: bool,
) -> tuple[Tensor, ...]:
    """The gradients in steps that have derivatives of their own."""
    dtype, group = q._dtype, q._shape[1] // k._shape[1]
    grad, q, k, v = (cast(x, dtype.computed_in) for x in (grad, q, k, v))
    k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
    weights = attention_weights(q @ k.mT, mask, scale, is_causal)
    scores_grad = _scores_rule(grad @ v.mT, weights, scale)
    shared = [x.unflatten(1, (-1, group)).sum(2) for x in (scores_grad.mT @ q, weights.mT @ grad)]
    return tuple(cast(x, dtype) for x in (scores_grad @ k, *shared))


@primitive(decomposition=_grad_from_weights)
def _attention_grad(
    grad: Tensor,
    saved: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    scale: float,
    is_causal: bool,
) -> tuple[Tensor, ...]:
    """The gradients of `attention`. Each has its input's order, so views undo with no copy."""
    backend, operands = q._backend, _operands(q, k, v, mask, scale, is_causal)
    grads = zip(backend.attention_grad(operands, grad._array, saved._array), (q, k, v))
    return tuple(wrap(array, x._dtype, backend, strides_like(x._layout)) for array, x in grads)


def _attention_rule(
    grads: Any,
    saved: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    scale: float,
    is_causal: bool,
) -> list[Any]:
    return list(_attention_grad(grads[0], saved, q, k, v, mask, scale, is_causal))


@primitive(joint_rule=JointRule(_attention_rule, ["q", "k", "v"], ["out", "saved"], ["saved"]))
def _attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, is_causal: bool
) -> tuple[Tensor, Tensor]:
    """`softmax(q @ k.mT * scale + mask) @ v`, without ever holding all the weights."""
    backend, dtype = q._backend, q._dtype
    out, saved = backend.attention(_operands(q, k, v, mask, scale, is_causal))
    return wrap(out, dtype, backend), wrap(saved, dtype.computed_in, backend)


def fused_attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, is_causal: bool
) -> Tensor:
    """`_attention` for any number of dimensions. Those before the heads broadcast to q's."""
    batch = q._shape[:-3]
    if mask is not None:
        _check_mask(mask, (*q._shape[:-1], k._shape[-2]))
        mask = _in_one_batch(mask, batch) if len(batch) > 1 else mask
    queries, keys, values = (_in_one_batch(x, batch) for x in (q, k, v))
    out, _ = _attention(queries, keys, values, mask, scale, is_causal)
    return out if len(batch) == 1 else as_own(out.reshape(*q._shape[:-1], v._shape[-1]))


def _in_one_batch(x: Tensor, batch: Shape) -> Tensor:
    if len(batch) == 1 and x._shape[:-3] == batch:
        return x
    heads = (1, 1, 1, *x._shape)[-3:]
    return x.expand(*batch, *heads).reshape(math.prod(batch), *heads)
