"""Programs print their rates in full, so these must equal PyTorch's to the last bit."""

import inspect
import io
import warnings

import pytest
import torch as pytorch

import reftorch
from oracle import agree, both_refuse


class Fading:
    def __init__(self):
        self.calls = 0

    def __call__(self, _):
        self.calls += 1
        return 0.9**self.calls


def users(base):
    class Warmup(base):
        def __init__(self, optimizer, epochs):
            self.epochs = epochs
            super().__init__(optimizer)

        def get_lr(self):
            assert self._get_lr_called_within_step
            return [lr * min(1, self._step_count / self.epochs) for lr in self.base_lrs]

    return Warmup


def halved(base):
    class Halved(base):
        def get_lr(self):
            return [lr / 2 for lr in super().get_lr()]

    return Halved


# Each takes the lr_scheduler module, the optimizer, and perhaps last_epoch.
SINGLE = {
    "lambda": lambda s, o, **k: s.LambdaLR(o, [lambda epoch: 1 / (epoch + 2), Fading()], **k),
    "multiplicative": lambda s, o, **k: s.MultiplicativeLR(o, lambda epoch: 0.9, **k),
    "step": lambda s, o, **k: s.StepLR(o, 2, 0.7, **k),
    "multistep": lambda s, o, **k: s.MultiStepLR(o, [9, 0, 4, 4], 0.7, **k),
    "exponential": lambda s, o, **k: s.ExponentialLR(o, 0.9, **k),
    "constant": lambda s, o, **k: s.ConstantLR(o, 0.3, 4, **k),
    "linear": lambda s, o, **k: s.LinearLR(o, 0.3, 0.9, 7, **k),
    "polynomial": lambda s, o, **k: s.PolynomialLR(o, 9, 1.5, **k),
    "cosine": lambda s, o, **k: s.CosineAnnealingLR(o, 7, 0.01, **k),
    "restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 3, **k),
    "longer restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 3, 2, 0.01, **k),
    "cyclic": lambda s, o, **k: s.CyclicLR(o, 0.01, [0.3, 0.7], 3, 4, **k),
    "halving": lambda s, o, **k: s.CyclicLR(o, 0.01, 0.3, 3, mode="triangular2", **k),
    "shrinking": lambda s, o, **k: s.CyclicLR(o, 0.01, 0.3, 3, 2, "exp_range", 0.9, **k),
    "own peaks": lambda s, o, **k: s.CyclicLR(
        o, 0.01, 0.3, 3, scale_fn=lambda x: 1 / (x + 1), scale_mode="iterations", **k
    ),
    "level momentum": lambda s, o, **k: s.CyclicLR(o, 0.01, 0.3, 3, cycle_momentum=False, **k),
    "one cycle": lambda s, o, **k: s.OneCycleLR(o, [0.3, 0.7], 30, **k),
    "three phases": lambda s, o, **k: s.OneCycleLR(
        o, 0.3, None, 3, 10, 0.25, "linear", max_momentum=[0.9, 0.99], three_phase=True, **k
    ),
}
COMPOUND = {
    "sequential": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1), s.CosineAnnealingLR(o, 7), s.ExponentialLR(o, 0.9)], [4, 12]
    ),
    "no warmup": lambda s, o: s.SequentialLR(o, [s.ConstantLR(o), s.StepLR(o, 2)], [0]),
    "into restarts": lambda s, o: s.SequentialLR(
        o, [s.LambdaLR(o, lambda e: e / 4), s.CosineAnnealingWarmRestarts(o, 3, 2)], [4]
    ),
    "chained": lambda s, o: s.ChainedScheduler(
        [s.ConstantLR(o), s.CosineAnnealingLR(o, 7), s.ExponentialLR(o, 0.9)]
    ),
    "nested": lambda s, o: s.ChainedScheduler([COMPOUND["sequential"](s, o), s.StepLR(o, 3)], o),
    "user's": lambda s, o: users(s.LRScheduler)(o, 9),
    "older user's": lambda s, o: users(s._LRScheduler)(o, 9),
    "user's over ours": lambda s, o: halved(s.CosineAnnealingLR)(o, 30),
}
ALL = SINGLE | COMPOUND
LIBRARIES = (reftorch, pytorch)
pytestmark = pytest.mark.filterwarnings("error", "ignore:The epoch parameter")


