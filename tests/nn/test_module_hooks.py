"""Backward hooks, state-dictionary hooks and the rest of Module, against PyTorch's."""

import copy
import gc
import pickle
import weakref

import pytest

import reftorch
from oracle import agree, both_refuse, gradients, sample

pytestmark = pytest.mark.filterwarnings("ignore:.*backward hook")


def mixer(torch):
    class Mixer(torch.nn.Linear):
        def forward(self, a, scale, b, shift=0):
            return super().forward(a * b + shift) * scale, "text", a.argmax(), a.sin()

    torch.manual_seed(0)
    return Mixer(2, 3)


@pytest.mark.parametrize("inputs_have_grad", [True, False])
def test_full_backward_hooks(inputs_have_grad):
    def program(torch):
        module, seen = mixer(torch), []

        def double_first(module, grads, *grad_output):
            seen.append((grads, grad_output))
            return None if grads[0] is None else (2 * grads[0], *grads[1:])

        module.register_full_backward_hook(double_first)
        module.register_full_backward_hook(lambda *_: seen.append("first"), prepend=True)
        module.register_full_backward_pre_hook(double_first)
        module.register_full_backward_hook(lambda *_: seen.append("removed")).remove()
        a, b = sample(torch, 2, grad=inputs_have_grad), sample(torch, 2, seed=1)
        result = module(a, 0.5, b, shift=b)
        for _ in range(2):
            result[0].square().sum().backward(retain_graph=True)
        with torch.no_grad():
            unwatched = module(a, 0.5, b)
        return result, unwatched, seen, a.grad, module.weight.grad

    agree(program)


def test_backward_hooks_run_for_each_call_and_allow_second_derivatives():
    def program(torch):
        module, seen, x = torch.nn.Tanh(), [], sample(torch, 3, grad=True)
        module.register_full_backward_hook(lambda _, *grads: seen.append(grads))
        (slope,) = gradients(torch, module(module(x)), x, create_graph=True)
        return seen[:], gradients(torch, slope, x)

    agree(program)


def test_guided_backpropagation_with_the_obsolete_hook():
    def program(torch):
        torch.manual_seed(0)
        nn, seen, x = torch.nn, [], sample(torch, 1, 2, 4, 4, grad=True)
        model = nn.Sequential(nn.Conv2d(2, 3, 2), nn.ReLU(inplace=True), nn.Conv2d(3, 1, 2))
        model[0].register_backward_hook(lambda _, grad_input, grad_output: seen.append(grad_output))
        model[1].register_backward_hook(lambda _, grad_input, __: (grad_input[0].clamp(min=0),))
        model(x).sum().backward()
        return x.grad, seen

    agree(program)


@pytest.mark.parametrize("register", ["register_full_backward_hook", "register_backward_hook"])
def test_a_hooked_graph_is_freed_without_the_cycle_collector(register):
    module, x = reftorch.nn.Tanh(), reftorch.ones(2, requires_grad=True)
    getattr(module, register)(print)
    gc.disable()
    try:
        node = weakref.ref(module(x).grad_fn)
        assert node() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("layer", "needs_grad", "returned"),
    [
        ("Tanh()", True, lambda x: (x, x)),
        ("Tanh()", True, lambda x: x),
        ("Tanh()", True, lambda x: (x.repeat(2),)),
        ("Linear(1, 1)", False, lambda x: (x,)),
        ("ReLU(inplace=True)", True, lambda x: None),
    ],
)
def test_backward_hooks_refuse(layer, needs_grad, returned):
    def program(torch):
        module = eval(layer, vars(torch.nn).copy())
        module.register_full_backward_hook(lambda *_: returned(torch.ones(1)))
        module(sample(torch, 1, grad=needs_grad) * 2).backward()

    both_refuse(program)


def test_the_two_kinds_of_backward_hook_dont_mix():
    def program(torch):
        module = torch.nn.Tanh()
        module.register_backward_hook(print)
        module.register_full_backward_hook(print)

    both_refuse(program)


def test_a_result_that_hooks_cannot_watch_is_warned_of():
    module = reftorch.nn.Identity()
    module.register_full_backward_hook(print)
    with pytest.warns(UserWarning, match="returned a dict") as caught:
        module({"x": reftorch.ones(1)})
    assert caught[0].filename == __file__


def negate(module, args, kwargs, output):
    return -output


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_handle_serves_the_copy(duplicate):
    module = reftorch.nn.Identity()
    module.handle = module.register_forward_hook(negate, with_kwargs=True)
    twin = duplicate(module)
    assert twin(1) == -1
    twin.handle.remove()
    assert (twin(1), module(1)) == (1, -1)
    assert isinstance(twin.handle, reftorch.utils.hooks.RemovableHandle)


def test_a_pickle_may_lack_the_newer_tables():
    module = reftorch.nn.Linear(1, 1)
    for name in [name for name in vars(module) if "hook" in name]:
        delattr(module, name)
    twin = pickle.loads(pickle.dumps(module))
    twin.load_state_dict(twin.state_dict())
    assert twin(reftorch.zeros(1)).item() == module.bias.item()


