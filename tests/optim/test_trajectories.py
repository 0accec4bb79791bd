"""Every optimizer against PyTorch's, step by step."""

import copy
import inspect
import io
import pickle

import pytest
import torch as pytorch

import reftorch
from oracle import agree, assert_same, both_refuse, sample
from reftorch.compute import selection

DECAYING = {"weight_decay": 0.3, "maximize": True}
DECOUPLED = {"weight_decay": 0.3, "decoupled_weight_decay": True}
FAST = {"betas": (0.5, 0.8), "eps": 0.1}
OPTIONS = {
    "SGD": [{"momentum": 0.5, **DECAYING}],
    "Adam": [{"amsgrad": True, **DECAYING}],
    "AdamW": [{}],
    "Adadelta": [{}, {"rho": 0.5, "eps": 0.1, **DECAYING}],
    "Adagrad": [{}, {"lr_decay": 0.2, "initial_accumulator_value": 3, "eps": 0.1, **DECAYING}],
    "Adamax": [{}, {**FAST, **DECAYING}],
    "NAdam": [{}, {**FAST, **DECOUPLED}, {"momentum_decay": 0.5, **DECAYING}],
    "RAdam": [{}, {**FAST, **DECOUPLED}, {"betas": (0.9, 0.5)}, DECAYING],
    "RMSprop": [
        {},
        {"momentum": 0.5, "alpha": 0.8},
        {"centered": True, "eps": 0.1},
        {"momentum": 0.5, "centered": True, **DECAYING},
    ],
}
SETTINGS = [(name, options) for name, each in OPTIONS.items() for options in each]
RICHEST = [(name, each[-1]) for name, each in OPTIONS.items()]


def values(torch, *shape, dtype, seed=0):
    if "complex" not in dtype:
        return sample(torch, *shape, dtype=dtype, seed=seed)
    return torch.view_as_complex(sample(torch, *shape, 2, dtype="float64", seed=seed))


def start(torch, name, options, dtype="float64"):
    """A transposed parameter, a 0-d one, and one that never gets a gradient."""
    params = [values(torch, 3, 4, dtype=dtype).t(), values(torch, dtype=dtype)]
    params.append(values(torch, 2, dtype=dtype))
    return getattr(torch.optim, name)([p.clone() for p in params], lr=0.05, **options)


def descend(torch, optimizer, steps):
    params = optimizer.param_groups[0]["params"]
    dtype = str(params[0].dtype).removeprefix("torch.")
    for step in steps:
        for param in params[:2]:
            param.grad = values(torch, *param.shape, dtype=dtype, seed=step + 1)
        optimizer.step()
    return params, optimizer.state_dict()


def handed_over(state, saver, loader):
    file = io.BytesIO()
    saver.save(state, file)
    file.seek(0)
    return loader.load(file, weights_only=True)


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
@pytest.mark.parametrize(("name", "options"), SETTINGS)
def test_steps_and_state(name, options, dtype):
    def program(torch):
        optimizer = start(torch, name, options, dtype)
        before = copy.deepcopy(optimizer.state_dict())
        return before, descend(torch, optimizer, range(12)), repr(optimizer)

    agree(program)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("name", "options"), RICHEST)
def test_half_precision(name, options, dtype):
    def program(torch):
        params, saved = descend(torch, start(torch, name, options, dtype), range(3))
        return params, {key: value.dtype for key, value in saved["state"][0].items()}

    agree(program)


@pytest.mark.parametrize(("name", "options"), RICHEST)
def test_a_half_precision_step_is_rounded_only_once(name, options):
    def stepped(dtype):
        param = sample(reftorch, 20, dtype="bfloat16").to(dtype)
        param.grad = sample(reftorch, 20, dtype="bfloat16", seed=1).to(dtype)
        getattr(reftorch.optim, name)([param], lr=0.5, **options).step()
        return param.bfloat16().tolist()

    assert stepped(reftorch.bfloat16) == stepped(reftorch.float32)


@pytest.mark.parametrize(("saver", "loader"), [(reftorch, pytorch), (pytorch, reftorch)])
@pytest.mark.parametrize(("name", "options"), RICHEST)
def test_state_travels_between_the_libraries(name, options, saver, loader):
    def resumed(first, second):
        params, state = handed_over(
            descend(first, start(first, name, options), range(4)), first, second
        )
        optimizer = getattr(second.optim, name)(params)
        optimizer.load_state_dict(state)
        return descend(second, optimizer, range(4, 8))

    assert_same(handed_over(resumed(saver, loader), loader, reftorch), resumed(pytorch, pytorch))


