"""How a primitive adds its node to the graph, and what that node does in the backward pass.

A derivative is one rule for each input. A rule takes the gradient of the output, and whatever else
it names:

    lambda grad, other: grad * other

A name may be a parameter of the primitive, `out` for its result, or a parameter's name followed
by `_shape`. Only what the needed rules name is saved. Rules are written with operators, so they can
be differentiated in turn.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from reftorch.core.grad_mode import grad_mode
from reftorch.core.graph import AccumulateGrad, Edge, Edges, Gradients, Node
from reftorch.core.tensor import Tensor, alias

if TYPE_CHECKING:
    from reftorch.core.primitive import Primitive
    from reftorch.core.rules import Rule


def record(primitive: Primitive, args: tuple[Any, ...], out: Tensor) -> None:
    """Give `out` a node, with an edge to each input and the values that its rules will need."""
    rules = primitive.rules[out._dtype.kind]
    if not rules:
        return
    # A node that held `out` itself would be a reference cycle, so it holds an alias.
    output = alias(out) if primitive.saves_out else None
    values = (output,) + args  # noqa: RUF005
    edges: tuple[Edge | None, ...] = ()  # tuples, since lists would wake the cycle collector sooner
    saved: tuple[tuple[Any, ...], ...] = ()
    for rule in rules:
        x, edge = args[rule.input], None
        if isinstance(x, Tensor):
            edge = (x._view is None and x._edge) or gradient_edge(x)
        edges += (edge,)
        saved += (rule.pick(values) if edge is not None and rule.needs else (),)
    node = PrimitiveNode(primitive.node_name, edges)
    node.primitive, node.rules, node.saved = primitive, rules, saved
    if any(saved):
        node.holds_data = primitive.saves_inputs
        node.save(saved, None if output is None else {0: output})
    out._edge, out._requires_grad = Edge(node, 0, out), True


class PrimitiveNode(Node):
    """A node whose backward is one rule for each input."""

    __slots__ = ("primitive", "rules")
    primitive: Primitive
    rules: Sequence[Rule]

    def backward(self, grads: Gradients, needed: Edges) -> Gradients:
        results = []
        for rule, arguments, edge in zip(self.rules, self.unpack(), needed):
            results.append(None if edge is None else rule.function(grads[0], *arguments))
        if self.primitive.new_gradients:
            note_unshared(needed, results, grads)
        return results


def note_unshared(edges: Edges, results: Gradients, given: Gradients) -> None:
    """New gradients needn't be copied before a leaf, or the user, gets them."""
    for edge, grad in zip(edges, results):
        if edge is not None and grad is not None and grad is not given[0]:
            edge.node.unshared = weakref.ref(grad)


def gradient_edge(tensor: Tensor) -> Edge | None:
    """Where `tensor`'s gradient goes, or None if it needs none."""
    edge = tensor._edge if tensor._view is None else history(tensor)
    # A view made under no_grad follows its base in requires_grad, but gets no gradient.
    if edge is not None or not tensor._requires_grad:
        return edge
    # The node holds the leaf, so the leaf may only hold the node weakly.
    node = tensor._accumulator() if tensor._accumulator else None
    if node is None:
        node = AccumulateGrad(tensor)
        tensor._accumulator = weakref.ref(node)
    return Edge(node, 0, tensor)


def history(tensor: Tensor) -> Edge | None:
    """The edge to the node that made `tensor`, or None for a leaf."""
    if tensor._view is not None:
        tensor._view.catch_up(tensor)
    return tensor._edge


def set_history(tensor: Tensor, node: Node, output: int = 0) -> None:
    """Declare `tensor` to be an output of `node`, in place of any history that it had."""
    old, tensor._edge, tensor._requires_grad = tensor._edge, Edge(node, output, tensor), True
    if old is not None and old.node.hooks is not None:
        old.node.hooks.pass_on_retained(old.output, tensor._edge)


def will_record(*values: object) -> bool:
    """Whether an operator on these arguments goes into the graph."""
    if grad_mode.is_enabled:
        for x in values:
            if isinstance(x, Tensor) and (
                x._requires_grad or (x._view is not None and x._view.base._requires_grad)
            ):
                return True
    return False
