"""Attention with several heads."""

import math

from reftorch.base import dtypes, errors
from reftorch.base.dtypes import DType
from reftorch.core.device import DeviceLike
from reftorch.core.tensor import Tensor
from reftorch.nn import functional as F
from reftorch.nn import init
from reftorch.nn.modules.linear import NonDynamicallyQuantizableLinear
from reftorch.nn.modules.module import Module
from reftorch.nn.modules.weights import add_parameter
from reftorch.ops.joining import cat

_NAME = "MultiheadAttention"


class MultiheadAttention(Module):
    """Projects queries, keys and values, lets each head attend, and mixes the heads' results.

    Inputs are (length, batch, features), or (batch, length, features) if `batch_first`, or have
    no batch. In its masks, unlike those of `scaled_dot_product_attention`, True means "ignore".
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise errors.value(_NAME, f"{embed_dim=} and {num_heads=} must be positive")
        if embed_dim % num_heads:
            raise errors.assertion(_NAME, f"{embed_dim=} must be divisible by {num_heads=}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first

        # Three projections of one size are kept as one matrix.
        packed = self.kdim == self.vdim == embed_dim
        for letter, width in zip("qkv", (embed_dim, self.kdim, self.vdim)):
            shape = (embed_dim, width)
            add_parameter(self, f"{letter}_proj_weight", shape, device, dtype, wanted=not packed)
        add_parameter(self, "in_proj_weight", (3 * embed_dim, embed_dim), device, dtype, packed)
        add_parameter(self, "in_proj_bias", (3 * embed_dim,), device, dtype, wanted=bias)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        for name in ("bias_k", "bias_v"):
            add_parameter(self, name, (1, 1, embed_dim), device, dtype, wanted=add_bias_kv)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        weights = (self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        for fill, parameters in (
            (init.xavier_uniform_, weights),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for parameter in parameters:
                if parameter is not None:
                    fill(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result and the attention weights. `is_causal` only describes `attn_mask`."""
        self._check_inputs(query, key, value)
        if is_causal and attn_mask is None:
            raise errors.runtime(_NAME, "is_causal is only a hint, and needs an attn_mask")
        q, k, v = map(self._split_heads, self._project(query, key, value))
        mask = self._mask(attn_mask, key_padding_mask, q, k.size(2), batched=query.ndim == 3)
        k, v, mask = self._with_extra_keys(k, v, mask)

        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            scores = (q / math.sqrt(self.head_dim)) @ k.mT
            weights = F.dropout((scores if mask is None else scores + mask).softmax(-1), dropout)
            heads = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
        else:
            heads = F.scaled_dot_product_attention(q, k, v, mask, dropout)

        out = F.linear(
            heads.permute(2, 0, 1, 3).flatten(2), self.out_proj.weight, self.out_proj.bias
        )
        if query.ndim == 2:
            return out.squeeze(1), None if weights is None else weights.squeeze(0)
        return out.transpose(0, 1) if self.batch_first else out, weights

    def _check_inputs(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        given = f"got query {query._shape}, key {key._shape} and value {value._shape}"
        if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
            raise errors.assertion(_NAME, f"the inputs must all be 2-d or all be 3-d; {given}")
        if query._shape[-1] != self.embed_dim:
            raise errors.assertion(_NAME, f"a query needs {self.embed_dim} features; {given}")
        if key._shape[:-1] != value._shape[:-1]:
            raise errors.assertion(_NAME, f"each key needs one value; {given}")
        batch = 0 if self.batch_first else 1
        if query.ndim == 3 and query._shape[batch] != key._shape[batch]:
            raise errors.shape(_NAME, f"the batch sizes differ; {given}")

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is None:
            weights = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        elif query is key is value:
            return F.linear(query, packed, bias).chunk(3, dim=-1)
        else:
            weights = packed.chunk(3)
        biases = [None] * 3 if bias is None else bias.chunk(3)
        return tuple(map(F.linear, (query, key, value), weights, biases))

    def _split_heads(self, x: Tensor) -> Tensor:
        """From the caller's layout to (batch, heads, length, head_dim)."""
        if x.ndim == 2:
            x = x.unsqueeze(0)
        elif not self.batch_first:
            x = x.transpose(0, 1)
        return x.unflatten(2, (self.num_heads, self.head_dim)).transpose(1, 2)

    def _mask(
        self, pairs: Tensor | None, padding: Tensor | None, q: Tensor, keys: int, batched: bool
    ) -> Tensor | None:
        """Both masks as one term to add to the scores, (batch, heads, queries, keys)."""
        batch, heads, queries, _ = q._shape
        total = None
        if pairs is not None:
            allowed = [(queries, keys), (batch * heads, queries, keys)]
            if pairs._shape not in allowed:
                problem = f"attn_mask needs shape {allowed[0]} or {allowed[1]}, got {pairs._shape}"
                raise errors.shape(_NAME, problem)
            total = _as_term(pairs if pairs.ndim == 2 else pairs.unflatten(0, (batch, heads)), q)
        if padding is not None:
            wanted = (batch, keys) if batched else (keys,)
            if padding._shape != wanted:
                problem = f"key_padding_mask needs shape {wanted}, got {padding._shape}"
                raise errors.assertion(_NAME, problem)
            term = _as_term(padding.reshape(batch, 1, 1, keys), q)
            total = term if total is None else total + term
        return total

    def _with_extra_keys(
        self, k: Tensor, v: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Append the learned and the zero key and value, which no mask hides."""
        extras = [] if self.bias_k is None else [(self.bias_k, self.bias_v)]
        if self.add_zero_attn:
            extras.append((k.new_zeros(self.embed_dim), v.new_zeros(self.embed_dim)))
        shape = (k.size(0), self.num_heads, 1, self.head_dim)
        for extra_key, extra_value in extras:
            k = cat([k, extra_key.view(shape[1:]).expand(shape)], dim=2)
            v = cat([v, extra_value.view(shape[1:]).expand(shape)], dim=2)
            mask = None if mask is None else F.pad(mask, (0, 1))
        return k, v, mask


def _as_term(mask: Tensor, like: Tensor) -> Tensor:
    if mask.is_floating_point():
        return mask
    if mask.dtype is not dtypes.bool_:
        raise errors.assertion(_NAME, f"a mask must be bool or floating point, not {mask.dtype}")
    return like.new_zeros(()).masked_fill(mask, -math.inf)