def test_state_dictionary_hooks():
    def program(torch):
        torch.manual_seed(0)
        nn, seen = torch.nn, []
        model = nn.Sequential(nn.Linear(1, 2), nn.BatchNorm1d(2))

        def rename(module, state, prefix, metadata):
            state[prefix + "w"] = state.pop(prefix + "weight")

        def rename_back(module, state, prefix, metadata, *reports):
            seen.append((prefix, metadata["version"], copy.deepcopy(reports)))
            state[prefix + "weight"] = state.pop(prefix + "w") + 1

        def forgive(module, keys):
            seen.append((keys.missing_keys[:], keys.unexpected_keys[:], model[0].weight.clone()))
            keys.missing_keys.clear()
            keys.unexpected_keys.clear()

        model[1].register_state_dict_pre_hook(lambda module, *rest: seen.append(rest))
        model[0].register_state_dict_post_hook(rename)
        model[0].register_load_state_dict_pre_hook(rename_back)
        model._register_load_state_dict_pre_hook(lambda state, *_: state.pop("ignored"))
        model.register_load_state_dict_post_hook(forgive)
        state = model.state_dict()
        state.update({"ignored": 1, "1.other": 2, "2.weight": 3, "0.bias.more": 4})
        del state["1.bias"]
        return repr(model.load_state_dict(state)), list(state), state._metadata, seen

    agree(program)


def test_extra_state_and_overridden_loading():
    def program(torch):
        class Counted(torch.nn.Linear):
            count = 3

            def get_extra_state(self):
                return {"count": self.count}

            def set_extra_state(self, state):
                self.count += state["count"]

        class Renamed(torch.nn.Linear):
            def _load_from_state_dict(self, state, prefix, *rest):
                state[prefix + "bias"] = state.pop(prefix + "bias") * 0
                super()._load_from_state_dict(state, prefix, *rest)
                self.total = self.bias.sum()

        torch.manual_seed(0)
        plain, custom = torch.nn.Sequential(Counted(1, 1)), torch.nn.Sequential(Renamed(1, 1))
        for model in (plain, custom):
            model.load_state_dict(model.state_dict())
        absent = plain.load_state_dict({}, strict=False)
        return plain.state_dict(), absent.missing_keys, custom[0].total

    agree(program)


def test_the_rest_of_module():
    def program(torch):
        torch.manual_seed(0)
        nn = torch.nn
        model = nn.Sequential(nn.BatchNorm1d(2), nn.Sequential(*[nn.ReLU()] * 2))
        model.set_submodule("1.extra", nn.Tanh())
        model.set_submodule("0", nn.BatchNorm1d(1), strict=True)
        model.mask = nn.Buffer(torch.ones(2), persistent=False)
        model.scale = nn.Buffer(torch.ones(1))
        converted = copy.deepcopy(model).type(torch.float64).state_dict()
        shapes = [tuple(x.shape) for x in model.to_empty(device="cpu").buffers()]
        return repr(model), converted, shapes, len(list(model.modules(remove_duplicate=False)))

    agree(program)


@pytest.mark.filterwarnings("ignore:Complex modules")
def test_complex_modules():
    def program(torch):
        layer = torch.nn.Linear(1, 1).to(torch.complex64)
        return layer.double().weight.dtype, layer.to(torch.complex128).weight.dtype

    agree(program)


@pytest.mark.parametrize(
    "code",
    [
        "layer.set_submodule('', layer)",
        "layer.set_submodule('a', 3)",
        "layer.set_submodule('weight', nn.ReLU())",
        "layer.get_extra_state()",
        "layer.register_state_dict_post_hook(lambda *_: {}), layer.state_dict()",
        "layer.register_load_state_dict_post_hook(lambda *_: 1), layer.load_state_dict({})",
        "layer.register_load_state_dict_pre_hook(lambda *_: None), layer.load_state_dict({})",
        "nn.utils.vector_to_parameters(layer.bias, layer.parameters())",
        "nn.utils.vector_to_parameters([1.0, 2.0], layer.parameters())",
    ],
)
def test_refusal(code):
    both_refuse(lambda torch: eval(code, {"nn": torch.nn, "layer": torch.nn.Linear(1, 1)}))


def test_a_strict_set_submodule_refuses_a_new_name():
    def program(torch):
        torch.nn.Linear(1, 1).set_submodule("extra", torch.nn.ReLU(), strict=True)

    both_refuse(program, unknown="extra")


def test_parameters_as_a_vector():
    def program(torch):
        torch.manual_seed(0)
        utils, layer = torch.nn.utils, torch.nn.Linear(2, 3)
        vector = utils.parameters_to_vector(layer.parameters())
        grads = gradients(torch, vector, *layer.parameters())
        new = torch.arange(9.0)
        utils.vector_to_parameters(new, layer.parameters())
        new *= 2
        return vector, grads, dict(layer.named_parameters())

    agree(program)


def test_data_parallel():
    def program(torch):
        torch.manual_seed(0)
        model = torch.nn.DataParallel(torch.nn.Linear(2, 3), device_ids=[0, 1])
        return repr(model), model.state_dict(), model(input=sample(torch, 4, 2)), model.device_ids

    agree(program)
