import io

import numpy as np
import pytest
import torch as pytorch

import reftorch
from oracle import both_refuse, sample

WOLFE = {"line_search_fn": "strong_wolfe"}
# All are curved and mild: otherwise rounding errors would choose the path.
OBJECTIVES = {
    "valley": lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(),
    "bowl": lambda x: ((x - 0.5) ** 2 * (x.new_tensor([1, 2, 3, 4, 5]))).sum(),
    "ripples": lambda x: (x * x + (3 * x).sin()).sum(),
    "shallow": lambda x: (x * x + 1).sqrt().sum() / 10,
    "flat": lambda x: x.sum() * 0,
}


def start(torch, seed=0):
    """The last parameter never gets a gradient."""
    shapes = [(2, 2), (), (3,)]
    return [sample(torch, *shape, dtype="float64", seed=seed, grad=True) for shape in shapes]


def minimize(torch, optimizer, objective, steps=2):
    """Every point at which the objective was evaluated, and the loss that each step returned."""
    params, visited = optimizer.param_groups[0]["params"], []

    def closure():
        optimizer.zero_grad()
        x = torch.cat([param.flatten() for param in params[:2]])
        x = torch.view_as_real(x).sum(1) if x.is_complex() else x
        visited.append(x.tolist())
        loss = OBJECTIVES[objective](x)
        loss.backward()
        return loss

    return visited, [optimizer.step(closure).item() for _ in range(steps)]


def assert_same_path(ours, theirs):
    # Each iteration magnifies rounding errors, whereas a wrong branch would change every digit.
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1, "max_iter": 5},
        {"lr": 0.5, "history_size": 2, "max_iter": 9, "max_eval": 4},
        {"max_iter": 6, "tolerance_change": 0.05},
        {"max_iter": 6, "tolerance_grad": 0.5},
        {"max_iter": 6, **WOLFE},
        {"max_iter": 1, **WOLFE},
        {"max_iter": 4, "max_eval": 30, "lr": 200, **WOLFE},
        {"max_iter": 4, "max_eval": 12, "lr": 0.001, "history_size": 2, **WOLFE},
    ],
)
def test_it_evaluates_where_pytorch_does(objective, options):
    for seed in range(3):
        ours, theirs = (
            minimize(torch, torch.optim.LBFGS(start(torch, seed), **options), objective)
            for torch in (reftorch, pytorch)
        )
        assert_same_path(ours, theirs)


def test_complex_parameters():
    def program(torch):
        params = [(p.detach() * (1 + 0.5j)).requires_grad_() for p in start(torch)]
        return minimize(torch, torch.optim.LBFGS(params, max_iter=3, **WOLFE), "ripples")

    assert_same_path(program(reftorch), program(pytorch))


def test_it_finds_the_bottom_of_the_valley_in_float32():
    params = [reftorch.zeros(4, requires_grad=True), reftorch.zeros(1, requires_grad=True)]
    minimize(reftorch, reftorch.optim.LBFGS(params, **WOLFE), "valley", steps=5)
    assert reftorch.cat(params).tolist() == pytest.approx([1] * 5, abs=1e-3)


def plain(value):
    if isinstance(value, list):
        return [plain(part) for part in value]
    return value.tolist() if hasattr(value, "tolist") else value


def test_the_state_has_pytorchs_keys_and_values():
    def program(torch):
        optimizer = torch.optim.LBFGS(start(torch), max_iter=4, history_size=5, **WOLFE)
        minimize(torch, optimizer, "valley", steps=1)
        state = optimizer.state_dict()["state"][0]
        state["al"] = [np.nan if alpha is None else alpha for alpha in state["al"]]
        return repr(optimizer), {key: plain(value) for key, value in state.items()}

    (our_repr, ours), (their_repr, theirs) = program(reftorch), program(pytorch)
    assert (our_repr, set(ours)) == (their_repr, set(theirs))
    assert_same_path([ours[key] for key in theirs], theirs.values())


@pytest.mark.parametrize(("saver", "loader"), [(reftorch, pytorch), (pytorch, reftorch)])
def test_state_travels_between_the_libraries(saver, loader):
    optimizer = saver.optim.LBFGS(start(saver), max_iter=4, **WOLFE)
    minimize(saver, optimizer, "valley", steps=1)
    file = io.BytesIO()
    saver.save((optimizer.param_groups[0]["params"], optimizer.state_dict()), file)
    file.seek(0)
    params, state = loader.load(file, weights_only=True)
    resumed = loader.optim.LBFGS(params)
    resumed.load_state_dict(state)
    assert_same_path(minimize(loader, resumed, "valley"), minimize(saver, optimizer, "valley"))


@pytest.mark.parametrize(("lr", "evaluations"), [(0, 4), (1, 6)])
def test_a_search_along_a_straight_line_ends(lr, evaluations):
    param = reftorch.zeros(2, requires_grad=True)
    optimizer = reftorch.optim.LBFGS([param], lr, max_eval=5, **WOLFE)

    def closure():
        param.grad = reftorch.ones(2)
        return param.sum()

    optimizer.step(closure)
    assert optimizer.state[param]["func_evals"] == evaluations
    assert param.isfinite().all() and bool(param.sum() < 0) == bool(lr)


def test_a_closure_that_fails_in_the_line_search_leaves_the_parameters_alone():
    param = reftorch.ones(2, requires_grad=True)

    def closure():
        if param[0] != 1:
            raise KeyboardInterrupt
        param.sum().backward()
        return param.sum()

    with pytest.raises(KeyboardInterrupt):
        reftorch.optim.LBFGS([param], **WOLFE).step(closure)
    assert param.tolist() == [1, 1]


@pytest.mark.parametrize(
    "program",
    [
        lambda t: t.optim.LBFGS([{"params": param} for param in start(t)]),
        lambda t: t.optim.LBFGS(start(t), lr=-1),
        lambda t: t.optim.LBFGS(start(t)).step(),
        lambda t: t.optim.LBFGS(start(t)).step(lambda: None),
        lambda t: minimize(t, t.optim.LBFGS(start(t), line_search_fn="armijo"), "bowl"),
    ],
)
def test_refusals(program):
    both_refuse(program)
