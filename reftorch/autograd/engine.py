"""The backward pass.

A node may run only when every use of its outputs has sent in its gradient. Nodes are younger
than their inputs, so going from the youngest to the oldest is always such an order.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from operator import attrgetter

from reftorch.autograd.anomaly import check_for_nan
from reftorch.base import errors, shapes
from reftorch.base.memory_format import contiguous_format
from reftorch.core import transfer
from reftorch.core.grad_mode import GradMode, mode
from reftorch.core.graph import AccumulateGrad, Edge, Gradients, Node, anomaly
from reftorch.core.history import history
from reftorch.core.modes import interception, run_node
from reftorch.core.tensor import Tensor, wrap
from reftorch.operators.reductions import unbroadcast

Inbox = dict[Node, list[Tensor | None]]  # for each node, the gradients of its outputs so far


def run_backward(
    roots: Sequence[Edge],
    seeds: Sequence[Tensor],
    retain_graph: bool,
    create_graph: bool,
    wanted: Sequence[Edge] | None,
    accumulate: bool,
) -> list[Tensor | None]:
    """Send `seeds` back from `roots`.

    With `wanted` edges, return their gradients and run only the nodes that lead to them.
    With `accumulate`, add to the `.grad` of every leaf that is reached.
    """
    order = topological_order(edge.node for edge in roots)
    targets = {edge.node for edge in wanted or ()}
    needs = _needed_edges(order, None if wanted is None else targets)
    for node, needed in reversed(needs.items()):
        if True in needed:
            node.check(order[0])
    inbox: Inbox = {}
    captured: Inbox = {}
    unshared: dict[Node, Tensor] = {}  # gradients on their way to a leaf, that nothing else holds
    with GradMode(create_graph):
        for root, seed in zip(roots, seeds):
            _deliver(inbox, root, seed)
        for node, needed in reversed(needs.items()):
            grads = inbox.pop(node, None)
            if grads is None:
                continue
            if node.hooks or node.retained:
                _run_hooks(node, grads)
            if node in targets:
                captured[node] = grads
            if True in needed or (accumulate and isinstance(node, AccumulateGrad)):
                if interception.observers:
                    results = run_node(node, grads, partial(_backward, node, grads, needed))
                else:
                    results = _backward(node, grads, needed, unshared.pop(node, None))
                if anomaly.is_on:
                    check_for_nan(node, results)
                for edge, need, grad in zip(node.edges, needed, results):
                    if need and edge is not None and grad is not None:
                        _deliver(inbox, edge, grad)
                        if node.makes_new_gradients and grad is not grads[0] and _ends_unseen(edge):
                            unshared[edge.node] = grad
                if not retain_graph:
                    node.release()
    return [captured[e.node][e.output] if e.node in captured else None for e in wanted or ()]


def _ends_unseen(edge: Edge) -> bool:
    """Whether what goes along `edge` is seen by nothing but a leaf's `.grad`."""
    is_watched = edge.node.hooks or interception.observers or mode.recording
    return isinstance(edge.node, AccumulateGrad) and not is_watched


def _backward(
    node: Node, grads: Gradients, needed: Sequence[bool], unshared: Tensor | None = None
) -> Gradients:
    """Run a node, whose rule may be written as for real numbers.

    A complex gradient is dL/d(real) + i * dL/d(imag), so that descent subtracts it as usual. Where
    a rule says `grad * slope`, that calls for `grad * conj(slope)`, or `conj(conj(grad) * slope)`.
    """
    if isinstance(node, AccumulateGrad):
        if grads[0] is not None:
            _accumulate(node.variable, grads[0], is_shared=grads[0] is not unshared)
        return ()
    if not node.is_holomorphic:
        return node.backward(grads, needed)
    return _conjugates(node.backward(_conjugates(grads), needed))


def _conjugates(grads: Gradients) -> Gradients:
    return [None if grad is None else grad.conj() for grad in grads]


def topological_order(roots: Iterable[Node]) -> list[Node]:
    """Every node behind `roots`, each before the nodes that it points to."""
    seen = set(roots)
    waiting = list(seen)
    while waiting:
        for edge in waiting.pop().edges:
            if edge is not None and edge.node not in seen:
                seen.add(edge.node)
                waiting.append(edge.node)
    return sorted(seen, key=attrgetter("birth"), reverse=True)


