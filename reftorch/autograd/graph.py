"""Choosing how the graph keeps the tensors that backward will need."""

import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from reftorch.base import errors
from reftorch.base.interrupts import restoring
from reftorch.base.names import explain_missing
from reftorch.core.grad_mode import GradMode, grad_mode
from reftorch.core.graph import Edge, Node, with_edge
from reftorch.core.modes import Mode
from reftorch.core.record import gradient_edge
from reftorch.core.tensor import Tensor

__all__ = ["Node", "save_on_cpu", "saved_tensors_hooks"]


class saved_tensors_hooks(Mode):
    """In this block operators keep `pack_hook(tensor)`, which backward hands to `unpack_hook`."""

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def on_record(self, node: Node) -> None:
        # The innermost block hears of a node first, and leaves no tensors for the others.
        if node.versions:
            node.saved = PackedArguments(node, self)
            node.saved_outputs, node.versions = None, ()


class save_on_cpu(saved_tensors_hooks):
    """In this block operators keep their tensors on the cpu. The arguments are hints."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(lambda x: (x.cpu(), x.device), lambda kept: kept[0].to(kept[1]))


class Packed(NamedTuple):
    form: Any  # what the hook made of the tensor
    history: Edge | int | None  # a number is one of the node's own outputs


class PackedArguments:
    """What a node saved, with each tensor packed once. Writes to them are the hooks' business."""

    @restoring(grad_mode)
    def __init__(self, node: Node, hooks: saved_tensors_hooks) -> None:
        self._node, self._unpack_hook = weakref.ref(node), hooks.unpack_hook
        outputs = {id(output): position for position, output in (node.saved_outputs or {}).items()}
        saved = list(node.saved or ())
        self._packed: dict[int, Packed] = {}
        for x in (x for arguments in saved for x in arguments if isinstance(x, Tensor)):
            if id(x) not in self._packed:
                history = outputs[id(x)] if id(x) in outputs else gradient_edge(x)
                with GradMode(False):
                    self._packed[id(x)] = Packed(hooks.pack_hook(x), history)
        self.arguments = [
            [self._packed[id(x)] if isinstance(x, Tensor) else x for x in arguments]
            for arguments in saved
        ]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        tensors = {id(packed): self._unpacked(packed) for packed in self._packed.values()}
        return iter([tuple([tensors.get(id(x), x) for x in each]) for each in self.arguments])

    def _unpacked(self, packed: Packed) -> Tensor:
        values, node = self._unpack_hook(packed.form), self._node()
        if not isinstance(values, Tensor):
            raise errors.wrong_type("saved_tensors_hooks", "what is unpacked", "a Tensor", values)
        if isinstance(packed.history, int):
            assert node is not None
            return with_edge(values, Edge(node, packed.history, values))
        return with_edge(values, packed.history)


__getattr__ = explain_missing(__name__)
