"""Attributes that PyTorch's layers rely on and ours do without.

Unpickling runs no `__init__`, so a whole model works in PyTorch only if its file has them.
"""

from typing import Any

from reftorch import nn
from reftorch.nn.modules.conv import _ConvNd, margins


def pytorch_attributes(layer: nn.Module) -> dict[str, Any]:
    match layer:
        case _ConvNd():
            padding = margins(layer)
            return {"transposed": layer.transposed, "_reversed_padding_repeated_twice": padding}
        case nn.MultiheadAttention():
            is_packed = layer.kdim == layer.vdim == layer.embed_dim
            unset = [name for name in ("bias_k", "bias_v") if name not in layer._parameters]
            return {"_qkv_same_embed_dim": is_packed, **dict.fromkeys(unset)}
        case nn.TransformerEncoderLayer():
            return {"activation_relu_or_gelu": _activation_number(layer.activation)}
        case nn.ZeroPad1d() | nn.ZeroPad2d() | nn.ZeroPad3d():
            return {"value": 0.0}
    return {}


def _activation_number(activation: object) -> int:
    if activation is nn.functional.relu or isinstance(activation, nn.ReLU):
        return 1
    return 2 if activation is nn.functional.gelu or isinstance(activation, nn.GELU) else 0
