"""A model's graph: the nodes that one forward pass leaves for backward, grouped by module."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tensorboard.compat.proto.graph_pb2 import GraphDef

from reftorch.core.grad_mode import enable_grad
from reftorch.core.record import gradient_edge
from reftorch.core.tensor import Tensor
from reftorch.nn.modules.module import Module


def trace(model: Module, inputs: Any) -> GraphDef:
    """Run `model` in eval mode. `inputs` is its argument, or a tuple or list of several."""
    inputs = inputs if isinstance(inputs, (tuple, list)) else [inputs]
    drawing = _Drawing()
    with enable_grad(), _watching(model, drawing):
        inputs = [_followed(value) for value in inputs]
        for position, tensor in enumerate(_tensors_in(inputs)):
            drawing.add_leaf(f"input/{position}", "Input", tensor)
        outputs = model(*inputs)
    for position, tensor in enumerate(_tensors_in(outputs)):
        source = drawing.names.get(_node_of(tensor))
        drawing.graph.node.add(name=f"output/{position}", op="Output", input=filter(None, [source]))
    return drawing.graph


class _Drawing:
    """Names each node after the module that was running when it was made."""

    def __init__(self) -> None:
        self.graph = GraphDef(versions={"producer": 22})
        self.names: dict[Any, str] = {}
        self._scopes: list[str] = []

    def enter(self, label: str, module: Module, inputs: Any) -> None:
        self._add_history(inputs)
        self._scopes.append(label)
        for name, parameter in module.named_parameters(recurse=False):
            self.add_leaf("/".join([*self._scopes, name]), "Parameter", parameter)

    def leave(self, outputs: Any) -> None:
        self._add_history(outputs)
        self._scopes.pop()

    def add_leaf(self, name: str, op: str, tensor: Tensor) -> None:
        node = _node_of(tensor)
        if node not in self.names and node is not None:
            self.names[node] = name
            self.graph.node.add(name=name, op=op)

    def _add_history(self, values: Any) -> None:
        new, waiting = [], [_node_of(tensor) for tensor in _tensors_in(values)]
        while waiting:
            node = waiting.pop()
            if node is not None and node not in self.names:
                op = node.name().partition("Backward")[0]
                self.names[node] = "/".join([*self._scopes, f"{op}_{len(self.names)}"])
                new.append((node, op))
                waiting += _sources(node)
        for node, op in new:
            sources = [self.names[source] for source in _sources(node)]
            self.graph.node.add(name=self.names[node], op=op, input=sources)


@contextlib.contextmanager
def _watching(model: Module, drawing: _Drawing) -> Iterator[None]:
    """Let each module report to `drawing`, and afterwards leave the model as it was."""
    with contextlib.ExitStack() as undo:
        for path, module in model.named_modules():
            label = type(module).__name__ + (f"[{path.rpartition('.')[2]}]" if path else "")

            def before(module: Module, inputs: Any, label: str = label) -> None:
                drawing.enter(label, module, inputs)

            undo.callback(module.register_forward_pre_hook(before).remove)
            undo.callback(module.register_forward_hook(lambda m, x, y: drawing.leave(y)).remove)
            undo.callback(setattr, module, "training", module.training)
        model.eval()
        yield


def _followed(value: Any) -> Any:
    """Make a float tensor require grad, so that it appears in the autograd graph."""
    if isinstance(value, Tensor) and value.is_floating_point():
        return value.detach().requires_grad_().clone()  # a clone, which the model may overwrite
    return value


def _node_of(tensor: Tensor) -> Any:
    edge = gradient_edge(tensor)
    return None if edge is None else edge.node


def _sources(node: Any) -> list[Any]:
    return [source for source, _ in node.next_functions if source is not None]


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, Mapping):
        value = list(value.values())
    is_container = isinstance(value, Sequence) and not isinstance(value, str)
    return [tensor for item in value for tensor in _tensors_in(item)] if is_container else []
