"""Multi-head attention."""

from reftorch.base import errors
from reftorch.base.dtypes import DType
from reftorch.core.device import DeviceLike
from reftorch.core.tensor import Tensor
from reftorch.nn import init
from reftorch.nn.functional.multihead import Heads, check_heads
from reftorch.nn.modules.linear import NonDynamicallyQuantizableLinear
from reftorch.nn.modules.module import Module
from reftorch.nn.modules.weights import add_parameter


class MultiheadAttention(Module):
    """Projects queries, keys and values, lets each head attend, and mixes the heads' results.

    Inputs are (length, batch, features), or (batch, length, features) if `batch_first`, or have
    no batch. In its masks, unlike those of `scaled_dot_product_attention`, True means "ignore".
    """

    batch_first = False  # a default for older pickles, which lack it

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
            problem = f"{embed_dim=} and {num_heads=} must be positive"
            raise errors.value("MultiheadAttention", problem)
        check_heads(embed_dim, num_heads)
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
        separate = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        heads = Heads(
            embed_dim=self.embed_dim,
            count=self.num_heads,
            in_weights=self.in_proj_weight if separate[0] is None else separate,
            in_bias=self.in_proj_bias,
            out_weight=self.out_proj.weight,
            out_bias=self.out_proj.bias,
            bias_k=self.bias_k,
            bias_v=self.bias_v,
            add_zero_attn=self.add_zero_attn,
            dropout_p=self.dropout if self.training else 0.0,
            batch_first=self.batch_first,
        )
        masks = key_padding_mask, attn_mask
        out, weights = heads.attend(
            query, key, value, *masks, need_weights, average_attn_weights, is_causal
        )
        # PyTorch's kernel for inference gives a contiguous result, so programs `view` it.
        inferring = not self.training and not out.requires_grad and query is key is value
        return out.contiguous() if inferring else out, weights
