"""What a node of the graph keeps for backward, in words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reftorch.autograd.function import FunctionNode
from reftorch.autograd.graph import Packed, PackedArguments
from reftorch.core.graph import Node
from reftorch.core.joint_rules import JointNode
from reftorch.core.record import PrimitiveNode
from reftorch.core.tensor import Tensor
from reftorch.explain.words import described, numbers


def saved_by(node: Node, names: Mapping[Tensor, str]) -> list[str]:
    """A line for each tensor or number that it holds. Shapes and settings are left out."""
    if not isinstance(node, PrimitiveNode | JointNode | FunctionNode):
        return []
    if node.saved is None:
        return ["freed by backward"]
    # Unpacking may run the user's code, at any cost.
    saved = node.saved.arguments if isinstance(node.saved, PackedArguments) else node.saved
    pairs = zip(_parameters(node), saved)
    kept = {label: x for parameters, values in pairs for label, x in _labelled(parameters, values)}
    shown = {
        label: x
        for label, x in kept.items()
        if isinstance(x, Tensor | Packed | float | complex) or (type(x) is int and label != "dim")
    }
    return [f"{label} = {_value(node, label, x, names)}" for label, x in shown.items()]


def _parameters(node: Node) -> list[Sequence[str]]:
    """For each of the node's rules, the names of what it saves."""
    if isinstance(node, PrimitiveNode):
        return [rule.needs for rule in node.rules]
    return [node.rule.needs if isinstance(node, JointNode) else ["*saved_tensors"]]


def _labelled(parameters: Sequence[str], values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for position, (name, value) in enumerate(zip(parameters, values)):
        if name.startswith("*"):
            yield from ((f"{name[1:]}[{n}]", x) for n, x in enumerate(values[position:]))
        else:
            yield name, value


def _value(node: Node, label: str, saved: Any, names: Mapping[Tensor, str]) -> str:
    if isinstance(saved, Packed):
        return "packed away"
    if not isinstance(saved, Tensor):
        return numbers(saved)
    name = names.get(saved, label)
    text = described(saved) if name == label else name  # `x = x` would say nothing
    is_overwritten = any(x is saved and x._version != version for x, _, version in node.versions)
    return f"{text}, overwritten since" if is_overwritten else text