def _needed_edges(order: Sequence[Node], targets: set[Node] | None) -> dict[Node, list[bool]]:
    """The nodes that lead to a target, oldest first, and which of their edges do. None is all."""
    needs: dict[Node, list[bool]] = {}
    for node in reversed(order):
        needed = [edge is not None and edge.node in needs for edge in node.edges]
        if True in needed or targets is None or node in targets:
            needs[node] = needed
    return needs


def _deliver(inbox: Inbox, edge: Edge, grad: Tensor) -> None:
    """Add `grad` to what has arrived along `edge`. A tensor used twice gets both gradients."""
    grad = _fitted(grad, edge)
    grads = inbox.get(edge.node)
    if grads is None:
        grads = inbox[edge.node] = [None] * edge.node.output_count
    earlier = grads[edge.output]
    grads[edge.output] = grad if earlier is None else earlier + grad


def _fitted(grad: Tensor, edge: Edge) -> Tensor:
    """Undo what the forward pass did to an operand: broadcasting, promotion and moving."""
    if grad._shape != edge.shape:
        if not shapes.stretches_to(edge.shape, grad._shape):
            raise errors.autograd(
                f"a gradient of shape {grad._shape} was returned for a tensor of shape {edge.shape}"
            )
        grad = unbroadcast(grad, edge.shape)
    if grad.dtype is not edge.dtype or grad._backend is not edge.backend:
        grad = transfer.copy(grad, edge.dtype, edge.backend)
    return grad


def _run_hooks(node: Node, grads: list[Tensor | None]) -> None:
    """Let hooks see or replace the gradients, then show them to tensors that retain theirs."""
    for output, hooks in node.hooks.items() if node.hooks else ():
        for hook in list(hooks.values()):
            grad = grads[output]
            if grad is not None and (replacement := hook(grad)) is not None:
                grads[output] = _checked_replacement(grad, replacement)
    for output, reference in node.retained.items() if node.retained else ():
        tensor, grad = reference(), grads[output]
        if tensor is not None and grad is not None:
            _retain(tensor, grad)


def _checked_replacement(grad: Tensor, new: object) -> Tensor:
    if not isinstance(new, Tensor):
        raise errors.wrong_type("register_hook", "a hook's result", "a Tensor or None", new)
    if (new._shape, new.dtype, new._backend) != (grad._shape, grad.dtype, grad._backend):
        raise errors.autograd("a hook has changed the shape, dtype or device of a gradient")
    return new


def _retain(tensor: Tensor, grad: Tensor) -> None:
    """Add to the `.grad` of a tensor that is not a leaf."""
    if tensor._grad is None:
        tensor._grad = grad.clone(memory_format=contiguous_format)
    else:
        tensor._grad = tensor._grad + grad


def _accumulate(leaf: Tensor, grad: Tensor, is_shared: bool) -> None:
    """Add to `leaf.grad`."""
    if history(leaf) is not None:
        raise errors.autograd("a leaf has been overwritten, through its base, since it was used")
    if not leaf._requires_grad:  # it was frozen after the forward pass
        return
    if grad._shape != leaf._shape:
        shapes_then_and_now = f"from {grad._shape} to {leaf._shape}"
        raise errors.autograd(f"a leaf's shape has changed {shapes_then_and_now} since it was used")
    if leaf._grad is None:
        # A gradient may go to several tensors, and then each needs a copy of its own.
        if is_shared or grad.dtype is not leaf.dtype or grad._backend is not leaf._backend:
            grad = transfer.copy(grad, leaf.dtype, leaf._backend)
        else:
            grad = wrap(grad._array, grad.dtype, grad._backend)
        strides = leaf._strides if leaf._strides and leaf._layout.is_dense() else None
        leaf._grad, grad._strides, grad._storage.strides = grad, strides, strides
    elif mode.recording:
        leaf._grad = leaf._grad + grad.to(leaf._grad)
    else:
        leaf._grad.add_(transfer.move(grad, leaf._grad._backend))
