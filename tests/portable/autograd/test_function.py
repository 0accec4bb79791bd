"""Operators with a forward and a backward that the user writes."""

import pytest

import reftorch
from oracle import agree, both_refuse, gradients, sample


def define(torch, forward, backward, **more):
    members = {"forward": forward, "backward": backward, **more}
    static = {name: staticmethod(member) for name, member in members.items()}
    return type("Custom", (torch.autograd.Function,), static).apply


def exponential(torch, decorate=lambda backward: backward):
    def forward(ctx, x):
        out = x.exp()
        ctx.save_for_backward(out)
        return out

    return define(torch, forward, decorate(lambda ctx, grad: grad * ctx.saved_tensors[0]))


def doubling_in_place(torch):
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    return define(torch, forward, lambda ctx, grad: grad * 5)


def reversal(torch):
    return define(torch, lambda ctx, x: x, lambda ctx, grad: -grad)


def test_arguments_and_outputs_of_any_kind():
    def program(torch):
        seen = []

        def forward(ctx, a, scale, b):
            seen.append((ctx.needs_input_grad, torch.is_grad_enabled(), a.requires_grad))
            ctx.save_for_backward(a, None, b)
            ctx.scale, flag = scale, a + 1
            ctx.mark_non_differentiable(flag)
            return a * b * scale, "text", a + b, a.long(), flag

        def backward(ctx, *grads):
            seen.append((grads, ctx.saved_tensors))
            return grads[0] * ctx.saved_tensors[2] * ctx.scale, None, None

        a, b = sample(torch, 3, grad=True), sample(torch, 3, seed=1)
        outputs = define(torch, forward, backward)(a, 3, b)
        node = outputs[0].grad_fn
        about = node.name(), len(node.next_functions), node.scale
        return outputs, about, gradients(torch, outputs[0], a), seen

    agree(program)


def test_unused_outputs_may_come_as_none():
    def program(torch):
        seen = []

        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return x * 2, x * 3

        x = sample(torch, 3, grad=True)
        pair = define(torch, forward, lambda ctx, a, b: seen.append((a, b)) or b * 3)(x)
        return gradients(torch, pair[1], x), seen

    agree(program)


def test_setup_context_sees_defaults_and_keywords():
    def program(torch):
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0], output)
            ctx.power = inputs[1]

        def backward(ctx, grad):
            x, out = ctx.saved_tensors
            return grad * ctx.power * out / x, None

        power = define(torch, lambda x, n=2: x**n, backward, setup_context=setup_context)
        x = sample(torch, 3, grad=True)
        return gradients(torch, power(x) + power(x, n=3), x)

    agree(program)


def test_an_input_returned_as_it_is_becomes_a_view():
    def program(torch):
        x = sample(torch, 3, grad=True)
        out, plain = reversal(torch)(x), x.detach()
        same = out is x, out._base is x, x.is_leaf, reversal(torch)(plain) is plain
        return same, gradients(torch, out + 3 * x, x)

    agree(program)


def test_a_write_cannot_bypass_the_users_backward():
    def write_to_base(torch):
        x = sample(torch, 3, grad=True) * 1
        out = reversal(torch)(x)
        x.add_(1)
        return out * 2

    both_refuse(write_to_base)
    both_refuse(lambda torch: reversal(torch)(sample(torch, 3, grad=True) * 1).add_(1))


@pytest.mark.parametrize("choose", [lambda x: x, lambda x: x[1:]])
def test_dirty_inputs_take_the_functions_history(choose):
    def program(torch):
        x = sample(torch, 3, grad=True)
        base = x * 1
        target = choose(base)
        return doubling_in_place(torch)(target) is target, base, gradients(torch, base, x)

    agree(program)


def test_misuse_of_mark_dirty_is_refused():
    def not_returned(torch):
        apply = define(torch, lambda ctx, x: ctx.mark_dirty(x) or x * 1, None)
        apply(sample(torch, 3, grad=True) * 1)

    both_refuse(not_returned)
    both_refuse(lambda torch: doubling_in_place(torch)(sample(torch, 3, grad=True)))


