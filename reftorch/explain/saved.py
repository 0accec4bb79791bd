"""What a node of the graph keeps for backward, in words."""

from collections.abc import Mapping
from typing import Any

from reftorch.autograd.function import FunctionNode
from reftorch.core.graph import Node
from reftorch.core.history import OperatorNode, PackedTensor, SavedTensor
from reftorch.core.tensor import Tensor
from reftorch.explain.words import described, numbers


def saved_by(node: Node, names: Mapping[Tensor, str]) -> list[str]:
    """A line for each tensor or number that it holds. Shapes and settings are left out."""
    if not isinstance(node, OperatorNode | FunctionNode):
        return []
    if node.saved is None:
        return ["freed by backward"]
    kept = node.saved if isinstance(node.saved, dict) else {"saved_tensors": node.saved}
    lines = []
    for name, value in kept.items():
        if isinstance(value, list):
            parts = {f"{name}[{position}]": part for position, part in enumerate(value)}
        else:
            parts = {name: value}
        for label, part in parts.items():
            if isinstance(part, SavedTensor | float) or type(part) is int:
                lines.append(f"{label} = {_value(label, part, names)}")
    return lines


def _value(label: str, saved: Any, names: Mapping[Tensor, str]) -> str:
    if isinstance(saved, PackedTensor):  # unpacking may run the user's code, at any cost
        return "packed away"
    if not isinstance(saved, SavedTensor):
        return numbers(saved)
    name = names.get(saved.tensor, label)
    text = described(saved.tensor) if name == label else name  # `x = x` would say nothing
    return text if saved.tensor._version == saved.version else f"{text}, overwritten since"
