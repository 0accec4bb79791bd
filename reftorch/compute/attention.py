"""Attention's formulas, and the references for `Backend.attention` and `attention_grad`.

    weights = softmax(q @ k.mT * scale + mask)
    out = weights @ v

    q     (batch, heads, queries, width)
    k     (batch, shared heads, keys, width)         each serves a group of neighbouring heads
    v     (batch, shared heads, keys, value width)
    mask  broadcasts to the weights; if it is bool, False adds -inf

No size is 0. The weights grow with the square of the length, so the references take a few queries
at a time, and backward computes the weights again.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from reftorch.base.dtypes import DType
from reftorch.base.layout import Layout, contiguous_strides
from reftorch.base.shapes import Shape
from reftorch.compute.formula import Array, Namespace, formula, formula_keeping, plus, total

if TYPE_CHECKING:
    from reftorch.compute.backend import Backend

QUERIES_IN_A_PART = 128
LAST_AXIS = {"axis": (3,)}


class Attention(NamedTuple):
    """The operands of both kernels."""

    q: Array
    k: Array
    v: Array
    mask: Array | None
    scale: float
    is_causal: bool  # whether query i sees only the keys up to i
    dtype: DType  # of q, k, v and the results


@formula
def masked_softmax(
    xp: Namespace, scores: Array, scale: Array, mask: Array, *, axis: Shape
) -> Array:
    """A softmax in which a row of nothing but -inf gives zeros."""
    z = scores * scale + mask
    top = xp.max(z, axis=axis, keepdims=True)
    hidden = top == -math.inf
    e = xp.exp(z - xp.where(hidden, 0.0, top))
    return e / xp.where(hidden, 1.0, xp.sum(e, axis=axis, keepdims=True))


@formula
def masked_softmax_grad(
    xp: Namespace, grad: Array, out: Array, scale: Array, *, axis: Shape
) -> Array:
    return out * (grad - xp.sum(grad * out, axis=axis, keepdims=True)) * scale


@formula_keeping("is_visible")
def hidden_unless(xp: Namespace, is_visible: Array, zero: Array) -> Array:
    return xp.where(is_visible, zero, -math.inf)


@formula_keeping("query", "key")
def future_hidden(xp: Namespace, query: Array, key: Array, added: Array) -> Array:
    return xp.where(key <= query, added, -math.inf)


def attend(backend: Backend, operands: Attention) -> Array:
    wide = _widened(backend, operands)
    parts = [
        backend.matmul(weights, wide.v[..., keys, :], wide.dtype)
        for _, keys, weights in _parts(backend, wide)
    ]
    return _cast(backend, backend.xp.concat(parts, axis=2), wide.dtype, operands.dtype)


def gradients(backend: Backend, operands: Attention, grad: Array) -> list[Array]:
    xp, wide = backend.xp, _widened(backend, operands)
    q, k, v, _, scale, _, dtype = wide
    grad = _cast(backend, grad, operands.dtype, dtype)
    q_grads, k_grad, v_grad = [], _RunningSum(backend, k, dtype), _RunningSum(backend, v, dtype)
    for queries, keys, weights in _parts(backend, wide):
        out_grad = grad[..., queries, :]
        weights_grad = backend.matmul(out_grad, xp.matrix_transpose(v[..., keys, :]), dtype)
        scores_grad = backend.run(
            masked_softmax_grad, [weights_grad, weights, scale], dtype, dtype, LAST_AXIS
        )
        q_grads.append(backend.matmul(scores_grad, k[..., keys, :], dtype))
        k_grad.add(backend.matmul(xp.matrix_transpose(scores_grad), q[..., queries, :], dtype))
        v_grad.add(backend.matmul(xp.matrix_transpose(weights), out_grad, dtype))
    shared_heads = operands.k.shape[1]
    grads = [xp.concat(q_grads, axis=2), *[x.of_groups(shared_heads) for x in (k_grad, v_grad)]]
    return [_cast(backend, x, dtype, operands.dtype) for x in grads]


def _parts(backend: Backend, wide: Attention) -> Iterator[tuple[slice, slice, Array]]:
    """Each run of queries, the keys that any of them may see, and their weights."""
    xp, (q, k, _, mask, scale, is_causal, dtype) = backend.xp, wide
    for first in range(0, q.shape[2], QUERIES_IN_A_PART):
        queries = slice(first, min(first + QUERIES_IN_A_PART, q.shape[2]))
        keys = slice(0, min(queries.stop, k.shape[2]) if is_causal else k.shape[2])
        scores = backend.matmul(q[..., queries, :], xp.matrix_transpose(k[..., keys, :]), dtype)
        added = 0.0 if mask is None else mask[..., queries, keys]
        if is_causal:
            query, key = xp.arange(first, queries.stop)[:, None], xp.arange(keys.stop)
            added = backend.run(future_hidden, [query, key, added], dtype, dtype)
        weights = backend.run(masked_softmax, [scores, scale, added], dtype, dtype, LAST_AXIS)
        yield queries, keys, weights


def _widened(backend: Backend, operands: Attention) -> Attention:
    """The operands in `computed_in`, with keys and values for every head, and a mask to add."""
    xp, (*inputs, mask, scale, is_causal, dtype) = backend.xp, operands
    wide, heads = dtype.computed_in, operands.q.shape[1]
    q, k, v = (_repeated(xp, _cast(backend, x, dtype, wide), heads) for x in inputs)
    if mask is not None:
        if mask.dtype == xp.bool:
            mask = backend.run(hidden_unless, [mask, 0.0], wide, wide)
        mask = xp.broadcast_to(mask, (*q.shape[:3], k.shape[2]))
    return Attention(q, k, v, mask, scale, is_causal, wide)


def _cast(backend: Backend, x: Array, source: DType, target: DType) -> Array:
    return x if source is target else backend.cast(x, source, target)


def _repeated(xp: Namespace, x: Array, heads: int) -> Array:
    batch, shared_heads, *matrix = x.shape
    if shared_heads == heads:
        return x
    groups = (batch, shared_heads, heads // shared_heads, *matrix)
    return xp.reshape(xp.broadcast_to(x[:, :, None, ...], groups), (batch, heads, *matrix))


class _RunningSum:
    """The gradient of the keys or the values. A causal part adds only to the first ones."""

    def __init__(self, backend: Backend, like: Array, dtype: DType) -> None:
        self.backend, self.shape, self.dtype = backend, tuple(like.shape), dtype
        self.cells = backend.xp.zeros((math.prod(self.shape),), dtype=like.dtype)

    def add(self, term: Array) -> None:
        backend, first = self.backend, Layout(tuple(term.shape), contiguous_strides(self.shape))
        before = backend.read(self.cells, first)
        after = backend.run(plus, [before, term], self.dtype, self.dtype, out=[before])
        if after is not before:
            self.cells = backend.write(self.cells, first, after)

    def of_groups(self, shared_heads: int) -> Array:
        """The sum, also over the heads of each group."""
        backend, (batch, heads, *matrix) = self.backend, self.shape
        sums = self.cells
        if heads > shared_heads:
            groups = backend.xp.reshape(sums, (batch * shared_heads, heads // shared_heads, -1))
            sums = backend.run(total, [groups], self.dtype, self.dtype, {"axis": (1,)})
        return backend.xp.reshape(sums, (batch, shared_heads, *matrix))
