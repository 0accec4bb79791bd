"""Embeddings. PyTorch keeps them in a file of this name, where pickles look for them."""

from typing import Self

from reftorch.base import errors
from reftorch.base.dtypes import DType
from reftorch.core.device import DeviceLike
from reftorch.core.tensor import Tensor
from reftorch.nn import functional as F
from reftorch.nn import init
from reftorch.nn.functional.embedding import padding_row
from reftorch.nn.modules.module import Module
from reftorch.nn.modules.printing import settings
from reftorch.nn.parameter import Parameter
from reftorch.operators.creation import empty

_USUAL = {
    "padding_idx": None,
    "max_norm": None,
    "norm_type": 2,
    "scale_grad_by_freq": False,
    "sparse": False,
}


class Embedding(Module):
    """A learned vector for each integer. The one at `padding_idx` starts at 0 and isn't trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = shape = num_embeddings, embedding_dim
        self.padding_idx = padding_row(padding_idx, num_embeddings)
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        table = empty(shape, device=device, dtype=dtype) if _weight is None else _weight
        if table._shape != shape:
            raise errors.assertion("Embedding", f"expected shape {shape}, got {table._shape}")
        self.weight = Parameter(table, requires_grad=not _freeze)
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A layer that looks up the rows of `embeddings`."""
        if embeddings.ndim != 2:
            raise errors.assertion("Embedding", f"expected a matrix, got {embeddings._shape}")
        rows, width = embeddings._shape
        options = (padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
        return cls(rows, width, *options, _weight=embeddings, _freeze=freeze)

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx].zero_()

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(input, self.weight, **{name: getattr(self, name) for name in _USUAL})

    def extra_repr(self) -> str:
        unusual = [settings(self, n) for n, value in _USUAL.items() if getattr(self, n) != value]
        return ", ".join([str(self.num_embeddings), str(self.embedding_dim), *unusual])
