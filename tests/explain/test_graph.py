import gc
import itertools
import re
import weakref

import pytest

import reftorch as torch
import reftorch.nn.functional as F
from reftorch import explain, nn

AWKWARD = 'a "b" <script>&amp; \\N'


def rows(graph):
    return [re.split(r"\s{2,}", line) for line in str(graph).splitlines()[1:]]


def test_it_shows_operators_shapes_names_and_saved_values():
    w = torch.tensor([1.0, 2.0], requires_grad=True)
    x = torch.ones(3, 2)
    loss = (w * x).exp().sum()
    assert rows(explain.graph(loss)) == [
        ["w", "leaf", "float32 (2,) [1, 2]"],
        ["#2", "MulBackward0(w)", "float32 (3, 2)", "other = x"],
        ["#3", "ExpBackward0(#2)", "float32 (3, 2)", "out = float32 (3, 2)"],
        ["loss", "SumBackward0(#3)", "float32 () 30.32"],
    ]


def test_parameters_are_named_by_variable_model_or_dict():
    net = nn.Sequential(nn.Linear(2, 8))
    leftover = net[0].weight
    out = net(torch.ones(2))

    def leaves(*names):
        return {row[0] for row in rows(explain.graph(out, *names)) if row[1:2] == ["leaf"]}

    assert "net.0.weight" in str(explain.graph(out))
    assert leaves(net) == {"0.weight", "0.bias"}
    assert leaves({"first": net[0]}) == {"first.weight", "first.bias"}
    assert "W" in leaves({"W": leftover})


def test_a_node_is_called_by_the_step_that_it_takes():
    out = torch.ones(2, 2, 2, requires_grad=True) @ torch.ones(2, 2, 2)
    text = str(explain.graph(out))
    assert "MmBackward0(" in text and f"prints as {out.grad_fn.name()}" in text


def test_saved_values_that_are_overwritten_freed_or_packed():
    w = torch.ones(8, requires_grad=True)
    out = w.exp()
    out.detach().add_(1)
    assert "overwritten since" in str(explain.graph(out))
    out = w.exp().sum()
    out.backward()
    assert "freed by backward" in str(explain.graph(out))
    with torch.autograd.graph.saved_tensors_hooks(lambda x: None, lambda x: 1 / 0):
        assert "out = packed away" in str(explain.graph(w.exp()))


def test_a_custom_function_and_a_node_with_several_outputs():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

    w = torch.ones(11, requires_grad=True)
    text = str(explain.graph(torch.cat(Square.apply(w).split(6))))
    assert "SquareBackward(w)" in text and "saved_tensors[0] = w" in text
    assert "float32 (6,)" in text and "float32 (5,)" in text


def test_a_long_graph_is_cut_at_the_limit(drawn):
    x = torch.ones(5, requires_grad=True)
    for _ in range(3000):
        x = x.neg()
    graph = explain.graph(x)
    assert len(rows(graph)) == 201 and "2,801 earlier nodes left out" in str(graph)
    assert "NegBackward0(...)" in str(graph) and "left out" in graph.dot()
    assert len(drawn(explain.graph(x, limit=7), "rect")) == 7 + 1  # and the background


@pytest.mark.parametrize("limit", [1, 10, 200])
@pytest.mark.parametrize("kind", ["transformer", "lstm"])
def test_boxes_lie_apart_and_within_the_picture(kind, limit, drawn):
    x = torch.ones(3, 2, 4)
    out = nn.LSTM(4, 4)(x)[0] if kind == "lstm" else nn.TransformerEncoderLayer(4, 2, 8)(x)
    graph = explain.graph(out.sum(), limit=limit)
    page, *boxes = drawn(graph, "rect")
    boxes = [[float(box.get(key)) for key in ("x", "y", "width", "height")] for box in boxes]
    for x, y, width, height in boxes:
        assert x > -1 and x + width < float(page.get("width"))
        assert y >= 0 and y + height < float(page.get("height"))
    for (x0, y0, w0, h0), (x1, y1, w1, h1) in itertools.combinations(boxes, 2):
        assert x0 + w0 < x1 or x1 + w1 < x0 or y0 + h0 < y1 or y1 + h1 < y0
    assert len(drawn(graph, "path")) == 2 * graph.dot().count(" -> ")  # a line and a head


def test_names_stay_text(drawn):
    w = torch.ones(9, requires_grad=True)
    graph = explain.graph(F.relu(w), {AWKWARD + "\n\0é": w})
    assert AWKWARD + "\\n\\x00é" in [text.text for text in drawn(graph, "text")]
    assert r'label="a \"b\" <script>&amp;amp; \\N\\n\\x00é\nfloat32 (9,)"' in graph.dot()


def test_saving_goes_by_the_files_name(tmp_path):
    graph = explain.graph(torch.ones(1, requires_grad=True) * 2)
    for name, content in {
        "g.dot": graph.dot(),
        "g.SVG": graph.svg(),
        "g.txt": f"{graph}\n",
    }.items():
        graph.save(tmp_path / name)
        assert (tmp_path / name).read_text("utf-8") == content
    with pytest.raises(ValueError, match=r"must end with \.dot or \.svg or \.txt"):
        graph.save(tmp_path / "g.png")
    assert not (tmp_path / "g.png").exists()


def test_it_keeps_no_tensor_alive():
    leaves = [torch.ones(1, requires_grad=True)]
    graph, reference = explain.graph(leaves[0].sin()), weakref.ref(leaves.pop())
    gc.collect()
    assert reference() is None and "SinBackward0" in str(graph)


def test_bad_input_is_refused():
    w = torch.ones(1, requires_grad=True)
    with pytest.raises(RuntimeError, match="does not require grad"):
        explain.graph(w.detach())
    with pytest.raises(TypeError, match="a Tensor"):
        explain.graph(nn.Linear(1, 1))
    with pytest.raises(TypeError, match="names"):
        explain.graph(w, ["w"])
    with pytest.raises(ValueError, match="limit"):
        explain.graph(w, limit=0)