def optimizer_for(torch, name="SGD"):
    groups = [{"params": [torch.ones(1)], "lr": lr} for lr in (0.1, 0.37)]
    return getattr(torch.optim, name)(groups)


def build(torch, name, optimizer="SGD"):
    return ALL[name](torch.optim.lr_scheduler, optimizer_for(torch, optimizer))


def run(scheduler, epochs, *metric):
    """The groups' options and the scheduler's state, after each epoch."""
    history = []
    for _ in range(epochs):
        scheduler.optimizer.step()
        scheduler.step(*metric)
        groups = scheduler.optimizer.state_dict()["param_groups"]
        history.append((groups, scheduler.get_last_lr(), scheduler.state_dict()))
    return history


def equal(program):
    assert program(reftorch) == program(pytorch)


@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
@pytest.mark.parametrize("name", ALL)
def test_rates_and_state(name, optimizer):
    def program(torch):
        scheduler = build(torch, name, optimizer)
        return scheduler.get_last_lr(), scheduler.state_dict(), run(scheduler, 30)

    equal(program)


@pytest.mark.parametrize(("saver", "loader"), [LIBRARIES, LIBRARIES[::-1]])
@pytest.mark.parametrize("name", ALL)
def test_state_travels_between_the_libraries(name, saver, loader):
    old, new, file = build(saver, name), build(loader, name), io.BytesIO()
    run(old, 5)
    saver.save((old.state_dict(), old.optimizer.state_dict()), file)
    file.seek(0)
    for target, state in zip((new, new.optimizer), loader.load(file, weights_only=True)):
        target.load_state_dict(state)
    assert run(new, 12) == run(old, 12)


@pytest.mark.parametrize("last_epoch", [2, 3, 10])
@pytest.mark.parametrize("name", SINGLE)
def test_resuming_from_last_epoch(name, last_epoch):
    def program(torch):
        old = build(torch, name)
        run(old, last_epoch)
        new = SINGLE[name](torch.optim.lr_scheduler, old.optimizer, last_epoch=last_epoch)
        return new.get_last_lr(), run(new, 8)

    equal(program)


@pytest.mark.parametrize("name", SINGLE)
def test_two_on_one_optimizer(name):
    def program(torch):
        first = build(torch, "linear")
        second = SINGLE[name](torch.optim.lr_scheduler, first.optimizer)
        return [(run(first, 1), run(second, 1)) for _ in range(18)]

    equal(program)


@pytest.mark.parametrize("name", SINGLE)
def test_jumping_to_an_epoch(name):
    def program(torch):
        scheduler = build(torch, name)
        return [run(scheduler, 1, epoch) for epoch in (5, 1, None, 9, 0, 2.5, 21, 12.25, None)]

    equal(program)


@pytest.mark.parametrize(
    "options",
    [
        {"patience": 1},
        {"patience": 0, "cooldown": 2, "min_lr": [0.02, 0.001], "threshold": 0.15},
        {"patience": 1, "mode": "max", "threshold": 0.3, "factor": 0.5, "min_lr": 0.03},
        {"patience": 0, "mode": "max", "threshold_mode": "abs", "threshold": 1, "eps": 0.005},
        {"patience": 1, "threshold_mode": "abs", "threshold": 1},
    ],
)
def test_plateaus(options):
    def program(torch):
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer_for(torch), **options)
        metrics = [5, 4.5, torch.tensor(4.25), 6, 7, 2, float("nan"), 2, 9, 9.5, 1.9, 3, 3, 3]
        return [scheduler.state_dict()] + [run(scheduler, 1, metric) for metric in metrics]

    equal(program)


def test_a_plateau_reaches_a_group_added_later():
    def program(torch):
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer_for(torch), patience=0)
        scheduler.optimizer.add_param_group({"params": torch.ones(1)})
        return run(scheduler, 3, 1.0)

    equal(program)


