"""The later optimizers, autocast and loss scaling, once on each backend."""

import pytest

import reftorch
from oracle import agree, sample


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Adadelta", {}),
        ("Adagrad", {"lr_decay": 0.2}),
        ("Adamax", {}),
        ("NAdam", {"decoupled_weight_decay": True}),
        ("RAdam", {}),
        ("RMSprop", {"momentum": 0.5, "centered": True}),
    ],
)
def test_scheduled_steps(name, options):
    def program(torch):
        param = sample(torch, 3, 4)
        optimizer = getattr(torch.optim, name)([param], 0.05, weight_decay=0.3, **options)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        for step in range(7):
            param.grad = sample(torch, 3, 4, seed=step + 1)
            optimizer.step()
            scheduler.step()
        return param, optimizer.state_dict()

    agree(program)


def test_a_complex_parameter_and_its_state_are_written_through():
    def program(torch):
        param = torch.view_as_complex(sample(torch, 3, 4, 2)).t()
        optimizer = torch.optim.Adamax([param], lr=0.5)
        for step in range(2):
            param.grad = torch.view_as_complex(sample(torch, 4, 3, 2, seed=step + 1))
            optimizer.step()
        return param, optimizer.state_dict()

    agree(program)


def test_lbfgs():
    def program(torch):
        param, weights = sample(torch, 4, grad=True), sample(torch, 4, low=1, high=3)
        optimizer = torch.optim.LBFGS([param], max_iter=3, line_search_fn="strong_wolfe")

        def closure():
            optimizer.zero_grad()
            loss = (param * param * weights).sum()
            loss.backward()
            return loss

        return optimizer.step(closure), param

    agree(program)


def test_mixed_precision_training_written_for_the_cpu():
    def program(torch):
        torch.manual_seed(0)
        model = torch.nn.Linear(4, 3)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        scaler, scales = torch.amp.GradScaler("cpu", 2.0**19, growth_interval=2), []
        for _ in range(7):  # the first steps overflow float16
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.float16):
                out = model(sample(torch, 2, 4))
                loss = torch.nn.functional.mse_loss(out, sample(torch, 2, 3))
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            scales.append(scaler.get_scale())
        return out, loss.dtype, model.weight.half(), scales

    agree(program)


def test_a_tensors_own_device_type_switches_autocast():
    def program(torch):
        x = sample(torch, 2, 2)
        with torch.autocast(x.device.type):
            seen = [(x @ x).dtype]
        with torch.autocast("cpu"):
            seen += [torch.is_autocast_enabled(x.device.type), (x.cpu() @ x).dtype]
            with torch.autocast(x.device.type, enabled=False):
                seen.append((x @ x).dtype)
        return seen

    agree(program)


def test_cuda_names_the_chosen_backend():
    x, is_there = sample(reftorch, 2, 2), reftorch.cuda.is_available()
    with reftorch.autocast("cuda", enabled=is_there):
        assert (x @ x).dtype == (reftorch.float16 if is_there else reftorch.float32)
        assert (x.cpu() @ x.cpu()).dtype == reftorch.float32
        assert reftorch.is_autocast_enabled() == is_there
    assert reftorch.amp.GradScaler("cuda", enabled=is_there).is_enabled() == is_there