def test_higher_derivatives_go_through_a_saved_output():
    def program(torch):
        x = sample(torch, 3, grad=True)
        (first,) = gradients(torch, exponential(torch)(x), x, create_graph=True)
        (second,) = gradients(torch, first * x, x, create_graph=True)
        return first, second, gradients(torch, second, x)

    agree(program)


def test_once_differentiable():
    def first_derivative(torch):
        x = sample(torch, 3, grad=True)
        out = exponential(torch, torch.autograd.function.once_differentiable)(x)
        return gradients(torch, out * out, x, create_graph=True)[0]

    agree(first_derivative)
    both_refuse(lambda torch: first_derivative(torch).sum().backward())


def test_saved_tensors_are_checked_and_freed():
    def twice(torch):
        loss = exponential(torch)(sample(torch, 3, grad=True)).sum()
        loss.backward()
        loss.backward()

    both_refuse(twice)
    both_refuse(lambda t: exponential(t)(sample(t, 3, grad=True)).add_(1).sum().backward())


@pytest.mark.parametrize(
    "backward",
    [
        lambda ctx, grad: grad,
        lambda ctx, grad: (grad, grad),
        lambda ctx, grad: (grad, None, grad),
        lambda ctx, grad: (1.0, None),
        lambda ctx, grad: (grad[:2], None),
    ],
)
def test_wrong_gradients_are_refused(backward):
    def program(torch):
        define(torch, lambda ctx, x, n: x * n, backward)(
            sample(torch, 3, grad=True), 2
        ).sum().backward()

    both_refuse(program)


def test_backward_may_start_a_backward_of_its_own():
    def program(torch):
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        def backward(ctx, grad):
            x = ctx.saved_tensors[0].detach().requires_grad_()
            with torch.enable_grad():
                x.sin().backward(grad)
            return x.grad

        x = sample(torch, 3, grad=True)
        return gradients(torch, define(torch, forward, backward)(x * 2), x)

    agree(program)


def test_gradcheck_accepts_right_derivatives_and_restores_its_inputs():
    a, b = (sample(reftorch, 2, 2, dtype="float64", grad=True, seed=n) for n in (0, 1))
    before = a.tolist()

    def function(a, scale, b):
        return exponential(reftorch)(a) @ b * scale, a[0], a > 0

    assert reftorch.autograd.gradcheck(function, (a, 2, b.t()))
    assert reftorch.autograd.gradgradcheck(function, (a, 2, b))
    assert reftorch.autograd.gradcheck(lambda _: a * a, a)
    assert a.tolist() == before and a.grad is None


@pytest.mark.parametrize(
    "wrong", [reversal(reftorch), lambda x: x.detach() * 2, lambda x: x * float("nan")]
)
def test_gradcheck_rejects_wrong_derivatives(wrong):
    x = sample(reftorch, 3, dtype="float64", grad=True)
    assert not reftorch.autograd.gradcheck(wrong, x, raise_exception=False)
    with pytest.raises(reftorch.autograd.GradcheckError, match="Jacobian mismatch"):
        reftorch.autograd.gradcheck(wrong, x)


def test_gradgradcheck_rejects_a_backward_that_drops_history():
    x = sample(reftorch, 3, dtype="float64", grad=True)
    function = exponential(reftorch, lambda rule: lambda ctx, grad: rule(ctx, grad).detach())
    assert reftorch.autograd.gradcheck(function, x)
    assert not reftorch.autograd.gradgradcheck(function, x, raise_exception=False)


def test_gradcheck_needs_something_to_check():
    both_refuse(lambda torch: torch.autograd.gradcheck(torch.sin, sample(torch, 3)))


def test_variable_is_a_detached_tensor():
    def program(torch):
        x = sample(torch, 3, grad=True) * 2
        wrap = torch.autograd.Variable
        return wrap(x), wrap(x, requires_grad=True).is_leaf, isinstance(x, wrap)

    agree(program)
