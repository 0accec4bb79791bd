"""The transformer: attention and feed-forward blocks, each with a residual connection.

Sequences are (length, batch, features), or have their batch first, or have none. In masks, True
means "ignore". An `is_causal` argument only describes a mask, which must still be passed.
"""

import copy
import functools
import math
from collections.abc import Callable

from reftorch.amp.autocast_mode import current_settings
from reftorch.base import errors
from reftorch.base.dtypes import DType
from reftorch.core.device import DeviceLike
from reftorch.core.record import will_record
from reftorch.core.tensor import Tensor
from reftorch.nn import functional as F
from reftorch.nn import init
from reftorch.nn.functional.multihead import additive, order_hint
from reftorch.nn.modules.activation import GELU, ReLU
from reftorch.nn.modules.attention import MultiheadAttention
from reftorch.nn.modules.container import ModuleList
from reftorch.nn.modules.dropout import Dropout
from reftorch.nn.modules.linear import Linear
from reftorch.nn.modules.module import Module
from reftorch.nn.modules.normalization import LayerNorm
from reftorch.operators.creation import arange, full

Block = Callable[[Tensor], Tensor]
Mask = Tensor | None

_ACTIVATIONS: dict[str, Block] = {"relu": F.relu, "gelu": F.gelu}


class _TransformerLayer(Module):
    """One or two attention blocks and a feed-forward block, each with a norm and a dropout."""

    norm_first = False  # a default for older pickles, which lack it
    __attentions__: tuple[str, ...]
    linear2: Block
    norm1: Block
    norm2: Block
    dropout1: Block
    dropout2: Block

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Block = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in _ACTIVATIONS:
            problem = f"activation must be 'relu', 'gelu' or a function, not {activation!r}"
            raise errors.runtime(type(self).__name__, problem)
        for name in self.__attentions__:
            attention = MultiheadAttention(
                d_model, nhead, dropout, bias, batch_first=batch_first, device=device, dtype=dtype
            )
            self.add_module(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, bias, device, dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, device, dtype)
        blocks = range(1, len(self.__attentions__) + 2)
        for block in blocks:
            norm = LayerNorm(d_model, layer_norm_eps, bias=bias, device=device, dtype=dtype)
            self.add_module(f"norm{block}", norm)
        for block in blocks:
            self.add_module(f"dropout{block}", Dropout(dropout))
        self.norm_first = norm_first
        self.activation = _ACTIVATIONS[activation] if isinstance(activation, str) else activation

    # Subclasses in the wild call and replace the methods named `_*_block`, so those are PyTorch's.

    def _sa_block(
        self, x: Tensor, attn_mask: Mask, key_padding_mask: Mask, is_causal: bool = False
    ) -> Tensor:
        out = _attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal)
        return self.dropout1(out)


def _residual(layer: _TransformerLayer, x: Tensor, norm: Block, block: Block) -> Tensor:
    return x + block(norm(x)) if layer.norm_first else norm(x + block(x))


def _feed_forward(layer: _TransformerLayer, x: Tensor) -> Tensor:
    return layer.linear2(layer.dropout(layer.activation(layer.linear1(x))))


def _attend(
    attention: Module, x: Tensor, source: Tensor, mask: Mask, padding: Mask, is_causal: bool
) -> Tensor:
    masks = {"attn_mask": mask, "key_padding_mask": padding}
    out: Tensor = attention(x, source, source, **masks, need_weights=False, is_causal=is_causal)[0]
    return out


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention, and then a feed-forward block."""

    __attentions__ = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool = False,
    ) -> Tensor:
        own = src_mask, src_key_padding_mask
        x = _residual(self, src, self.norm1, lambda x: self._sa_block(x, *own, is_causal=is_causal))
        return _residual(self, x, self.norm2, self._ff_block)

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout2(_feed_forward(self, x))


class TransformerDecoderLayer(_TransformerLayer):
    """Self-attention, cross-attention to the encoder's `memory`, and a feed-forward block."""

    __attentions__ = ("self_attn", "multihead_attn")
    norm3: Block
    dropout3: Block

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        own = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        across = memory_mask, memory_key_padding_mask, memory_is_causal
        x = _residual(self, tgt, self.norm1, lambda x: self._sa_block(x, *own))
        x = _residual(self, x, self.norm2, lambda x: self._mha_block(x, memory, *across))
        return _residual(self, x, self.norm3, self._ff_block)

    def _mha_block(
        self,
        x: Tensor,
        mem: Tensor,
        attn_mask: Mask,
        key_padding_mask: Mask,
        is_causal: bool = False,
    ) -> Tensor:
        out = _attend(self.multihead_attn, x, mem, attn_mask, key_padding_mask, is_causal)
        return self.dropout2(out)

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout3(_feed_forward(self, x))


def _clones(layer: Module, count: int) -> ModuleList:
    return ModuleList([copy.deepcopy(layer) for _ in range(count)])