@pytest.mark.parametrize("name", [*OPTIONS, "LBFGS"])
def test_signatures(name):
    def program(torch):
        found = inspect.signature(getattr(torch.optim, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in found]

    agree(program)


def test_counts_are_doubles_when_the_default_dtype_is():
    def program(torch):
        torch.set_default_dtype(torch.float64)
        try:
            return descend(torch, start(torch, "NAdam", {}), range(3))
        finally:
            torch.set_default_dtype(torch.float32)

    agree(program)


def test_adagrad_starts_a_late_group_from_the_same_sum():
    def program(torch):
        optimizer = start(torch, "Adagrad", {"initial_accumulator_value": 2})
        late = sample(torch, 3, grad=True)
        optimizer.add_param_group({"params": late})
        late.sum().backward()
        return descend(torch, optimizer, range(2)), late

    agree(program)


def test_state_follows_a_model_that_is_converted_later():
    def trained(convert_first):
        reftorch.manual_seed(0)
        model = reftorch.nn.Linear(3, 2)
        optimizer = reftorch.optim.Adagrad(
            (model.double() if convert_first else model).parameters()
        )
        model.double()(sample(reftorch, 3, dtype="float64")).sum().backward()
        optimizer.step()
        return model.weight.tolist(), optimizer.state[model.weight]["sum"].tolist()

    assert trained(convert_first=False) == trained(convert_first=True)


def test_state_of_another_shape_is_refused():
    def program(torch):
        params, state = descend(torch, start(torch, "RMSprop", {}), range(1))
        optimizer = torch.optim.RMSprop([params[1], params[0], params[2]])
        optimizer.load_state_dict(state)
        optimizer.step()

    both_refuse(program)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Adadelta", {"rho": 1.5}),
        ("Adagrad", {"lr_decay": -1}),
        ("Adagrad", {"initial_accumulator_value": -1}),
        ("Adamax", {"betas": (1.0, 0.5)}),
        ("NAdam", {"momentum_decay": -1}),
        ("RAdam", {"eps": -1}),
        ("RMSprop", {"alpha": -1}),
        ("RMSprop", {"momentum": -1}),
    ],
)
def test_refusals(name, options):
    both_refuse(lambda torch: start(torch, name, options))


def test_step_hooks_run_in_order_and_may_change_the_arguments():
    def program(torch):
        module = __import__(f"{torch.__name__}.optim.optimizer", fromlist=["*"])
        optimizer, calls = start(torch, "SGD", {}), []

        def noting(label):
            return lambda given, args, kwargs: calls.append((label, given is optimizer, len(args)))

        handles = [
            optimizer.register_step_post_hook(noting("own post")),
            optimizer.register_step_pre_hook(noting("own pre")),
            optimizer.register_step_pre_hook(lambda _, args, __: (args, {"closure": lambda: 7})),
            module.register_optimizer_step_post_hook(noting("shared post")),
            module.register_optimizer_step_pre_hook(noting("shared pre")),
        ]
        try:
            calls.append(optimizer.step())
        finally:
            for handle in handles:
                handle.remove()
        return calls, optimizer.step()

    agree(program)


def test_a_pre_hook_must_return_arguments_or_nothing():
    def program(torch):
        optimizer = start(torch, "SGD", {})
        optimizer.register_step_pre_hook(lambda *_: 3)
        optimizer.step()

    both_refuse(program)


def test_hooks_run_once_when_a_subclass_calls_its_parent():
    class Loud(reftorch.optim.SGD):
        def step(self):
            return super().step(lambda: "done")

    optimizer, calls = Loud([reftorch.ones(1)]), []
    optimizer.register_step_post_hook(lambda *_: calls.append(1))
    assert (optimizer.step(), optimizer.step(), calls) == ("done", "done", [1, 1])


def test_state_dict_hooks():
    def program(torch):
        optimizer, calls = start(torch, "SGD", {}), []
        optimizer.register_state_dict_pre_hook(lambda _: calls.append("second"))
        optimizer.register_state_dict_pre_hook(lambda _: calls.append("first"), prepend=True)
        optimizer.register_state_dict_post_hook(lambda _, state: {"wrapped": state})
        optimizer.register_load_state_dict_pre_hook(lambda _, state: state["wrapped"])
        optimizer.register_load_state_dict_post_hook(lambda _: calls.append("loaded"))
        saved = optimizer.state_dict()
        optimizer.load_state_dict(saved)
        return calls, saved

    agree(program)


def test_hooks_stay_out_of_a_pickle():
    optimizer = start(reftorch, "Adam", {})
    optimizer.register_step_pre_hook(lambda *_: pytest.fail("the copy ran the hook"))
    _, state = descend(reftorch, pickle.loads(pickle.dumps(optimizer)), range(1))
    assert state["state"][0]["step"] == 1


def test_a_wrapper_that_skips_the_constructor():
    def program(torch):
        class Twice(torch.optim.Optimizer):
            def __init__(self, inner):
                self.inner, self.param_groups, self._name = inner, inner.param_groups, "twice"

            def step(self):
                self.inner.step()
                self.inner.step()

            def state_dict(self):
                return self.inner.state_dict()

        return descend(torch, Twice(start(torch, "Adam", {})), range(2))

    agree(program)


def test_a_required_option_must_be_given():
    def program(torch):
        required = __import__(f"{torch.__name__}.optim.optimizer", fromlist=["*"]).required
        torch.optim.Optimizer([torch.ones(1)], {"lr": required})

    both_refuse(program)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "options"), RICHEST)
def test_later_steps_and_new_rates_compile_nothing(name, options):
    compiled = selection.load("opencl").device.driver._compiled
    param = reftorch.ones(3, device="opencl")
    param.grad = reftorch.ones_like(param)
    optimizer, counts = getattr(reftorch.optim, name)([param], **options), set()
    for step in range(8):  # RAdam changes its rule at the sixth
        optimizer.param_groups[0]["lr"] = 0.1 / (step + 1)
        optimizer.step()
        counts.add(len(compiled))
    assert len(counts) == 1
