"""A quicker way through an ordinary backward pass, in which nothing watches and nothing records.

A pointwise rule is a formula, and a formula needs only arrays. So from one pointwise node to the
next, a gradient travels as a bare array. It becomes a tensor when it reaches any other node, which
`run_backward` then handles. The results are the very same.
"""

import weakref
from collections.abc import Collection, Sequence
from typing import Any

from reftorch.autograd.engine import Inbox, Step, deliver, run_backward
from reftorch.compute.formula import Array, identity, plus
from reftorch.core.graph import Edge, Edges, Node
from reftorch.core.record import PrimitiveNode
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.evaluate import evaluate

# A node's gradient is here or in the inbox, never in both. The bool says if its memory is its own.
Bare = dict[Node, tuple[Array, Edge, bool]]


def run_backward_on_arrays(
    steps: Sequence[Step], inbox: Inbox, targets: Collection[Node], retain_graph: bool
) -> None:
    bare: Bare = {}
    may_have_written = False  # until then, the checks that were made with the plan still hold
    for step in steps:
        node, backward, needed = step
        # A node that a user has looked at has another class, and may have another `backward`.
        is_pointwise = type(node) is PrimitiveNode and node.rules[0].formula is not None
        is_plain = is_pointwise and node.hooks is None and type(node.saved) is list
        if is_plain and backward is not None and node not in targets:
            if node in bare or node in inbox:
                if may_have_written:
                    node.check()
                _run_formulas(node, needed, bare, inbox)
                if node.holds_data and not retain_graph:
                    node.release()
            continue
        if bare:
            _into_inbox(node, bare, inbox)
            for edge in needed:
                if edge is not None:
                    _into_inbox(edge.node, bare, inbox)
        run_backward((step,), inbox, targets, retain_graph)
        may_have_written = True


def _run_formulas(node: Any, needed: Edges, bare: Bare, inbox: Inbox) -> None:
    """`PrimitiveNode.backward` and then `deliver`, for arrays."""
    if node in bare:
        grad, arrival, _ = bare.pop(node)
        shape, dtype, backend = arrival.shape, arrival.dtype, arrival.backend
    else:
        tensor: Any = inbox.pop(node)[0]
        grad, shape, dtype, backend = tensor._array, tensor._shape, tensor._dtype, tensor._backend
    position = -1
    for edge in needed:
        position += 1  # quicker than zip or enumerate, which matters here
        if edge is None:
            continue
        array, formula, arguments = grad, node.rules[position].formula, node.saved[position]
        is_new = formula is not identity
        if is_new:
            operands = [grad]
            for x in arguments:
                if type(x) is float:
                    operands.append(x)
                elif isinstance(x, Tensor) and x._dtype is dtype and x._backend is backend:
                    operands.append(x._cached if x._memory is None else x._array)
                else:
                    array = evaluate(formula, wrap(grad, dtype, backend), *arguments)._array
                    break
            else:
                array = backend.run_uniform(formula, operands, dtype)
        target = edge.node
        fits = edge.dtype is dtype and edge.backend is backend and edge.shape == shape
        if not fits or target.output_count > 1 or target in inbox:
            _into_inbox(target, bare, inbox)
            deliver(inbox, edge, wrap(array, dtype, backend))
        elif target in bare:
            bare[target] = backend.run_uniform(plus, [bare[target][0], array], dtype), edge, True
        else:
            bare[target] = array, edge, is_new


def _into_inbox(node: Node, bare: Bare, inbox: Inbox) -> None:
    if node in bare:
        array, edge, is_new = bare.pop(node)
        grad = wrap(array, edge.dtype, edge.backend)
        inbox[node], node.unshared = [grad], weakref.ref(grad) if is_new else None
