import inspect

import pytest
import torch as pytorch

import reftorch
from oracle import agree, assert_same, both_refuse, sample

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"weight_decay": 0.3, "maximize": True}),
    ("SGD", {"momentum": 0.8, "dampening": 0.6}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "weight_decay": 0.3, "foreach": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.6), "eps": 0.1, "weight_decay": 0.2, "amsgrad": True}),
    ("Adam", {"maximize": True, "weight_decay": 0.2, "decoupled_weight_decay": True}),
    ("AdamW", {"fused": True}),
]


def parameters(torch, dtype="float32"):
    transposed = sample(torch, 3, 4, dtype=dtype).t().requires_grad_()
    return [transposed, sample(torch, dtype=dtype, grad=True), sample(torch, 2, grad=True)]


def descend(torch, optimizer, params, steps=4):
    """The third parameter never gets a gradient."""
    for step in range(steps):
        optimizer.zero_grad()
        weights = sample(torch, 4, 3, seed=step)
        ((params[0] * params[0] * weights).sum() + params[1] * params[1]).backward()
        optimizer.step()
    return params, optimizer.state_dict()


@pytest.mark.parametrize(("name", "options"), SETTINGS)
def test_steps_and_state(name, options):
    def program(torch):
        params = parameters(torch)
        optimizer = getattr(torch.optim, name)(params, lr=0.05, **options)
        return descend(torch, optimizer, params), repr(optimizer)

    agree(program)


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
def test_signatures(name):
    def program(torch):
        found = inspect.signature(getattr(torch.optim, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in found]

    agree(program)


def test_float64_keeps_its_precision():
    def program(torch):
        params = parameters(torch, "float64")
        return descend(torch, torch.optim.AdamW(params, lr=0.05), params)

    agree(program)


def test_a_large_parameter():
    def program(torch):
        param = sample(torch, 500, 500, grad=True)
        optimizer = torch.optim.Adam([param], lr=0.05)
        for step in range(2):
            param.grad = sample(torch, 500, 500, seed=step + 1)
            optimizer.step()
        return param

    agree(program)


def test_groups_have_their_own_options_which_may_change():
    def program(torch):
        params = parameters(torch)
        optimizer = torch.optim.Adam([{"params": params[0], "lr": torch.tensor(0.25)}])
        optimizer.add_param_group({"params": params[1:], "weight_decay": 0.5, "note": "mine"})
        descend(torch, optimizer, params)
        optimizer.param_groups[1]["lr"] = 0.5
        return descend(torch, optimizer, params), repr(optimizer)

    agree(program)


def test_named_parameters():
    agree(lambda torch: torch.optim.SGD(zip("abc", parameters(torch))).state_dict())


def test_a_closure_records_and_its_loss_is_returned():
    def program(torch):
        param = sample(torch, 3, grad=True)
        optimizer = torch.optim.SGD([param], lr=0.1)

        def closure():
            loss = (param * param).sum()
            loss.backward()
            return loss

        with torch.no_grad():
            return optimizer.step(closure), optimizer.step(), param

    agree(program)


def test_zero_grad_can_keep_the_tensors():
    def program(torch):
        params = parameters(torch)
        optimizer = torch.optim.SGD(params)
        descend(torch, optimizer, params)
        grad = params[0].grad
        optimizer.zero_grad(set_to_none=False)
        return grad, grad is params[0].grad, params[2].grad

    agree(program)


def test_a_step_spoils_a_graph_that_saved_the_parameter():
    def program(torch):
        param = sample(torch, 3, grad=True)
        loss = (param * param).sum()
        loss.backward(retain_graph=True)
        torch.optim.SGD([param]).step()
        loss.backward()

    both_refuse(program)


@pytest.mark.parametrize(
    ("saver", "loader", "options"),
    [("SGD", "SGD", {"momentum": 0.9}), ("Adam", "AdamW", {"weight_decay": 0.5})],
)
def test_loading_resumes_in_the_new_dtype(saver, loader, options):
    def program(torch):
        old, new = parameters(torch, "float64"), parameters(torch)
        _, saved = descend(torch, getattr(torch.optim, saver)(old, lr=0.05, **options), old)
        optimizer = getattr(torch.optim, loader)(new)
        optimizer.load_state_dict(saved)
        return descend(torch, optimizer, new)

    agree(program)


def test_loaded_state_is_a_copy():
    params = parameters(reftorch)
    _, saved = descend(reftorch, reftorch.optim.Adam(params), params)
    optimizer = reftorch.optim.Adam(params)
    optimizer.load_state_dict(saved)
    descend(reftorch, optimizer, params)
    theirs = parameters(pytorch)
    assert_same(saved, descend(pytorch, pytorch.optim.Adam(theirs), theirs)[1])


@pytest.mark.parametrize("convert", [int, lambda step: step.to(reftorch.get_default_device())])
def test_the_step_count_returns_to_the_cpu(convert):
    params = parameters(reftorch)
    optimizer = reftorch.optim.Adam(params)
    descend(reftorch, optimizer, params, steps=2)
    state = optimizer.state[params[0]]
    state["step"] = convert(state["step"])
    descend(reftorch, optimizer, params, steps=1)
    assert (state["step"].item(), state["step"].device.type) == (3, "cpu")


def test_a_users_own_optimizer():
    def program(torch):
        class Sign(torch.optim.Optimizer):
            def __init__(self, params):
                super().__init__(params, {"lr": 0.125})

            @torch.no_grad()
            def step(self):
                for group in self.param_groups:
                    for p in group["params"][:2]:
                        self.state[p].setdefault("seen", []).append(p.grad)
                        p.sub_(group["lr"] * p.grad.sign())

        params = parameters(torch)
        optimizer = Sign(params)
        optimizer.load_state_dict(descend(torch, optimizer, params)[1])
        return descend(torch, optimizer, params)

    agree(program)


@pytest.mark.parametrize(
    "program",
    [
        lambda t, p: t.optim.SGD([]),
        lambda t, p: t.optim.SGD(p[0]),
        lambda t, p: t.optim.SGD([1.0]),
        lambda t, p: t.optim.SGD([p[0] * 2]),
        lambda t, p: t.optim.SGD([{"params": set(p)}]),
        lambda t, p: t.optim.SGD([{"params": p}, {"params": p[:1]}]),
        lambda t, p: t.optim.SGD([("a", p[0]), p[1]]),
        lambda t, p: t.optim.SGD(p, lr=-1),
        lambda t, p: t.optim.SGD(p, lr=t.ones(2)),
        lambda t, p: t.optim.SGD(p, nesterov=True),
        lambda t, p: t.optim.Adam(p, betas=(0.9, 1.0)),
        lambda t, p: t.optim.Adam(p, eps=-1),
        lambda t, p: t.optim.AdamW(p, weight_decay=-1),
        lambda t, p: t.optim.Adam(p).load_state_dict(t.optim.Adam(p[:1]).state_dict()),
        lambda t, p: t.optim.Optimizer(p, {}).step(),
    ],
)
def test_refusals(program):
    both_refuse(lambda torch: program(torch, parameters(torch)))


def test_a_repeated_parameter_is_warned_of():
    with pytest.warns(UserWarning, match="twice"):
        reftorch.optim.SGD(parameters(reftorch)[:1] * 2)


def test_differentiable_is_refused():
    with pytest.raises(NotImplementedError, match="differentiable"):
        reftorch.optim.Adam(parameters(reftorch), differentiable=True)
