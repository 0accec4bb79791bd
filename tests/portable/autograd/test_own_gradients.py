"""A gradient that reaches the user's code has memory of its own wherever PyTorch's has."""

import threading

import pytest

from expressions import check, each
from oracle import agree, sample

AFTER = """
    y.mean(); y.mean(0).mul(row).sum(); y.mean(1, keepdim=True).exp().sum(); (y * 1).sum()
    y.T.mean(); y.view(-1).mean(); (y / 2).sum(); y.var(); y.amax(); (y - y.mean()).exp().sum()
    torch.cat([y, y]).mean(); (-y).mean(); y.double().mean(); y[0].mean(); y.expand(2, 3, 4).mean()
    torch.nn.functional.avg_pool1d(y, 2).sum(); torch.nn.functional.mse_loss(y, y.detach() + 1)
    (y + 1).mean(); y.clone().mean(); y.nanmean(); y.norm()
"""


def loss(torch, expression, y):
    return eval(expression, {"torch": torch, "y": y, "row": sample(torch, 4)})


@each(AFTER)
def test_a_function_may_edit_its_gradient(expression):
    def program(torch):
        class Blind(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x * 1

            @staticmethod
            def backward(ctx, grad):
                grad[0, 1] = 0
                return grad.mul_(2)

        x = sample(torch, 3, 4, grad=True)
        loss(torch, expression, Blind.apply(x)).backward()
        return x.grad

    agree(program)


@each(AFTER)
def test_a_hook_may_edit_its_gradient(expression):
    def program(torch):
        x = sample(torch, 3, 4, grad=True)
        y = x * 3
        y.register_hook(lambda grad: grad.__setitem__((1, 2), 7.0))
        loss(torch, expression, y).backward()
        return x.grad

    agree(program)


@each(AFTER)
def test_the_result_of_grad_may_be_edited(expression):
    def program(torch):
        x = sample(torch, 3, 4, grad=True)
        (grad,) = torch.autograd.grad(loss(torch, expression, x), x)
        grad[2, 0] += 1
        return grad

    agree(program)


@pytest.mark.parametrize("name", ["eq_", "ne_", "lt_", "le_", "gt_", "ge_", "greater_"])
def test_a_comparison_in_place_has_a_gradient_of_zero(name):
    check(f"x * x.clone().{name}(0)")
    check(f"x * x.clone().{name}(y)")
    check(f"x.detach().clone().{name}(y)")
    check(f"y * (lambda c: (c[1].{name}(0), c)[1])(x.clone())")


@each("x.clone().logical_not_(); x.clone().logical_and_(y); x.clone().sign_(); x.clone().floor_()")
def test_other_steps_in_place(expression):
    check(expression, order=1)


@each("2 * x; 1 + x; 1 - x; 2**x; 2 % x; 2 / x; x * 2; x / 2; torch.add(x, 1); x * y; y * x; y - x")
def test_the_order_of_edges(expression):
    def program(torch):
        names = {"torch": torch, "x": sample(torch, 2, grad=True), "y": sample(torch, 2)}
        return [node is not None for node, _ in eval(expression, names).grad_fn.next_functions]

    agree(program)


def test_threads_add_up_their_gradients():
    def program(torch):
        layer = torch.nn.Linear(300, 300)

        def work():
            for _ in range(20):
                layer(torch.ones(1, 300)).sum().backward()

        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return layer.weight.grad, layer.bias.grad

    agree(program)
