"""One rule for all of a primitive's inputs: where they share work, or there are several outputs.

    @primitive(joint_rule=JointRule(_solve_rule, inputs=["A", "B"]))

The rule takes `grads`, a list with a gradient or None for each output, and returns a list with one
for each input. Its other parameters may name what those of `record.py` do, or one of the `outputs`.
A last parameter `needed` says for each input whether its gradient is. It does its own conjugating.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from reftorch.core.graph import Edge, Edges, Gradients, Node
from reftorch.core.record import gradient_edge, note_unshared
from reftorch.core.rules import parameter_names, picker
from reftorch.core.tensor import Tensor, alias

if TYPE_CHECKING:
    from reftorch.core.primitive import Primitive


class JointRule:
    def __init__(
        self,
        function: Callable[..., Gradients],
        inputs: Sequence[str],  # "*tensors" stands for all of a variadic parameter
        outputs: Sequence[str] = ("out",),  # names for as many of them as the rule needs
        constants: Sequence[str] = (),  # the outputs that have no gradient
    ) -> None:
        self.function, self.inputs, self.outputs = function, inputs, outputs
        names = parameter_names(function)[1:]
        self.takes_needed = "needed" in names
        self.needs = [name for name in names if name != "needed"]
        self.constants = [outputs.index(name) for name in constants]
        self.saved_outputs = [n for n, name in enumerate(outputs) if name in self.needs]

    def bound_to(self, parameters: Sequence[str]) -> JointRule:
        """This rule, prepared for a primitive with these parameters."""
        self.pick_inputs = picker(parameters, self.inputs)
        saved_names = [self.outputs[n] for n in self.saved_outputs]
        self.pick_saved = picker([*saved_names, *parameters], self.needs)
        return self

    def record(self, primitive: Primitive, args: tuple[Any, ...], result: Any) -> None:
        outputs = result if isinstance(result, tuple) else (result,)
        edges = [
            gradient_edge(x) if isinstance(x, Tensor) else None for x in self.pick_inputs(args)
        ]
        node = JointNode(primitive.node_name, edges)
        node.primitive, node.rule, node.output_count = primitive, self, len(outputs)
        kept = {n: alias(outputs[n]) for n in self.saved_outputs}
        differentiable = {n: x for n, x in kept.items() if self._has_gradient(n, x)}
        node.save([self.pick_saved((*kept.values(), *args))], differentiable)
        for position, output in enumerate(outputs):
            if self._has_gradient(position, output):
                output._edge, output._requires_grad = Edge(node, position, output), True

    def _has_gradient(self, position: int, output: Tensor) -> bool:
        return output._dtype.is_inexact and position not in self.constants


class JointNode(Node):
    primitive: Primitive
    rule: JointRule

    def backward(self, grads: Gradients, needed: Edges) -> Gradients:
        (saved,) = self.unpack()
        if self.rule.takes_needed:
            saved = (*saved, [edge is not None for edge in needed])
        results = self.rule.function(grads, *saved)
        if self.primitive.new_gradients:
            note_unshared(needed, results, grads)
        return results
