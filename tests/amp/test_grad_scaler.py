import math
import pickle
import warnings

import pytest
import torch as pytorch

import reftorch
from oracle import agree, both_refuse, sample


def start(torch, dtype="float32", **options):
    param = sample(torch, 3, dtype=dtype, grad=True)
    optimizer = torch.optim.SGD([param, sample(torch, 2, grad=True)], lr=0.1)
    return param, optimizer, torch.amp.GradScaler("cpu", **options)


def train(param, optimizer, scaler, factors, clip=False):
    """An infinite or NaN factor spoils that step's gradient."""
    history = []
    for factor in factors:
        optimizer.zero_grad()
        scaler.scale((param * param * factor).sum()).backward()
        if clip:
            scaler.unscale_(optimizer)
            param.grad.clamp_(-0.5, 0.5)
        stepped = scaler.step(optimizer, lambda: "stepped")
        scaler.update()
        history.append((stepped, param.clone(), repr(scaler.state_dict()), scaler.get_scale()))
    return history


FACTORS = [1, 1, math.inf, 1, math.nan, 1, 1, 1, 1, 1e36, 1]


@pytest.mark.parametrize("clip", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize(
    "options",
    [
        {"growth_interval": 2},
        {"init_scale": 0.7e6, "growth_factor": 1.3, "backoff_factor": 0.9, "growth_interval": 1},
    ],
)
def test_steps_are_skipped_and_the_scale_adjusts(options, dtype, clip):
    factors = FACTORS[:-2] if dtype == "float64" else FACTORS
    agree(lambda torch: train(*start(torch, dtype, **options), factors, clip))


def test_the_scale_never_grows_infinite():
    agree(lambda torch: train(*start(torch, init_scale=3e38, growth_interval=1), [1e-3, 1e-3]))


def test_one_optimizer_may_step_while_another_skips():
    def program(torch):
        (a, first, scaler), (b, second, _) = start(torch), start(torch)
        for loss in scaler.scale([a.sum(), b.sum() * math.inf]):
            loss.backward()
        scaler.step(first), scaler.step(second), scaler.update()
        return a, b, scaler.state_dict()

    agree(program)


def test_what_is_scaled():
    def program(torch):
        param, _, scaler = start(torch, init_scale=1024)
        nested = scaler.scale([param.sum().half(), (param.half(), param.double())])
        return nested, type(nested[1]).__name__, list(scaler.scale(iter([param])))

    agree(program)


@pytest.mark.parametrize("new_scale", [lambda torch: 0.1, lambda torch: torch.tensor(8.0)])
def test_the_settings_can_change(new_scale):
    def program(torch):
        param, optimizer, scaler = start(torch)
        scaler.scale(param)
        scaler.update(new_scale(torch))
        (
            scaler.set_growth_factor(3.0),
            scaler.set_backoff_factor(0.25),
            scaler.set_growth_interval(2),
        )
        got = scaler.get_growth_factor(), scaler.get_backoff_factor(), scaler.get_growth_interval()
        return got, train(param, optimizer, scaler, FACTORS[:5])

    agree(program)


@pytest.mark.parametrize(("saver", "loader"), [(reftorch, pytorch), (pytorch, reftorch)])
def test_state_travels_between_the_libraries(saver, loader):
    old, new = start(saver, growth_interval=3, init_scale=5.0), start(loader)
    train(*old, FACTORS[:4])
    new[2].load_state_dict(old[2].state_dict())
    new = (*new[:2], pickle.loads(pickle.dumps(new[2])))
    assert [x[2:] for x in train(*new, [1] * 4)] == [x[2:] for x in train(*old, [1] * 4)]


@pytest.mark.parametrize(
    "make",
    [
        lambda t: t.amp.GradScaler(),
        lambda t: t.GradScaler("cpu", enabled=False),
        lambda t: t.cuda.amp.GradScaler(),
        lambda t: t.cuda.amp.GradScaler(enabled=False),
    ],
)
def test_without_cuda_or_when_disabled_it_passes_everything_through(make):
    def program(torch):
        param, optimizer, _ = start(torch)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            scaler = make(torch)
        scaler.load_state_dict({})
        history = train(param, optimizer, scaler, FACTORS[:3], clip=True)
        return [w.category for w in caught], scaler.is_enabled(), scaler.scale(3), history

    agree(program)


@pytest.mark.parametrize(
    "steps",
    [
        "scaler.step(optimizer)",
        "scaler.unscale_(optimizer)",
        "scaler.update()",
        "scaler.scale(1.0)",
        "scaler.scale(param), scaler.step(optimizer)",
        "scaler.scale(param), scaler.unscale_(optimizer), scaler.update()",
        "backward(), scaler.update()",
        "backward(), scaler.unscale_(optimizer), scaler.unscale_(optimizer)",
        "backward(), scaler.step(optimizer), scaler.unscale_(optimizer)",
        "backward(), scaler.step(optimizer), scaler.step(optimizer)",
        "backward(), scaler.step(optimizer, closure=backward)",
        "backward(), scaler.update(torch.ones(2))",
        "scaler.load_state_dict({})",
        "train(*start(torch, 'float16'), [1])",
        "start(torch, growth_factor=1.0)",
        "start(torch, backoff_factor=1.0)",
    ],
)
def test_refusals(steps):
    def program(torch):
        param, optimizer, scaler = start(torch)

        def backward():
            scaler.scale(param.sum()).backward()

        eval(steps, globals(), locals())

    both_refuse(program)
