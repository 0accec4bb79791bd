"""`backward` and `grad`, their options, hooks, and `.grad` and `.data`."""

import pytest

import reftorch
from oracle import agree, both_refuse, gradients, sample


def graph(torch):
    """Two leaves, something in between, and a scalar."""
    a, b = sample(torch, 3, grad=True), sample(torch, 3, grad=True, seed=1)
    middle = a * b
    return a, b, middle, (middle.sin() + a).sum()


def test_gradients_add_up_in_place_and_are_not_shared():
    def program(torch):
        a, b, seed = sample(torch, 3, grad=True), sample(torch, 3, grad=True), torch.ones(3)
        (a + b).backward(seed)
        first = a.grad
        (a * 2).backward(seed)
        return a.grad is first, a.grad, b.grad, seed

    agree(program)


def test_a_gradient_has_its_leafs_dtype_and_strides():
    def program(torch):
        x = sample(torch, 2, 3).t().requires_grad_()
        (x * sample(torch, 4, 3, 2, dtype="float64")).sum().backward()
        return x.grad

    agree(program, strides=True)


def test_backward_of_several_tensors():
    def program(torch):
        a, b, middle, loss = graph(torch)
        torch.autograd.backward([loss, middle, a], [None, torch.ones(3), torch.ones(3)])
        return a.grad, b.grad

    agree(program)


def test_backward_reaches_only_its_inputs():
    def program(torch):
        a, b, middle, loss = graph(torch)
        loss.backward(inputs=[a, middle, a])
        return a.grad, b.grad, middle.grad, middle.retains_grad

    agree(program)


def test_grad_leaves_dot_grad_alone():
    def program(torch):
        a, b, middle, loss = graph(torch)
        found = torch.autograd.grad([loss, middle], [middle, a, a], [None, torch.ones(3)])
        return found, a.grad, b.grad, torch.autograd.grad(a, a, torch.ones(3))

    agree(program)


def test_grad_runs_and_frees_only_what_it_needs():
    def program(torch):
        a, _, middle, loss = graph(torch)
        return torch.autograd.grad(loss, middle), gradients(torch, middle, a)

    agree(program)


@pytest.mark.parametrize(
    "options",
    [
        {"allow_unused": True},
        {"materialize_grads": True},
        {"materialize_grads": True, "create_graph": True},
    ],
)
def test_unused_inputs(options):
    def program(torch):
        a, b, _, _ = graph(torch)
        return torch.autograd.grad((a * a).sum(), [a, b], **options)

    agree(program)


@pytest.mark.parametrize(
    "text",
    [
        "middle.backward()",
        "middle.backward(torch.ones(2))",
        "loss.detach().backward()",
        "loss.backward(); loss.backward()",
        "loss.backward(inputs=[])",
        "loss.backward(inputs=[a.detach()])",
        "grad(loss, a.detach())",
        "grad(middle.sum(), loss)",
        "grad(loss, a, allow_unused=False, materialize_grads=True)",
        "grad(loss, a)[0].sum().backward()",
        "a.detach().retain_grad()",
        "a.detach().register_hook(print)",
        "a.register_hook(lambda g: g[:1]); loss.backward()",
        "a.register_hook(lambda g: g.double()); loss.backward()",
        "middle.requires_grad_(False)",
        "middle.requires_grad = True",
        "a.long().requires_grad_()",
        "a.grad = torch.ones(2)",
        "a.grad = torch.ones(3).double()",
        "a.grad = 1",
        "a.data = torch.ones(3).long()",
        "a.data = 1",
    ],
)
def test_misuse_is_refused(text):
    def program(torch):
        names = dict(zip(["a", "b", "middle", "loss"], graph(torch)))
        exec(text, {"torch": torch, "grad": torch.autograd.grad, **names})

    both_refuse(program)


def test_a_graph_may_run_again_if_retained_or_if_it_saved_nothing():
    def program(torch):
        a, b, _, loss = graph(torch)
        loss.backward(retain_graph=True)
        loss.backward()
        linear = (a - b).sum()
        linear.backward()
        linear.backward()
        return a.grad, b.grad

    agree(program)


@pytest.mark.parametrize("name", ["sigmoid", "exp", "sin", "tanh_"])
def test_higher_derivatives(name):
    def program(torch):
        x = sample(torch, 3, grad=True)
        found = [getattr(x * 1, name)() * x]
        for _ in range(3):
            found += gradients(torch, found[-1], x, create_graph=True)
        return found

    agree(program)