def test_a_rate_that_is_a_tensor_changes_in_place():
    def program(torch):
        rate = torch.tensor(0.5)
        optimizer = torch.optim.SGD([torch.ones(1)], lr=rate)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5)
        rates = [last for _, last, _ in run(scheduler, 3)]
        return rate, rates, scheduler.base_lrs, optimizer.param_groups[0]["lr"] is rate

    agree(program)


@pytest.mark.parametrize(
    "use",
    [
        lambda scheduler: (scheduler.step(), scheduler.step()),
        lambda scheduler: run(scheduler, 2),
        lambda scheduler: run(scheduler, 1, 3),
        lambda scheduler: scheduler.get_lr(),
    ],
)
@pytest.mark.parametrize("name", ["step", "lambda", "restarts", "one cycle"])
def test_warnings(name, use):
    def program(torch):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            use(build(torch, name))
        return [(warning.category, str(warning.message)[:29]) for warning in caught]

    equal(program)


def test_the_warning_of_the_wrong_order_points_at_the_users_line():
    with pytest.warns(UserWarning, match=r"before `optimizer.step\(\)`") as caught:
        build(reftorch, "step").step()
    assert caught[0].filename == __file__


@pytest.mark.parametrize("name", pytorch.optim.lr_scheduler.__all__)
def test_signatures(name):
    def program(torch):
        found = inspect.signature(getattr(torch.optim.lr_scheduler, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in found]

    equal(program)


def outgrown(scheduler):
    scheduler.optimizer.add_param_group({"params": []})
    run(scheduler, 2)


@pytest.mark.parametrize(
    "program",
    [
        lambda s, o: s.LRScheduler(o),
        lambda s, o: s.StepLR(3, 2),
        lambda s, o: s.StepLR(o, 2, last_epoch=3),
        lambda s, o: s.ConstantLR(o, 2),
        lambda s, o: s.LinearLR(o, 0),
        lambda s, o: s.LinearLR(o, 0.5, 2),
        lambda s, o: s.LambdaLR(o, [abs]),
        lambda s, o: s.LambdaLR(o, 0.5),
        lambda s, o: outgrown(s.LambdaLR(o, abs)),
        lambda s, o: outgrown(users(s.LRScheduler)(o, 3)),
        lambda s, o: s.MultiplicativeLR(o, 0.5),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 1.5),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 1, 0),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 1, 1, "0"),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 1).step(-1),
        lambda s, o: s.OneCycleLR(o, 1),
        lambda s, o: s.OneCycleLR(o, 1, 1.5),
        lambda s, o: s.OneCycleLR(o, 1, epochs=2),
        lambda s, o: s.OneCycleLR(o, 1, 9, pct_start=1.5),
        lambda s, o: s.OneCycleLR(o, 1, 9, anneal_strategy="sin"),
        lambda s, o: s.OneCycleLR(o, [1], 9),
        lambda s, o: run(s.OneCycleLR(o, 1, 9), 10),
        lambda s, o: s.CyclicLR(o, 1, 2, mode="square"),
        lambda s, o: (o.defaults.pop("momentum"), s.CyclicLR(o, 1, 2)),
        lambda s, o: s.ReduceLROnPlateau(o, factor=1),
        lambda s, o: s.ReduceLROnPlateau(o, mode="least"),
        lambda s, o: s.ReduceLROnPlateau(o, threshold_mode="both"),
        lambda s, o: s.ReduceLROnPlateau(o, min_lr=[0]),
        lambda s, o: s.ReduceLROnPlateau(o).step(),
        lambda s, o: s.SequentialLR(o, [], []),
        lambda s, o: s.SequentialLR(o, [3], []),
        lambda s, o: s.SequentialLR(o, [s.StepLR(o, 1)], [1]),
        lambda s, o: s.SequentialLR(o, [s.ReduceLROnPlateau(o)], []),
        lambda s, o: s.ChainedScheduler([s.StepLR(o, 1)], type(o)(o.param_groups)),
    ],
)
def test_refusals(program):
    both_refuse(lambda torch: program(torch.optim.lr_scheduler, optimizer_for(torch)))
