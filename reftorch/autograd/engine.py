"""The backward pass.

A node may run only when every use of its outputs has sent in its gradient. Nodes are younger
than their inputs, so going from the youngest to the oldest is always such an order.
"""

import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from operator import attrgetter
from typing import Any

from reftorch.base import errors, shapes
from reftorch.core import transfer
from reftorch.core.graph import Edge, Edges, Gradients, Node
from reftorch.core.tensor import Tensor
from reftorch.operators.arithmetic import plain_add
from reftorch.operators.reductions import unbroadcast

Inbox = dict[Node, list[Tensor | None]]  # for each node, the gradients of its outputs so far
Backward = Callable[[Any, Gradients, Edges], Gradients]  # of a node
Step = tuple[Node, Backward | None, Edges]  # a node, what to run there, and the edges to follow


def run_backward(
    steps: Sequence[Step], inbox: Inbox, targets: Collection[Node], retain_graph: bool
) -> None:
    """Send the gradients in `inbox` back through the graph. Those of `targets` stay in it."""
    for node, backward, needed in steps:
        grads = inbox.get(node) if node in targets else inbox.pop(node, None)
        if grads is None:
            continue
        if node.hooks is not None:
            node.hooks.run(node, grads)
        if backward is None:
            continue
        for edge, grad in zip(needed, backward(node, grads, needed)):
            if edge is not None and grad is not None:
                deliver(inbox, edge, grad)
        if node.holds_data and not retain_graph:
            node.release()


def deliver(inbox: Inbox, edge: Edge, grad: Tensor) -> None:
    """Add `grad` to what has arrived along `edge`. A tensor used twice gets both gradients."""
    sent = grad
    if grad._shape != edge.shape:
        grad = _summed_to(edge.shape, grad)
    if grad._dtype is not edge.dtype or grad._backend is not edge.backend:
        grad = transfer.copy(grad, edge.dtype, edge.backend)  # undoes promotion and moves
    grads = inbox.get(edge.node)
    if grads is None:
        grads = inbox[edge.node] = [None] * edge.node.output_count
    if (earlier := grads[edge.output]) is not None:
        grad = plain_add(earlier, grad)
    if grad is not sent:
        edge.node.unshared = weakref.ref(grad)
    grads[edge.output] = grad


def _summed_to(shape: shapes.Shape, grad: Tensor) -> Tensor:
    """Undo broadcasting."""
    if not shapes.stretches_to(shape, grad._shape):
        raise errors.autograd(
            f"a gradient of shape {grad._shape} was returned for a tensor of shape {shape}"
        )
    return unbroadcast(grad, shape)


def plan(roots: Iterable[Node], targets: Collection[Node] | None) -> list[Step]:
    """The steps that lead from `roots` to `targets`, or to every leaf if that is None.

    Each node is checked now, so that a pass that is refused changes nothing.
    """
    order = topological_order(roots)
    steps: list[Step] = []
    dead_ends: set[Node] = set()
    for node in reversed(order):
        needed = node.edges
        if dead_ends:
            needed = [None if edge is None or edge.node in dead_ends else edge for edge in needed]
        if any(needed):
            if node.holds_data:
                node.check(order[0])
            steps.append((node, _own_backward, needed))
        elif targets is None or node in targets:
            steps.append((node, None, needed))
        else:
            dead_ends.add(node)
    return steps[::-1]


def _own_backward(node: Node, grads: Gradients, needed: Edges) -> Gradients:
    return node.backward(grads, needed)


def topological_order(roots: Iterable[Node]) -> list[Node]:
    """Every node behind `roots`, each before the nodes that it points to."""
    seen = set(roots)
    found = list(seen)
    for node in found:  # which grows as we go
        for edge in node.edges:
            if edge is not None and edge.node not in seen:
                seen.add(edge.node)
                found.append(edge.node)
    return sorted(found, key=attrgetter("birth"), reverse=True)
