"""What `broadcast`, `promotion` and `layout` say is what operators then do."""

import itertools
import operator
import re

import pytest

import reftorch as torch
from reftorch import explain
from reftorch.base import dtypes

SHAPES = [shape for ndim in range(3) for shape in itertools.product((0, 1, 3), repeat=ndim)]


def test_broadcast_lines_the_shapes_up():
    lines = str(explain.broadcast(torch.ones(8, 1, 6), (7, 1))).splitlines()
    assert [re.split(r"\s{2,}", line) for line in lines[:4]] == [
        ["dim", "-3", "-2", "-1"],
        ["a", "8", "1 -> 7", "6"],
        ["b", "new -> 8", "7", "1 -> 6"],
        ["result", "8", "7", "6"],
    ]
    assert "a is not copied: it is read with strides (6, 0, 1)." in lines
    assert "In backward, b's gradient is summed over dim -3, -1." in lines


def test_broadcast_agrees_with_addition(drawn):
    for a, b in itertools.product(SHAPES, repeat=2):
        try:
            shape = tuple((torch.ones(a) + torch.ones(b)).shape)
        except RuntimeError:
            shape = None
        told = explain.broadcast(a, b)
        verdict = "can't be broadcast" if shape is None else f"give {shape}"
        assert told.shape == shape and verdict in str(told)
        assert any(verdict in text.text for text in drawn(told, "text"))


def test_broadcast_draws_the_element_that_each_place_reads(drawn):
    texts = [text.text for text in drawn(explain.broadcast((2, 1), (3,)), "text")]
    by_column = [text for text in texts if re.fullmatch(r"[ab]\d", text)]
    assert " ".join(by_column) == "a0 a1 a0 a1 a0 a1 b0 b0 b1 b1 b2 b2"


def test_promotion_agrees_with_operators(drawn):
    operands = [torch.ones(shape, dtype=d) for d in dtypes.BY_NAME.values() for shape in ((), (1,))]
    operators = {"+": operator.add, "/": operator.truediv, "==": operator.eq}
    for a, b in itertools.product(operands, [*operands, True, 1, 1.0, 1j]):
        told = explain.promotion(a, b)
        for sign, function in operators.items():
            assert re.search(rf"a {re.escape(sign)} b is {function(a, b).dtype.name}\b", str(told))
    assert "a: complex128" in [text.text for text in drawn(told, "text")]


@pytest.mark.parametrize(
    ("a", "b", "reason", "dtype"),
    [
        (torch.int64, torch.float16, "float beats integer", torch.float16),
        (torch.uint8, 2.5, "b counts as float32", torch.float32),
        (torch.int8, torch.tensor(1), "a tensor outranks a 0-d tensor", torch.int8),
        (torch.int8, torch.int32, "the wider one wins", torch.int32),
        (torch.int8, torch.uint8, "Neither dtype holds", torch.int16),
        (torch.float64, 1j, "its parts promote as floats do", torch.complex128),
        (torch.float32, 1.0, "the same dtype", torch.float32),
    ],
)
def test_promotion_gives_its_reason(a, b, reason, dtype):
    told = explain.promotion(a, b)
    assert reason in str(told) and told.dtype is dtype


@pytest.mark.parametrize(
    ("view", "verdict"),
    [
        (lambda x: x[1], "Contiguous"),
        (lambda x: x[1, 2, 3], "Contiguous"),
        (lambda x: x.permute(2, 0, 1), "another order"),
        (lambda x: x[:, 1:, ::2], "steps over cells"),
        (lambda x: x[0, :, :1].expand(3, 5), "a stride of 0"),
        (lambda x: x.flatten().unfold(0, 3, 2), "may share a cell"),
        (lambda x: x[:, :0], "touches no cell"),
    ],
)
def test_layout_shows_the_cells_that_a_view_reads(view, verdict, drawn):
    tensor = view(torch.arange(24).view(2, 3, 4))  # so each value is its cell's number
    told, cells = explain.layout(tensor), tensor.flatten().tolist()
    lines = str(told).splitlines()
    assert verdict in lines[2]
    assert [
        int(n) for line in lines if line[:1] == "[" for n in line.split("]")[1].split()
    ] == cells
    uses = [n for line in lines if line.startswith("uses") for n in line.split()[1:]]
    assert uses == [str(cells.count(cell) or ".") for cell in range(24)]
    storage = drawn(told, "rect")[-24:]
    assert {n for n, box in enumerate(storage) if not box.get("stroke-dasharray")} == set(cells)


def test_layout_shows_the_storage_in_its_own_order():
    result = torch.arange(6.0, requires_grad=True).view(2, 3).T * 2
    assert re.search(r"value +0 +2 +4 +6 +8 +10", str(explain.layout(result)))


@pytest.mark.parametrize("tensor", [torch.ones(1000)[:2], torch.ones(1).expand(10**6, 10**6)])
def test_layout_draws_nothing_large(tensor, drawn):
    told = explain.layout(tensor)
    assert "No picture is drawn of more than 256" in str(told) and len(drawn(told, "rect")) == 1


def test_bad_input_is_refused():
    for call in (explain.broadcast, explain.promotion, lambda a, b: explain.layout(a)):
        with pytest.raises(TypeError, match="Tensor"):
            call("x", 1)
    with pytest.raises(RuntimeError, match="negative"):
        explain.broadcast((-1,), ())
