"""A quicker way through an ordinary backward pass, in which nothing watches and nothing records.

A pointwise rule is a formula, and a formula needs only arrays. So from one pointwise node to the
next, a gradient travels as a bare array. It becomes a tensor when it reaches any other node, which
`run_backward` then handles. The results are the very same.
"""

import weakref
from collections.abc import Collection, Sequence
from typing import Any

from reftorch.autograd.engine import Inbox, Step, deliver, run_backward
from reftorch.base.dtypes import DType
from reftorch.base.shapes import Shape
from reftorch.compute.backend import Backend
from reftorch.compute.formula import Array, identity, plus
from reftorch.core.graph import Edges, Node
from reftorch.core.record import PrimitiveNode
from reftorch.core.tensor import Tensor, wrap
from reftorch.dispatch.evaluate import evaluate

# A node's gradient is here or in the inbox, never in both. The bool says if its memory is its own.
Bare = dict[Node, tuple[Array, Shape, DType, Backend, bool]]


def run_backward_on_arrays(
    steps: Sequence[Step], inbox: Inbox, targets: Collection[Node], retain_graph: bool
) -> None:
    bare: Bare = {}
    may_have_written = False  # until then, the checks that were made with the plan still hold
    for node, backward, needed in steps:
        if (
            # A node that a user has looked at has another class, and may have another `backward`.
            type(node) is PrimitiveNode
            and node.rules[0].formula is not None
            and node.hooks is None
            and type(node.saved) is tuple
            and backward is not None
            and node not in targets
        ):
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
        run_backward(((node, backward, needed),), inbox, targets, retain_graph)
        may_have_written = True


def _run_formulas(node: Any, needed: Edges, bare: Bare, inbox: Inbox) -> None:
    """`PrimitiveNode.backward` and then `deliver`, for arrays."""
    if node in bare:
        grad, shape, dtype, backend, _ = bare.pop(node)
    else:
        tensor: Any = inbox.pop(node)[0]
        grad, shape, dtype, backend = tensor._array, tensor._shape, tensor._dtype, tensor._backend
    position = -1
    for edge in needed:
        position += 1  # quicker than zip or enumerate, which matters here
        if edge is None:
            continue
        array, formula, target = grad, node.rules[position].formula, edge.node
        if formula is not identity:
            operands = [grad]
            for x in node.saved[position]:
                if isinstance(x, Tensor) and x._dtype is dtype and x._backend is backend:
                    operands.append(x._cached if x._memory is None else x._array)
                elif type(x) is float:
                    operands.append(x)
                else:
                    arguments = node.saved[position]
                    array = evaluate(formula, wrap(grad, dtype, backend), *arguments)._array
                    break
            else:
                array = backend.run_uniform(formula, operands, dtype)
        if (
            edge.dtype is not dtype
            or edge.backend is not backend
            or edge.shape != shape
            or target.output_count > 1
            or target in inbox
        ):
            _into_inbox(target, bare, inbox)
            deliver(inbox, edge, wrap(array, dtype, backend))
        elif target in bare:
            total = backend.run_uniform(plus, [bare[target][0], array], dtype)
            bare[target] = total, shape, dtype, backend, True
        else:
            bare[target] = array, shape, dtype, backend, array is not grad


def _into_inbox(node: Node, bare: Bare, inbox: Inbox) -> None:
    if node in bare:
        array, _, dtype, backend, is_new = bare.pop(node)
        grad = wrap(array, dtype, backend)
        inbox[node], node.unshared = [grad], weakref.ref(grad) if is_new else None
