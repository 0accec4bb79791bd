"""A tensor's place in the graph, and how an operator adds its node.

An operator's derivative is one rule for each input. A rule takes the gradient of the output,
and whatever else it names:

    lambda grad, other: grad * other

A name may be a parameter of the operator, `out` for its result, or a parameter's name followed
by `_shape`. Only the values that the needed rules name are saved. Rules that name `notes` share a
new dict in each backward pass, where one can leave a result for the next.

The same rule serves complex numbers: `autograd/engine.py` adds the conjugates.
"""

import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from reftorch.base import errors
from reftorch.core.grad_mode import GradMode, mode
from reftorch.core.graph import AccumulateGrad, Edge, Gradients, Node, clock
from reftorch.core.tensor import Tensor, alias
from reftorch.diagnostics.graph_errors import already_freed, overwritten


def will_record(*values: object) -> bool:
    """Whether an operator on these arguments goes into the graph."""
    if mode.recording:
        for value in values:
            if isinstance(value, Tensor) and (value._requires_grad or value.requires_grad):
                return True
    return False


def history(tensor: Tensor) -> Edge | None:
    """The edge to the node that made `tensor`, or None for a leaf."""
    if tensor._view is not None:
        tensor._view.catch_up(tensor)
    return tensor._edge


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


def watched_edge(action: str, tensor: Tensor) -> Edge:
    """Where to look out for `tensor`'s gradient, even if none will ever come."""
    if not tensor.requires_grad:
        raise errors.autograd(f"cannot {action} a tensor that does not require grad")
    return gradient_edge(tensor) or Edge(AccumulateGrad(tensor), 0, tensor)


def set_history(tensor: Tensor, node: Node, output: int = 0) -> None:
    """Declare `tensor` to be an output of `node`, in place of any history that it had."""
    old = tensor._edge
    if old is not None and retains_grad(tensor):
        assert old.node.retained is not None
        node.retained = {**(node.retained or {}), output: old.node.retained.pop(old.output)}
    tensor._edge = Edge(node, output, tensor)
    tensor._requires_grad = True


def retains_grad(tensor: Tensor) -> bool:
    """Whether backward fills in `.grad` for this tensor, which is not a leaf."""
    edge = tensor._edge
    return edge is not None and edge.output in (edge.node.retained or ())


class SavedTensor:
    """A tensor kept for backward, with its version at the time."""

    __slots__ = ("output", "tensor", "version")

    def __init__(self, tensor: Tensor, output: int | None = None) -> None:
        # A node that held its own output would be a cycle, so it holds an alias with no history.
        self.tensor = tensor if output is None else alias(tensor)
        self.output = output
        self.version = tensor._counter.count

    def check(self, node: Node) -> None:
        if self.tensor._counter.count != self.version:
            raise overwritten(node, self.tensor, self.version, self.output is not None)

    def unpack(self, node: Node) -> Tensor:
        self.check(node)
        if self.output is None:
            return self.tensor
        # Without its history back, a second derivative would take the output for a constant.
        tensor = alias(self.tensor)
        set_history(tensor, node, self.output)
        return tensor


class Packing(NamedTuple):
    """A way to save tensors in some other form: `unpack(pack(x))` has the values of x."""

    pack: Callable[[Tensor], Any]
    unpack: Callable[[Any], Tensor]


class _Packings(threading.local):
    stack: tuple[Packing, ...] = ()  # the last one is in force


packings = _Packings()


class PackedTensor(SavedTensor):
    """A tensor kept in whatever form a `Packing` gave it. Writes to it are that one's business."""

    __slots__ = ("edge", "packed", "packing")

    def __init__(self, tensor: Tensor, output: int | None, packing: Packing) -> None:
        self.output, self.packing = output, packing
        self.edge = gradient_edge(tensor) if output is None else None
        with GradMode(False):
            self.packed = packing.pack(tensor if output is None else alias(tensor))

    def check(self, node: Node) -> None:
        pass

    def unpack(self, node: Node) -> Tensor:
        values = self.packing.unpack(self.packed)
        if not isinstance(values, Tensor):
            raise errors.wrong_type("saved_tensors_hooks", "what is unpacked", "a Tensor", values)
        tensor = alias(values)
        tensor._edge = self.edge if self.output is None else Edge(node, self.output, tensor)
        tensor._requires_grad = tensor._edge is not None
        return tensor


