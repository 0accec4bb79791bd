"""One rule for all of a primitive's inputs: where they share work, or there are several outputs.

    @primitive(joint_rule=JointRule(_solve_rule, inputs=("A", "B")))

The rule takes `grads`, a list with a gradient or None for each output, and returns a list with one
for each input. Its other parameters may name what those of `record.py` do, one of the `outputs`,
or `needed`, which says for each input whether its gradient is. It does its own conjugating.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from reftorch.core.graph import Edge, Edges, Gradients, Node
from reftorch.core.record import gradient_edge, note_unshared
from reftorch.core.tensor import Tensor, alias

if TYPE_CHECKING:
    from reftorch.core.primitive import Primitive


class JointRule(NamedTuple):
    function: Callable[..., Gradients]
    inputs: Sequence[str]  # "*tensors" stands for all of a variadic parameter
    outputs: Sequence[str] = ("out",)  # names for as many of them as the rule needs
    parameters: Sequence[str] = ()  # the primitive's, which its declaration fills in

    @property
    def needs(self) -> list[str]:
        code = self.function.__code__
        return [name for name in code.co_varnames[1 : code.co_argcount] if name != "needed"]

    def record(self, primitive: Primitive, args: Sequence[Any], result: Any) -> None:
        outputs = result if isinstance(result, tuple) else (result,)
        if not any(output._dtype.is_inexact for output in outputs):
            return
        values = dict(zip(self.parameters, args))
        inputs: list[Any] = []
        for name in self.inputs:
            inputs += args[self.parameters.index(name) :] if "*" in name else [values[name]]
            if "*" not in name:
                values[f"{name}_shape"] = getattr(values[name], "_shape", ())
        edges = [gradient_edge(x) if isinstance(x, Tensor) else None for x in inputs]
        node, needs = JointNode(primitive.node_name, edges), self.needs
        node.rule, node.new_gradients, node.output_count = (
            self,
            primitive.new_gradients,
            len(outputs),
        )
        kept = {n: alias(outputs[n]) for n, name in enumerate(self.outputs) if name in needs}
        values.update({self.outputs[n]: output for n, output in kept.items()})
        node.save([tuple([values[name] for name in needs])], kept)
        for position, output in enumerate(outputs):
            if output._dtype.is_inexact:
                output._edge, output._requires_grad = Edge(node, position, output), True


class JointNode(Node):
    rule: JointRule
    new_gradients: bool

    def backward(self, grads: Gradients, needed: Edges) -> Gradients:
        (saved,) = self.unpack()
        named = dict(zip(self.rule.needs, saved))
        if "needed" in self.rule.function.__code__.co_varnames:
            named["needed"] = [edge is not None for edge in needed]
        results = self.rule.function(grads, **named)
        if self.new_gradients:
            note_unshared(needed, results, grads)
        return results
