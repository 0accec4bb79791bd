"""Attention with several heads: project, let each head attend, and mix the heads' results."""

import math
from dataclasses import dataclass

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import DType
from reftorch.core.tensor import Tensor
from reftorch.dispatch.declare import public
from reftorch.nn.functional.attention import scaled_dot_product_attention
from reftorch.nn.functional.dropout import dropout
from reftorch.nn.functional.linear import linear
from reftorch.operators.joining import cat

_NAME = "MultiheadAttention"


def check_heads(embed_dim: int, num_heads: int) -> None:
    if embed_dim % num_heads:
        raise errors.assertion(_NAME, f"{embed_dim=} must be divisible by {num_heads=}")


def additive(mask: Tensor, dtype: DType) -> Tensor:
    """A mask as a term to add to the scores. True means "ignore", and becomes -inf."""
    if mask.is_floating_point():
        return mask
    if mask.dtype is not dtypes.bool_:
        problem = f"a mask must be bool or floating point, not {mask.dtype}"
        hint = "True means ignore: if your mask has 1 for the tokens to keep, pass mask == 0"
        raise errors.assertion(_NAME, problem, hint)
    return mask.new_zeros((), dtype=dtype).masked_fill(mask, -math.inf)


@dataclass
class Heads:
    """The weights and settings of one attention layer."""

    embed_dim: int
    count: int
    in_weights: Tensor | tuple[Tensor, ...]  # for queries, keys and values: stacked, or apart
    in_bias: Tensor | None
    out_weight: Tensor
    out_bias: Tensor | None
    bias_k: Tensor | None
    bias_v: Tensor | None
    add_zero_attn: bool
    dropout_p: float
    batch_first: bool = False
    static_k: Tensor | None = None  # these two stand in for the projected keys and values
    static_v: Tensor | None = None

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        padding: Tensor | None,
        pairs: Tensor | None,
        need_weights: bool,
        average_weights: bool,
        is_causal: bool,
    ) -> tuple[Tensor, Tensor | None]:
        """`padding` masks keys, and `pairs` masks pairs of a query and a key."""
        self._check_inputs(query, key, value)
        if is_causal and pairs is None:
            hint = "pass nn.Transformer.generate_square_subsequent_mask(length) as the mask too"
            raise errors.runtime(_NAME, "is_causal is only a hint, and needs an attn_mask", hint)
        trust_hint = is_causal and padding is None and not need_weights
        q, k, v = self._project(query, key, value)
        k, v = self._static(self.static_k, k), self._static(self.static_v, v)
        mask = self._mask(None if trust_hint else pairs, padding, q, k, batched=query.ndim == 3)
        k, v, mask = self._with_extra_keys(k, v, mask)

        weights = None
        if need_weights:
            weights = self._weights(q, k, mask)
            heads = weights @ v
            weights = weights.mean(1) if average_weights else weights
        else:
            heads = scaled_dot_product_attention(q, k, v, mask, self.dropout_p, trust_hint)

        out = linear(heads.permute(2, 0, 1, 3).flatten(2), self.out_weight, self.out_bias)
        if query.ndim == 2:
            return out.squeeze(1), None if weights is None else weights.squeeze(0)
        return out.transpose(0, 1) if self.batch_first else out, weights

    def _check_inputs(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        for label, x in (("query", query), ("key", key), ("value", value)):
            if not isinstance(x, Tensor):
                raise errors.wrong_type(_NAME, label, "a Tensor", x)
        if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
            raise errors.assertion(_NAME, "query, key and value must all be 2-d or all be 3-d")
        if query._shape[-1] != self.embed_dim:
            problem = f"a query needs {self.embed_dim} features, got {query._shape[-1]}"
            raise errors.assertion(_NAME, problem)
        if key._shape[:-1] != value._shape[:-1]:
            problem = f"each key needs one value; got shapes {key._shape} and {value._shape}"
            raise errors.assertion(_NAME, problem)
        batch = 0 if self.batch_first else 1
        if query.ndim == 3 and query._shape[batch] != key._shape[batch]:
            problem = f"the batch sizes differ: got query {query._shape} and key {key._shape}"
            swapped = query._shape[1 - batch] == key._shape[1 - batch]
            raise errors.shape(_NAME, problem, *[order_hint(self.batch_first)] * swapped)

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """Each as (batch, heads, length, head_dim). Inputs that are one tensor share a product."""
        weights, bias = self.in_weights, self.in_bias
        if not isinstance(weights, Tensor) or key is not value:
            inputs, counts = [query, key, value], [1, 1, 1]
        elif query is not key:
            inputs, counts = [query, key], [1, 2]
        else:
            return self._split_heads(linear(query, weights, bias), 3)
        sizes = [count * self.embed_dim for count in counts]
        weights = weights.split(sizes) if isinstance(weights, Tensor) else weights
        biases = [None] * len(sizes) if bias is None else bias.split(sizes)
        products = map(linear, inputs, weights, biases)
        return [part for x, count in zip(products, counts) for part in self._split_heads(x, count)]

    def _split_heads(self, x: Tensor, count: int) -> list[Tensor]:
        """`count` projections that lie side by side, in the caller's order of batch and length."""
        leading = x._shape[:-1] if len(x._shape) == 3 else (x._shape[0], 1)
        batch, length = (0, 1) if self.batch_first and len(x._shape) == 3 else (1, 0)
        head = self.count, self.embed_dim // self.count
        if count == 1:
            return [x.view(*leading, *head).permute(batch, 2, length, 3)]
        return list(x.view(*leading, count, *head).permute(2, batch, 3, length, 4).unbind())

    def _static(self, given: Tensor | None, projected: Tensor) -> Tensor:
        if given is None:
            return projected
        batch, heads, _, width = projected._shape
        if given.ndim != 3 or given._shape[::2] != (batch * heads, width):
            problem = f"static keys and values need shape ({batch * heads}, length, {width})"
            raise errors.assertion(_NAME, f"{problem}, got {given._shape}")
        return given.unflatten(0, (batch, heads))

    def _mask(
        self, pairs: Tensor | None, padding: Tensor | None, q: Tensor, k: Tensor, batched: bool
    ) -> Tensor | None:
        """Both masks as one term to add to the scores, (batch, heads, queries, keys)."""
        (batch, heads, queries, _), keys = q._shape, k._shape[2]
        total = None
        if pairs is not None:
            self._check_pairs(pairs, q, keys, batched)
            total = additive(pairs, q.dtype).reshape(
                (queries, keys) if pairs.ndim == 2 else (batch, heads, queries, keys)
            )
        if padding is not None:
            self._check_padding(padding, (batch, keys) if batched else (keys,))
            term = additive(padding, q.dtype).reshape(batch, 1, 1, keys)
            total = term if total is None else total + term
        return total

    def _check_pairs(self, mask: Tensor, q: Tensor, keys: int, batched: bool) -> None:
        batch, heads, queries, _ = q._shape
        shared, each = (queries, keys), (batch * heads, queries, keys)
        if mask._shape in (shared, each):
            return
        hints = {
            (batch, batch): order_hint(self.batch_first),
            (batch, keys): "a mask of (batch, keys) belongs in the key_padding_mask argument",
            (batch, *shared): f"give each head a copy: attn_mask.repeat_interleave({heads}, 0)",
            (batch, heads, *shared): "merge the batch and the heads: attn_mask.flatten(0, 1)",
        }
        usual = "it is (queries, keys), or (batch * heads, queries, keys)"
        refuse = (
            errors.shape if mask.ndim == 2 or (mask.ndim == 3 and batched) else errors.assertion
        )
        problem = f"attn_mask needs shape {shared} or {each}, got {mask._shape}"
        raise refuse(_NAME, problem, hints.get(mask._shape, usual))

    def _check_padding(self, mask: Tensor, wanted: tuple[int, ...]) -> None:
        if mask._shape == wanted:
            return
        hints = ["it is (batch, keys), whatever batch_first is"]
        if mask._shape == wanted[::-1]:
            hints += [order_hint(self.batch_first), "otherwise transpose the mask"]
        problem = f"key_padding_mask needs shape {wanted}, got {mask._shape}"
        raise errors.assertion(_NAME, problem, *hints)

    def _with_extra_keys(
        self, k: Tensor, v: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Append the learned and the zero key and value, which no mask hides."""
        extras = []
        if self.bias_k is not None and self.bias_v is not None:
            extras.append((self.bias_k, self.bias_v))
        if self.add_zero_attn:
            extras.append((k.new_zeros(self.embed_dim), v.new_zeros(self.embed_dim)))
        shape = (*k._shape[:2], 1, k._shape[3])
        for extra_key, extra_value in extras:
            k = cat([k, extra_key.view(shape[1:]).expand(shape)], dim=2)
            v = cat([v, extra_value.view(shape[1:]).expand(shape)], dim=2)
            mask = None if mask is None else cat([mask, mask.new_zeros(*mask._shape[:-1], 1)], -1)
        return k, v, mask

    def _weights(self, q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
        scores = (q / math.sqrt(q._shape[-1])) @ k.mT
        if mask is not None:
            scores = scores + mask.to(scores.dtype)
        return dropout(scores.softmax(-1), self.dropout_p)


def order_hint(batch_first: bool) -> str:
    """For an input that seems to have its batch and its length the other way round."""
    read, other = ("batch, length", "second") if batch_first else ("length, batch", "first")
    fix = f"build the layer with batch_first={not batch_first}"
    return f"the input is read as ({read}, features). If its batch comes {other}, {fix}"


@public
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes, for inputs of (length, batch, features)."""
    check_heads(embed_dim_to_check, num_heads)
    if (bias_k is None) != (bias_v is None):
        raise errors.assertion(_NAME, "bias_k and bias_v must be given together")
    if bias_k is not None and (static_k is not None or static_v is not None):
        raise errors.assertion(_NAME, "a bias can't be added to static keys or values")
    separate = (q_proj_weight, k_proj_weight, v_proj_weight)
    heads = Heads(
        embed_dim=embed_dim_to_check,
        count=num_heads,
        in_weights=_chosen_weights(use_separate_proj_weight, in_proj_weight, separate),
        in_bias=in_proj_bias,
        out_weight=out_proj_weight,
        out_bias=out_proj_bias,
        bias_k=bias_k,
        bias_v=bias_v,
        add_zero_attn=add_zero_attn,
        dropout_p=dropout_p if training else 0.0,
        static_k=static_k,
        static_v=static_v,
    )
    masks = key_padding_mask, attn_mask
    return heads.attend(query, key, value, *masks, need_weights, average_attn_weights, is_causal)


def _chosen_weights(
    use_separate: bool, stacked: Tensor | None, separate: tuple[Tensor | None, ...]
) -> Tensor | tuple[Tensor, ...]:
    given = tuple(weight for weight in separate if weight is not None)
    if use_separate and len(given) == len(separate):
        return given
    if not use_separate and stacked is not None:
        return stacked
    needed = "q_proj_weight, k_proj_weight and v_proj_weight" if use_separate else "in_proj_weight"
    raise errors.assertion(_NAME, f"use_separate_proj_weight={use_separate} needs {needed}")