def save(tensor: Tensor, output: int | None = None) -> SavedTensor:
    """Keep `tensor` for backward. `output` is its place among the outputs of the node, if any."""
    if packings.stack:
        return PackedTensor(tensor, output, packings.stack[-1])
    return SavedTensor(tensor, output)


class Rule(NamedTuple):
    function: Callable[..., Tensor | None]
    needs: tuple[str, ...] = ()  # the names of its parameters after `grad`


class OperatorNode(Node):
    """A node whose backward is one rule for each input."""

    holds_data = False  # whether `release` makes a second backward pass an error
    is_packed = False

    def __init__(
        self, name: str, edges: Sequence[Edge | None], rules: Sequence[Rule], saved: dict[str, Any]
    ) -> None:
        Node.__init__(self, name, edges)
        self.rules = rules
        self.saved: dict[str, Any] | None = saved

    def backward(self, grads: Gradients, needed: Sequence[bool]) -> Gradients:
        if self.saved is None:
            raise already_freed(self)
        saved = {**self.saved, "notes": {}} if "notes" in self.saved else self.saved
        if self.is_packed:  # unpacking may be costly, so rules that share a tensor share that too
            saved = {name: _opened(value, self) for name, value in saved.items()}
        results: list[Tensor | None] = []
        for (function, needs), wanted in zip(self.rules, needed):
            if not wanted:
                results.append(None)
                continue
            arguments = [grads[0]]
            for name in needs:
                arguments.append(_unpack(saved[name], self))
            results.append(function(*arguments))
        return results

    def check(self, root: Node) -> None:
        if self.saved is None:
            raise already_freed(self, root_is_newer=root.birth > self.freed_at)
        for value in self.saved.values():
            if type(value) is SavedTensor:
                value.check(self)
            elif type(value) is list:
                for saved in value:
                    saved.check(self)

    def release(self) -> None:
        if self.holds_data:
            self.saved, self.freed_at = None, next(clock)


def record(
    name: str, out: Tensor, rules: Mapping[str, Rule], arguments: Mapping[str, Any]
) -> OperatorNode:
    """Give `out` a node. `rules` is keyed by the names of the inputs among `arguments`."""
    edges: list[Edge | None] = []
    saved: dict[str, Any] = {}
    holds_data = False
    for input_name, rule in rules.items():
        value = arguments[input_name]
        edge = gradient_edge(value) if isinstance(value, Tensor) else None
        edges.append(edge)
        for need in rule.needs if edge else ():
            if need not in saved:
                saved[need] = kept = _save(need, out, arguments)
                holds_data = holds_data or need in rules or isinstance(kept, (SavedTensor, list))
    node = OperatorNode(name, edges, tuple(rules.values()), saved)
    node.holds_data = holds_data
    if packings.stack:
        node.is_packed = True
    if out.dtype.is_complex:
        node.is_holomorphic = True
    set_history(out, node)
    return node


def _save(name: str, out: Tensor, arguments: Mapping[str, Any]) -> Any:
    if name == "out":
        return save(out, output=0)
    if name == "notes":
        return None
    if name not in arguments:
        return arguments[name.removesuffix("_shape")]._shape
    value = arguments[name]
    if type(value) is list:  # lists are of tensors; other sequences come as tuples
        return [save(tensor) for tensor in value]
    return save(value) if isinstance(value, Tensor) else value


def _opened(value: Any, node: Node) -> Any:
    if type(value) is list:
        return [_opened(saved, node) for saved in value]
    return SavedTensor(value.unpack(node)) if type(value) is PackedTensor else value


def _unpack(value: Any, node: Node) -> Any:
    if type(value) is SavedTensor:
        if mode.recording:
            return value.unpack(node)
        value.check(node)
        return value.tensor
    return [saved.unpack(node) for saved in value] if type(value) is list else value


def record_simple(name: str, out: Tensor, input: Tensor, rule: Callable[[Tensor], Any]) -> None:
    """Give `out` a node with one input, whose rule needs no tensor but the gradient."""
    set_history(out, OperatorNode(name, [gradient_edge(input)], [Rule(rule)], {}))
