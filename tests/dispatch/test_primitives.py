"""The one layer that every operation passes through."""

import sys

import pytest

import reftorch as torch
from oracle import sample
from reftorch.core.modes import Mode
from reftorch.core.primitive import PRIMITIVES, Primitive


class Primitives(Mode):
    def __init__(self):
        self.names = []

    def on_primitive(self, primitive, args, proceed):
        self.names.append(primitive.name)
        return proceed()


def test_a_name_is_declared_once():
    with pytest.raises(ValueError, match="already one named 'mul'"):
        Primitive("mul", lambda: None)


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        ("x * x", "mul"),
        ("x.sum()", "sum"),
        ("x @ x", "mm"),
        ("x.view(-1)", "view"),
        ("x.clone().copy_(x)", "assign"),
        ("x.to('meta')", "to_copy"),
        ("torch.rand(2)", "uniform"),
        ("torch.linalg.inv(x)", "linalg_inv_ex"),
    ],
)
def test_a_mode_sees_the_same_primitives_whether_or_not_they_are_recorded(expression, name):
    seen = []
    for grad in (False, True):
        x = sample(torch, 2, 2, grad=grad)
        with Primitives() as mode:
            eval(expression, {"torch": torch, "x": x})
        seen.append(mode.names)
    assert name in seen[0] and name in seen[1]
    assert set(seen[0]) <= set(seen[1]) <= PRIMITIVES.keys()


def test_a_mode_sees_the_primitives_of_backward_and_of_the_optimizer():
    weight = sample(torch, 2, 2, grad=True)
    optimizer, loss = torch.optim.Adam([weight]), (sample(torch, 2, 2) @ weight).sum()
    with Primitives() as backward:
        loss.backward()
    with Primitives() as step:
        optimizer.step()
    assert "mm" in backward.names
    assert "update" in " ".join(step.names)


def test_backward_on_bare_arrays_gives_exactly_the_ordinary_gradients():
    def gradients(context):
        x, w = sample(torch, 4, 3, grad=True), sample(torch, 3, grad=True)
        y = (x * w + 1).tanh()
        loss = (y * y.sigmoid() - x / (w.exp() + 2)).double().mean()
        with context:
            loss.backward()
        return x.grad.tolist(), w.grad.tolist()

    assert gradients(torch.enable_grad()) == gradients(Mode())


def test_a_small_operator_takes_at_most_24_python_calls():
    x, w = sample(torch, 8, grad=True), sample(torch, 8, grad=True)

    def program():
        y = x
        for _ in range(50):
            y = (y * w + 1).tanh()
        y.sum().backward()

    program()
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        program()
    finally:
        sys.setprofile(None)
    assert 150 < events.count("call") <= 24 * 150


def test_a_tensor_holds_only_the_users_attributes():
    x = torch.nn.Parameter(torch.ones(2, 2))
    y = x.exp().T
    y.register_hook(lambda grad: None)
    y.retain_grad()
    y.sum().backward()
    x.note = "mine"
    assert (vars(x), vars(y), vars(x.grad)) == ({"note": "mine"}, {}, {})