def _causal(mask: Mask, hint: bool | None) -> bool:
    """The user's `is_causal`, or else whether the mask is the causal one."""
    if hint is not None or mask is None or mask.ndim != 2 or mask.is_meta:
        return bool(hint)
    future = Transformer.generate_square_subsequent_mask(len(mask), mask.device)
    return additive(mask, future.dtype).to(future.dtype).equal(future)


class TransformerEncoder(Module):
    """Copies of `encoder_layer`, which start with equal weights, and then an optional norm.

    With `enable_nested_tensor`, PyTorch skips the padding in inference, and returns zeros for it.
    That changes a mean over the positions, so this returns the same zeros in the same cases.
    """

    use_nested_tensor = False  # a default for older pickles, which lack it

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers, self.num_layers = _clones(encoder_layer, num_layers), num_layers
        self.norm = norm
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check
        self.use_nested_tensor = enable_nested_tensor and _can_skip_padding(encoder_layer)

    def forward(
        self,
        src: Tensor,
        mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        skipped = _skipped(self, src, src_key_padding_mask) if mask is None else None
        padding = src_key_padding_mask if skipped is None else skipped
        mask, padding = (x if x is None else additive(x, src.dtype) for x in (mask, padding))
        x, is_causal = src, _causal(mask, is_causal)
        for layer in self.layers:
            x = layer(x, src_mask=mask, src_key_padding_mask=padding, is_causal=is_causal)
        if skipped is not None:
            x = x.masked_fill(skipped.unsqueeze(-1), 0)
        return x if self.norm is None else self.norm(x)


def _skipped(encoder: TransformerEncoder, src: Tensor, padding: Mask) -> Mask:
    """The positions that PyTorch would leave out: padding at the ends of the sequences."""
    if padding is None or padding.is_meta or not encoder.use_nested_tensor:
        return None
    first = encoder.layers[0]
    if first.training or will_record(src, *first.parameters()) or current_settings().enabled:
        return None
    if src.ndim != 3 or padding._shape != src._shape[:2]:
        return None
    hidden = additive(padding, src.dtype) != 0
    ends = arange(hidden.size(1), device=hidden.device) >= (~hidden).sum(1, keepdim=True)
    return ends if not encoder.mask_check or ends.equal(hidden) else None


def _can_skip_padding(layer: Module) -> bool:
    """Whether PyTorch would take its fast path for this layer, which skips padded positions."""
    if not isinstance(layer, TransformerEncoderLayer) or layer.norm_first:
        return False
    attention, activation = layer.self_attn, layer.activation
    return (
        isinstance(attention, MultiheadAttention)
        and attention.batch_first
        and attention.in_proj_bias is not None
        and attention.num_heads % 2 == 0
        and (activation in _ACTIVATIONS.values() or isinstance(activation, (ReLU, GELU)))
    )


class TransformerDecoder(Module):
    """Copies of `decoder_layer`, which start with equal weights, and then an optional norm."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers, self.num_layers = _clones(decoder_layer, num_layers), num_layers
        self.norm = norm

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        x, tgt_is_causal = tgt, _causal(tgt_mask, tgt_is_causal)
        for layer in self.layers:
            x = layer(
                x,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=tgt_is_causal,
                memory_is_causal=memory_is_causal,
            )
        return x if self.norm is None else self.norm(x)


class Transformer(Module):
    """An encoder that reads `src`, and a decoder that reads `tgt` and the encoder's output."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Block = F.relu,
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        design = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps
        options = (*design, batch_first, norm_first, bias, device, dtype)
        norm = functools.partial(
            LayerNorm, d_model, layer_norm_eps, bias=bias, device=device, dtype=dtype
        )
        if custom_encoder is None:
            encoder_layer = TransformerEncoderLayer(*options)
            custom_encoder = TransformerEncoder(encoder_layer, num_encoder_layers, norm())
        if custom_decoder is None:
            decoder_layer = TransformerDecoderLayer(*options)
            custom_decoder = TransformerDecoder(decoder_layer, num_decoder_layers, norm())
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        _check_inputs(self, src, tgt)
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        out: Tensor = self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )
        return out

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: DeviceLike | None = None, dtype: DType | None = None
    ) -> Tensor:
        """The causal mask: -inf above the diagonal, and 0 elsewhere."""
        return full((sz, sz), -math.inf, dtype=dtype, device=device).triu(1)


def _check_inputs(model: Transformer, src: Tensor, tgt: Tensor) -> None:
    batch = 0 if model.batch_first else 1
    if src.ndim == 3 and src.size(batch) != tgt.size(batch):
        swapped = src.size(1 - batch) == tgt.size(1 - batch)
        hints = [order_hint(model.batch_first)] if swapped else []
        raise errors.shape("Transformer", "src and tgt must have equal batch sizes", *hints)
    if not src.size(-1) == tgt.size(-1) == model.d_model:
        embed = f"pass token ids through nn.Embedding(vocabulary, {model.d_model}) first"
        hints = [] if src.is_floating_point() and tgt.is_floating_point() else [embed]
        problem = f"src and tgt must have d_model={model.d_model} features"
        raise errors.shape("Transformer", problem, *hints)
