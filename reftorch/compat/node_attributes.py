"""Attributes of `autograd.graph.Node` that have been released, and that the core does without."""

from typing import Any

from reftorch.base.dtypes import Kind
from reftorch.core.graph import Node
from reftorch.core.record import PrimitiveNode


def retained(node: Node) -> Any:
    """For each output that retains its gradient, a weak reference to it."""
    return (node.hooks and node.hooks.retained) or None


def is_holomorphic(node: Node) -> bool:
    """Whether it has a complex result, and conjugates rules that were written for real numbers."""
    if not isinstance(node, PrimitiveNode):
        return False
    return node.rules is not node.primitive.rules[Kind.FLOAT]


def makes_new_gradients(node: Node) -> bool:
    """Whether each gradient is new memory, or else the one that it was given."""
    return isinstance(node, PrimitiveNode) and node.primitive.new_gradients


for _getter in (retained, is_holomorphic, makes_new_gradients):
    setattr(Node, _getter.__name__, property(_getter))
