"""Where `backward` ends: adding a gradient to a leaf's `.grad`."""

import functools
import threading
from collections.abc import Iterator, Sequence

from reftorch.autograd.engine import Backward, Step
from reftorch.base import errors
from reftorch.core import transfer
from reftorch.core.grad_mode import grad_mode
from reftorch.core.graph import AccumulateGrad, Edges, Gradients, Node
from reftorch.core.modes import modes
from reftorch.core.record import PrimitiveNode, history
from reftorch.core.tensor import Tensor

_updating = threading.RLock()  # several threads may run backward through the same parameters

Unshared = dict[Node, Tensor | None]  # gradients on their way to a leaf, that nothing else holds


def with_accumulation(steps: Sequence[Step]) -> Iterator[Step]:
    """`steps`, in which each leaf adds what reaches it to its `.grad`."""
    unshared: Unshared = {}
    for node, backward, needed in steps:
        if isinstance(node, AccumulateGrad):
            backward = functools.partial(_accumulate, node, unshared)
        elif backward and isinstance(node, PrimitiveNode) and node.primitive.new_gradients:
            backward = functools.partial(_noting_unshared, backward, unshared)
        yield node, backward, needed


def _noting_unshared(
    backward: Backward, unshared: Unshared, grads: Gradients, needed: Edges
) -> Gradients:
    results = backward(grads, needed)
    if modes.stack or grad_mode.is_enabled:  # a mode, or the new graph, may keep them
        return results
    for edge, grad in zip(needed, results):
        is_new = grad is not None and grad is not grads[0]
        if is_new and edge and isinstance(edge.node, AccumulateGrad) and edge.node.hooks is None:
            unshared[edge.node] = grad
    return results


def _accumulate(
    node: AccumulateGrad, unshared: Unshared, grads: Gradients, needed: Edges
) -> Gradients:
    leaf, (grad,) = node.variable, grads
    if history(leaf) is not None:
        raise errors.autograd("a leaf has been overwritten, through its base, since it was used")
    if grad is None or not leaf._requires_grad:  # it was frozen after the forward pass
        return ()
    if grad._shape != leaf._shape:
        shapes_then_and_now = f"from {grad._shape} to {leaf._shape}"
        raise errors.autograd(f"a leaf's shape has changed {shapes_then_and_now} since it was used")
    with _updating:
        if leaf._grad is None:
            leaf._grad = _first_gradient(leaf, grad, is_shared=grad is not unshared.pop(node, None))
        elif grad_mode.is_enabled:
            leaf._grad = leaf._grad + grad.to(leaf._grad)
        else:
            leaf._grad.add_(transfer.move(grad, leaf._grad._backend))
    return ()


def _first_gradient(leaf: Tensor, grad: Tensor, is_shared: bool) -> Tensor:
    """A gradient may go to several tensors, and then each needs a copy of its own."""
    strides = leaf._strides if leaf._strides and leaf._layout.is_dense() else None
    if is_shared or grad._dtype is not leaf._dtype or grad._backend is not leaf._backend:
        grad = transfer.copy(grad, leaf._dtype, leaf._backend)
    return grad if grad._strides == strides else transfer.with_strides(grad, strides)
