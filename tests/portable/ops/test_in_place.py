"""Writes: who sees them, what they do to gradients, and which are refused."""

import pytest

import reftorch
from oracle import agree, both_refuse, gradients, sample


def run(torch, text):
    """Run statements on a `leaf`, a `y` computed from it, and a `plain` tensor, all 3 by 3."""
    leaf = sample(torch, 3, 3, grad=True)
    names = {"torch": torch, "leaf": leaf, "y": leaf * 1, "plain": sample(torch, 3, 3, seed=1)}
    exec(text, names)
    return names


@pytest.mark.parametrize(
    "text",
    [
        "y.mul_(leaf)",
        "y.add_(y)",
        "y -= y.t().clone()",
        "y[1:].mul_(leaf[:2])",
        "y.t()[0].sigmoid_()",
        "y.diagonal().zero_()",
        "y[:, 0].fill_(leaf[2, 2])",
        "y[0].copy_(y[2])",
        "y[:, 0].add_(y[:, 1])",
        "y.copy_(leaf[0].double())",
        "y.view(9)[::2].sin_().mul_(2)",
        "row = y[0]; y.mul_(leaf); y = y + row",
        "row = plain[0]; plain[:, 1] = leaf[2]; y = y * row",
        "plain[0].add_(leaf[1]); y = plain",
        "rows = y[1:]; rows.register_hook(lambda g: g * 2); rows[0].mul_(3)",
        "y.detach().mul_(2)",
        "y.data[0] = 5",
        "with torch.no_grad(): y[0].mul_(2)",
        "with torch.no_grad(): leaf.add_(1)",
        "plain[0].expand(2, 3).fill_(4)",
        "torch.add(plain, 1, out=plain)",
    ],
)
def test_values_and_gradients(text):
    def program(torch):
        names = run(torch, text)
        y, leaf = names["y"], names["leaf"]
        (first,) = gradients(torch, y * y, leaf, create_graph=True)
        return y, leaf, names["plain"], first, gradients(torch, first, leaf)

    agree(program)


@pytest.mark.parametrize(
    "text",
    [
        "leaf.add_(1)",
        "leaf[0].zero_()",
        "leaf[[0]] = 1",
        "y.unbind()[0].add_(1)",
        "piece = y.chunk(2)[0]; y.add_(1); piece * 2",
        "with torch.no_grad(): row = y[0]\nrow.add_(1)",
        "with torch.no_grad(): row = y[0]\ny.add_(1); row * 2",
        "plain.sub_(plain.t())",
        "plain[1:].add_(plain[:-1])",
        "plain.mul_(plain[0])",
        "plain[1:].copy_(plain[:-1])",
        "plain[0].expand(2, 3).add_(1)",
        "plain[0].expand(2, 3).copy_(y[:2])",
        "plain[0].add_(y)",
        "plain[0].copy_(y)",
        "plain.long().mul_(0.5)",
        "plain.fill_(y[0])",
        "torch.add(y, 1, out=plain)",
        "y[0].detach_()",
        "torch.add(input=plain, other=plain[0], out=plain)",
        "index = torch.tensor([1, 0]); index[index] = 5",
    ],
)
def test_refusals(text):
    both_refuse(lambda torch: run(torch, text))


def test_a_refused_write_changes_nothing():
    x = reftorch.ones(2, 2, dtype=reftorch.int64)
    for write in (lambda: x.mul_(0.5), lambda: x.add_(x.t()), lambda: x[0].add_(x + 1)):
        with pytest.raises(RuntimeError):
            write()
    assert (x.tolist(), x._version) == ([[1, 1], [1, 1]], 0)


def test_views_and_detach_count_writes_together_and_data_does_not():
    def program(torch):
        x = sample(torch, 3)
        others = [x[1:], x.detach(), x.data]
        x.add_(1)
        for other in others:
            other.mul_(2)
        return x, others, [t._version for t in (x, *others)]

    agree(program)


SAVERS = [
    *("y * leaf", "leaf / y", "y.sin()", "y.exp()", "y.relu()", "y.sigmoid()", "y ** 3"),
    *("y @ leaf", "y[0] @ leaf", "leaf * y.detach()", "leaf * y.t()[0]", "y.amax(0)"),
    *("y.tanh_()", "y[1:].exp_()", "y.mul_(leaf)", "(leaf * 2).mul_(y)", "y.sum(0)", "y[[0, 0]]"),
]
WRITES = [
    *("{}.add_(1)", "{}.detach().zero_()", "{}[0] = 9", "{}[[0]] = 9", "{}.detach().t().mul_(2)"),
    "with torch.no_grad(): {}.copy_(leaf[0])",
    "torch.neg({0}.detach(), out={0}.detach())",
]


@pytest.mark.parametrize("saver", SAVERS)
def test_an_overwritten_value_never_gives_a_wrong_gradient(saver):
    """Backward either refuses, or gives what it would have given without the write."""
    prefix = f"out = {saver}; loss = (out + 0).sum()\n"
    names = run(reftorch, prefix)
    expected = reftorch.autograd.grad(names["loss"], names["leaf"])[0].tolist()
    for write in WRITES:
        for victim in ("y", "out"):
            names = run(reftorch, prefix + write.format(victim))
            try:
                (grad,) = reftorch.autograd.grad(names["loss"], names["leaf"])
            except RuntimeError as error:
                assert "modified by an inplace operation" in str(error)
            else:
                assert grad.tolist() == expected, write.format(victim)


def test_elements_that_share_a_cell_count_its_gradient_once():
    value = reftorch.tensor(2.0, requires_grad=True)
    x = reftorch.zeros(4)
    x.unfold(0, 2, 1).fill_(value)
    x.sum().backward()
    assert value.grad.item() == 4


def test_out_is_resized_and_returned():
    def program(torch):
        out = torch.zeros(0)
        return torch.mul(sample(torch, 2, 3), 2, out=out) is out, out

    agree(program)


def test_out_is_not_resized_away_from_its_base():
    with pytest.raises(RuntimeError, match="out is a view"):
        reftorch.neg(reftorch.ones(3), out=reftorch.zeros(5)[:0])


def test_a_view_may_be_written_to_after_its_base_gains_a_history():
    x, base = reftorch.ones(3, requires_grad=True), reftorch.zeros(3)
    tail = base[1:]
    base.add_(x)
    tail.mul_(5)
    base.sum().backward()
    assert x.grad.tolist() == [1, 5, 5]
