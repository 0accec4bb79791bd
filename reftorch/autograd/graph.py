"""Choosing how the graph keeps the tensors that backward will need."""

from collections.abc import Callable
from typing import Any

from reftorch.base.names import explain_missing
from reftorch.core.graph import Node
from reftorch.core.history import Packing, packings
from reftorch.core.tensor import Tensor

__all__ = ["Node", "save_on_cpu", "saved_tensors_hooks"]


class saved_tensors_hooks:
    """In this block operators keep `pack_hook(tensor)`, which backward hands to `unpack_hook`."""

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        self._packing = Packing(pack_hook, unpack_hook)

    def __enter__(self) -> None:
        packings.stack = (*packings.stack, self._packing)

    def __exit__(self, *exception: object) -> None:
        packings.stack = packings.stack[:-1]


class save_on_cpu(saved_tensors_hooks):
    """In this block operators keep their tensors on the cpu. The arguments are hints."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(lambda x: (x.cpu(), x.device), lambda kept: kept[0].to(kept[1]))


__getattr__ = explain_missing(__name__)
