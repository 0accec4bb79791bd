"""Graphs of any depth run and are freed, without recursion and without the cycle collector."""

import gc
import weakref

import pytest

import reftorch
from oracle import sample


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


class Exponential(reftorch.autograd.Function):
    @staticmethod
    def forward(ctx, x, in_place):
        out = x.exp_() if in_place else x.exp()
        ctx.mark_dirty(*[x] * in_place)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0], None


def write_to_view(y):
    y[1:].sigmoid_()
    return y


def watched(y):
    y.retain_grad()
    y.register_hook(lambda grad: grad)
    return y.tanh()


@pytest.mark.parametrize("passes", [0, 1])
@pytest.mark.parametrize(
    "step",
    [
        lambda y: y.exp() * y,
        lambda y: y.mul_(y.clone()).relu_(),
        lambda y: y.unbind()[1],
        lambda y: Exponential.apply(y, False),
        lambda y: Exponential.apply(y, True),
        lambda y: Exponential.apply(y[1:], True),
        lambda y: reftorch.autograd.grad(y.exp().sum(), y, create_graph=True)[0],
        write_to_view,
        watched,
    ],
)
def test_a_graph_is_freed_with_its_last_tensor(no_collector, step, passes):
    x = sample(reftorch, 3, grad=True)
    y = x * 2
    first = weakref.ref(y.grad_fn)
    out = step(y)
    for _ in range(passes):
        out.sum().backward()
    references = [first, *map(weakref.ref, (x, y, out, out.grad_fn))]
    del x, y, out
    assert [reference() for reference in references] == [None] * 5


def test_backward_frees_saved_tensors_while_the_loss_lives(no_collector):
    y = sample(reftorch, 3, grad=True) * 2
    loss, saved = y.sin().sum(), weakref.ref(y)
    del y
    loss.backward(retain_graph=True)
    assert saved() is not None
    loss.backward()
    assert saved() is None


def test_shared_results_are_visited_once():
    x = y = reftorch.tensor(3.0, requires_grad=True)
    for _ in range(80):  # 2 ** 80 paths
        y = (y + y) / 2
    y.backward()
    assert x.grad.item() == 1


@pytest.mark.slow
@pytest.mark.parametrize("passes", [0, 1])
def test_a_chain_of_100_000_nodes(no_collector, passes):
    x = reftorch.tensor(1.0, requires_grad=True, device="cpu")
    y = x * x
    first = weakref.ref(y.grad_fn)
    for _ in range(100_000):
        y = y * x
    if passes:
        y.backward()
        assert x.grad.item() == 100_002
    del y
    assert first() is None
