"""The graph that backward walks: a node for each operation, and an edge for each tensor.

    x ──► mul ──► y ──► sum ──► loss            the forward pass

    AccumulateGrad ◄── MulBackward0 ◄── SumBackward0 ◄── loss.grad_fn

References only point backward, from a result to what it came from. So there are no cycles,
and a graph is freed as soon as its last tensor is dropped.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

from reftorch.base import frames
from reftorch.core.hooks import Hooks

if TYPE_CHECKING:
    from reftorch.core.tensor import Tensor

Gradients = Sequence["Tensor | None"]

clock = itertools.count()


class _Anomaly:
    """The settings of `autograd.detect_anomaly`."""

    is_on = False
    checks_nan = True


anomaly = _Anomaly()


class Edge:
    """Where a tensor's gradient goes: to one output of a node, in the tensor's shape and dtype."""

    __slots__ = ("backend", "dtype", "node", "output", "shape")

    def __init__(self, node: Node, output: int, tensor: Tensor) -> None:
        self.node = node
        self.output = output
        self.shape = tensor._shape
        self.dtype = tensor.dtype
        self.backend = tensor._backend


class Node:
    """One operation, seen backward. `edges` has an entry for each input, None if it needs none."""

    output_count = 1
    is_holomorphic = False  # whether it has a complex result, and a rule without conjugates
    makes_new_gradients = False  # whether each is new memory, or else the one it was given
    label: str | None = None  # what users see in place of its name; see dispatch/grad_fn_names.py
    line: frames.Line | None = None
    # Both are keyed by output, and are rare enough to be made on demand.
    hooks: dict[int, Hooks] | None = None
    retained: dict[int, weakref.ref[Tensor]] | None = None

    def __init__(self, name: str, edges: Sequence[Edge | None]) -> None:
        self._name = name
        self.edges = edges
        self.birth = next(clock)  # a node is always younger than the nodes it points to
        if anomaly.is_on:
            self.line = frames.user_line()

    def backward(self, grads: Gradients, needed: Sequence[bool]) -> Gradients:
        """The gradients of the `needed` inputs, from those of the outputs. None means zero."""
        raise NotImplementedError

    def check(self, root: Node) -> None:
        """Raise now if `backward` would, so that a refused pass from `root` changes nothing."""

    def release(self) -> None:
        """Let go of what was saved for `backward`."""

    def name(self) -> str:
        return self.label or self._name

    def shown(self) -> Node:
        """This node, for a user. Its class takes its name, since programs read the name there."""
        if type(self).__name__ != self.name():
            kind: type = type(self)
            self.__class__ = _named_class(kind, self.name())
        return self

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        return tuple((edge.node.shown(), edge.output) if edge else (None, 0) for edge in self.edges)

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self):#x}>"


@functools.cache
def _named_class(kind: type, name: str) -> type[Node]:
    return type(name, (kind,), {"__module__": "builtins"})  # so that it prints with no module


class AccumulateGrad(Node):
    """The end of a path: what arrives here is added to a leaf's `.grad`."""

    def __init__(self, variable: Tensor) -> None:
        super().__init__("AccumulateGrad", ())
        self.variable = variable
        self.hooks = variable._leaf_hooks