def test_backward_with_create_graph_leaves_a_differentiable_grad():
    x = reftorch.tensor(2.0, requires_grad=True)
    for _ in range(2):
        (x * x * x).backward(create_graph=True)
    assert (x.grad.item(), reftorch.autograd.grad(x.grad, x)[0].item()) == (24, 24)


def test_hooks_run_in_order_on_the_whole_gradient_until_removed():
    def program(torch):
        a, _, middle, loss = graph(torch)
        seen = []
        middle.retain_grad()
        middle.register_hook(lambda grad: grad * 2)
        handle = a.register_hook(lambda grad: grad + 1)
        for tensor in (a, middle):
            tensor.register_hook(lambda grad: seen.append(grad.clone()))
        loss.backward(retain_graph=True)
        handle.remove()
        return torch.autograd.grad(loss, a), seen, a.grad, middle.grad

    agree(program)


def test_a_leafs_hook_outlives_its_graphs():
    x = reftorch.ones(1, requires_grad=True)
    x.register_hook(lambda grad: grad * 10)
    for _ in range(2):
        (x * 2).backward()
    assert x.grad.item() == 40


def test_after_a_write_hooks_stay_with_the_old_value_and_retain_grad_follows_the_new():
    def program(torch):
        _, _, middle, _ = graph(torch)
        seen = []
        middle.register_hook(seen.append)
        middle.retain_grad()
        middle.mul_(3).sum().backward()
        return seen, middle.grad

    agree(program)


def test_an_error_in_a_hook_leaves_the_grad_mode_as_it_was():
    a, _, _, loss = graph(reftorch)
    a.register_hook(lambda grad: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        loss.backward()
    assert reftorch.is_grad_enabled()


def test_a_leaf_frozen_after_the_forward_pass_gets_nothing():
    def program(torch):
        a, b, _, loss = graph(torch)
        a.requires_grad_(False)
        loss.backward()
        return a.grad, b.grad

    agree(program)


def test_a_view_made_under_no_grad_passes_no_gradient_on():
    def program(torch):
        a, b, _, _ = graph(torch)
        with torch.no_grad():
            view = a[:]
        (view * b).sum().backward()
        return view, view.grad, a.grad, b.grad

    agree(program)


@pytest.mark.parametrize("change", [lambda x: x.double(), lambda x: x.cpu(), lambda x: x[:2]])
def test_a_leaf_takes_new_data_while_an_old_graph_lives(change):
    x = reftorch.ones(3, requires_grad=True)
    old = (x * 2).sum()
    x.data = change(x.data)
    (x * 3).sum().backward()
    assert (x.grad.dtype, x.grad.device) == (x.dtype, x.device)
    assert x.grad.tolist() == [3] * len(x)
    if len(x) == 3:
        (old + x.sum()).backward()
        assert (x.grad.dtype, x.grad.device, x.grad.tolist()) == (x.dtype, x.device, [6] * 3)
    else:
        with pytest.raises(RuntimeError, match="shape has changed"):
            old.backward()


@pytest.mark.parametrize("name", ["relu", "leaky_relu", "relu6"])
def test_a_function_of_straight_pieces_has_a_second_derivative_of_zero(name):
    def program(torch):
        x = torch.tensor([-1.0, 2.0, 9.0], requires_grad=True)
        out = getattr(torch.nn.functional, name)(x) + x.abs()
        (slope,) = torch.autograd.grad(out.sum(), x, create_graph=True)
        return slope, torch.autograd.grad(slope.sum(), x)

    agree(program)


PRODUCTS = {
    "square": lambda torch, a, b, c: a @ a + b @ c,
    "tied": lambda torch, a, b, c: (a + b) @ c,
    "whole bias": lambda torch, a, b, c: torch.nn.functional.linear(a, b, c) + a,
    "lookup": lambda torch, a, b, c: a[torch.tensor([2, 0, 1])] + b + c,
}


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_write_to_one_gradient_reaches_no_other_tensor(name, dtype):
    def program(torch):
        kind, seen = getattr(torch, dtype), []
        leaves = [torch.full((3, 3), n, dtype=kind, requires_grad=True) for n in (1, 2, 3)]
        seed = torch.ones(3, 3, dtype=kind)
        leaves[2].register_hook(lambda grad: seen.append((grad, grad.clone())))
        PRODUCTS[name](torch, *leaves).backward(seed)
        for number, leaf in enumerate(leaves):
            leaf.grad.add_(number + 1)
        return seed, [leaf.grad for leaf in leaves], seen[0][0] - seen[0][1]

    agree(program)
