"""`graph`: the nodes that backward would visit."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from reftorch.autograd.engine import topological_order
from reftorch.base import errors
from reftorch.base.frames import entry_point
from reftorch.core.graph import AccumulateGrad, Edge, Node
from reftorch.core.record import gradient_edge
from reftorch.core.tensor import Tensor
from reftorch.diagnostics.graph_errors import no_history
from reftorch.explain import canvas, flowchart
from reftorch.explain.explanation import Picture
from reftorch.explain.naming import Names, named_tensors
from reftorch.explain.saved import saved_by
from reftorch.explain.words import counted, described, kind_of, names_of, table


class Vertex(NamedTuple):
    """A node in words, so that a picture keeps no tensor alive."""

    operator: str  # empty for a leaf
    remark: str
    name: str  # of the tensor that it stands for, if that is known
    results: list[str]
    saved: list[str]
    inputs: list[int]  # positions in the graph's list
    is_cut: bool  # whether some inputs are past the limit


@entry_point
def graph(tensor: Tensor, names: Names = None, *, limit: int = 200) -> "Graph":
    """The autograd graph behind `tensor`, cut to the `limit` nodes that were made last.

    `names` is a model, or a dict of tensors and models. Your variables' names are found unasked.
    """
    if not isinstance(tensor, Tensor):
        raise errors.wrong_type("graph", "tensor", "a Tensor", tensor)
    if not isinstance(limit, int) or limit < 1:
        raise errors.value("graph", f"limit must be a positive integer, got {limit!r}")
    root = gradient_edge(tensor)
    if root is None:
        raise no_history("graph: the tensor", tensor)
    order = topological_order([root.node])
    vertices = _vertices(order[:limit][::-1], root, named_tensors("graph", names))
    return Graph(vertices, len(order) - len(vertices))


def _vertices(nodes: Sequence[Node], root: Edge, names: Mapping[Tensor, str]) -> list[Vertex]:
    positions = {node: position for position, node in enumerate(nodes)}
    # A node doesn't know the shapes of its outputs. The edges that lead to it do.
    outputs: dict[Node, dict[int, str]] = {}
    for edge in [root, *[edge for node in nodes for edge in node.edges if edge]]:
        outputs.setdefault(edge.node, {})[edge.output] = kind_of(edge.dtype, edge.shape)
    made_by: dict[Node, Tensor] = {}
    for tensor in names:
        if tensor._edge is not None and tensor._edge.node.output_count == 1:
            made_by.setdefault(tensor._edge.node, tensor)

    vertices = []
    for node in nodes:
        operator, remark = ("", "") if isinstance(node, AccumulateGrad) else names_of(node)
        held = node.variable if isinstance(node, AccumulateGrad) else made_by.get(node)
        results = [outputs[node][output] for output in sorted(outputs[node])]
        sources = [edge.node for edge in node.edges if edge]
        vertices.append(
            Vertex(
                operator=operator,
                remark=remark,
                name="" if held is None else names.get(held, ""),
                results=list(dict.fromkeys(results)) if held is None else [described(held)],
                saved=saved_by(node, names),
                inputs=[positions[source] for source in sources if source in positions],
                is_cut=any(source not in positions for source in sources),
            )
        )
    return vertices


class Graph(Picture):
    def __init__(self, vertices: Sequence[Vertex], left_out: int) -> None:
        self._vertices = vertices  # oldest first
        note = f"{counted(left_out, 'earlier node')} left out: raise limit= to see more."
        self._notes = [note] if left_out else []

    def text(self) -> str:
        labels = [vertex.name or f"#{n}" for n, vertex in enumerate(self._vertices, 1)]
        rows = [["tensor", "node", "dtype and shape", "saved for backward"]]
        for label, vertex in zip(labels, self._vertices):
            inputs = [labels[position] for position in vertex.inputs]
            if vertex.is_cut:
                inputs.append("...")
            node = f"{vertex.operator}({', '.join(inputs)})" if vertex.operator else "leaf"
            cells = [label], [node, *filter(None, [vertex.remark])], vertex.results, vertex.saved
            rows += map(list, itertools.zip_longest(*cells, fillvalue=""))
        return "\n".join([*table(rows), *self._notes])

    def svg(self) -> str:
        picture = canvas.Canvas("An autograd graph")
        flowchart.draw(picture, self._boxes())
        picture.paragraph(self._notes)
        return picture.svg()

    def dot(self) -> str:
        """The graph in Graphviz's language."""
        lines = ["digraph {", '    node [shape=box, style="rounded,filled", fontname=monospace]']
        for position, box in enumerate(self._boxes()):
            label = _quoted([box.title, *box.lines, *box.notes])
            colours = f'fillcolor="{box.colour.fill}", color="{box.colour.edge}"'
            lines.append(f"    n{position} [label={label}, {colours}]")
            lines += [f"    n{source} -> n{position}" for source in box.inputs]
        lines += [f"    label={_quoted([note])}" for note in self._notes]
        return "\n".join([*lines, "}\n"])

    def _formats(self) -> dict[str, Callable[[], str]]:
        return {".dot": self.dot, **super()._formats()}

    def _boxes(self) -> list[flowchart.Box]:
        boxes = [_box(vertex) for vertex in self._vertices]
        return [*boxes[:-1], boxes[-1]._replace(colour=canvas.GREEN)]


def _box(vertex: Vertex) -> flowchart.Box:
    if not vertex.operator:
        return flowchart.Box(vertex.name or "leaf", vertex.results, [], canvas.BLUE, [])
    prefix = f"{vertex.name}: " if vertex.name else ""
    lines = [prefix + result for result in vertex.results]
    if vertex.is_cut:
        lines.append("(inputs left out)")
    notes = [f"saved {line}" if " = " in line else line for line in vertex.saved]
    if vertex.remark:
        notes.append(vertex.remark)
    return flowchart.Box(vertex.operator, lines, notes, canvas.GREY, vertex.inputs)


def _quoted(lines: Sequence[str]) -> str:
    """Graphviz reads backslashes and HTML's entities, even within quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'
