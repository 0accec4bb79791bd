"""Training runs to save halfway: every optimizer and scheduler, and a GradScaler.

Each is saved as whole objects, and as state dicts that are loaded into new ones.
"""

import functools

import reftorch as torch
from reftorch import nn, optim
from reftorch.optim import lr_scheduler
from release import user_code

OPTIMIZERS = {
    "Adadelta": {},
    "Adagrad": {"lr_decay": 0.1},
    "Adam": {"lr": 0.1, "amsgrad": True},
    "AdamW": {"lr": 0.1},
    "Adamax": {"lr": 0.1},
    "LBFGS": {"lr": 0.1, "max_iter": 2},
    "NAdam": {"lr": 0.1},
    "RAdam": {"lr": 0.1},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "SGD": {"lr": 0.1, "momentum": 0.9, "nesterov": True},
}
SCHEDULERS = {
    "ConstantLR": {"total_iters": 5},
    "CosineAnnealingLR": {"T_max": 8},
    "CosineAnnealingWarmRestarts": {"T_0": 2, "T_mult": 2},
    "CyclicLR": {"base_lr": 0.01, "max_lr": 0.1, "step_size_up": 2, "mode": "triangular2"},
    "ExponentialLR": {"gamma": 0.8},
    "LambdaLR": {"lr_lambda": user_code.decay},
    "LinearLR": {},
    "MultiStepLR": {"milestones": [2, 5]},
    "MultiplicativeLR": {"lr_lambda": user_code.decay},
    "OneCycleLR": {"max_lr": 0.1, "total_steps": 12},
    "PolynomialLR": {"total_iters": 8},
    "ReduceLROnPlateau": {"mode": "max", "patience": 1},
    "StepLR": {"step_size": 2},
}


def _with_optimizer(name):
    model = nn.Linear(3, 2)
    groups = [{"params": [model.weight]}, {"params": [model.bias], "lr": 0.05}]
    parameters = model.parameters() if name == "LBFGS" else groups  # it takes only one group
    return {"model": model, "optimizer": getattr(optim, name)(parameters, **OPTIMIZERS[name])}


def _with_scheduler(name):
    run = _with_optimizer("SGD")
    optimizer = run["optimizer"]
    if name in SCHEDULERS:
        return run | {"scheduler": getattr(lr_scheduler, name)(optimizer, **SCHEDULERS[name])}
    parts = [lr_scheduler.LinearLR(optimizer), lr_scheduler.ExponentialLR(optimizer, 0.8)]
    if name == "SequentialLR":
        return run | {"scheduler": lr_scheduler.SequentialLR(optimizer, parts, milestones=[5])}
    return run | {"scheduler": lr_scheduler.ChainedScheduler(parts)}


def _with_scaler():
    scaler = torch.amp.GradScaler("cpu", init_scale=4.0, growth_interval=2)
    return _with_optimizer("SGD") | {"scaler": scaler}


def _step(model, optimizer, scheduler=None, scaler=None):
    def closure():
        optimizer.zero_grad()
        loss = (model(torch.linspace(-1, 2, 12).view(4, 3)).tanh() - 0.5).square().mean()
        (scaler.scale(loss) if scaler else loss).backward()
        return loss

    if scaler:
        closure()
        scaler.step(optimizer)
        scaler.update()
        return scaler.get_scale()
    loss = optimizer.step(closure)
    if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
        scheduler.step(loss.item())
    elif scheduler:
        scheduler.step()
    return [group["lr"] for group in optimizer.param_groups]


def _halfway(build):
    run = build()
    for _ in range(3):
        _step(**run)
    return run


def _resume(run):
    return [(_step(**run), [p.tolist() for p in run["model"].parameters()]) for _ in range(4)]


def _states(build):
    return {name: part.state_dict() for name, part in _halfway(build).items()}


def _resume_from_states(build, states):
    run = build()
    for name, part in run.items():
        part.load_state_dict(states[name])
    return _resume(run)


def cases():
    builders = {name: functools.partial(_with_optimizer, name) for name in OPTIMIZERS}
    for name in [*SCHEDULERS, "SequentialLR", "ChainedScheduler"]:
        builders[name] = functools.partial(_with_scheduler, name)
    builders["GradScaler"] = _with_scaler
    for name, build in builders.items():
        yield name, (functools.partial(_halfway, build), _resume)
        resume = functools.partial(_resume_from_states, build)
        yield f"{name} as state dicts", (functools.partial(_states, build), resume)
