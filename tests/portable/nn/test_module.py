import copy
import pickle
from collections import OrderedDict

import pytest

import reftorch
from oracle import agree, sample


def model(torch, seed=0):
    """It has a shared layer, a tied weight, both kinds of buffer and every container."""
    nn = torch.nn
    torch.manual_seed(seed)
    net = nn.Module()
    net.body = nn.Sequential(OrderedDict(first=nn.Linear(2, 2), norm=nn.BatchNorm1d(2)))
    net.scale = nn.Parameter(torch.rand(2))
    net.register_buffer("steps", torch.tensor(3))
    net.scratch = nn.Buffer(torch.ones(2), persistent=False)
    net.heads = nn.ModuleList([nn.Linear(2, 2), net.body.first, nn.Sequential(nn.ReLU())])
    net.heads[0].weight = net.body.first.weight
    net.named = nn.ModuleDict({"b": nn.Tanh(), "a": nn.PReLU(), "none": None})
    net.listed = nn.ParameterList([torch.rand(2, 3), 7])
    net.keyed = nn.ParameterDict({"z": torch.rand(1), "y": nn.Parameter(torch.rand(2))})
    return net


def names(pairs):
    return [name for name, _ in pairs]


def test_walking_and_printing():
    def program(torch):
        net, visited = model(torch), []
        net.apply(lambda module: visited.append(type(module).__name__))
        return [
            dict(net.named_parameters()),
            dict(net.named_buffers("top")),
            names(net.named_parameters(remove_duplicate=False)),
            names(net.named_parameters(recurse=False)),
            names(net.named_modules()),
            names(net.named_children()),
            net.state_dict(),
            net.body.state_dict(prefix="x.", keep_vars=True),
            net.get_submodule("heads.2.0") is net.heads[-1][0],
            net.get_parameter("named.a.weight"),
            net.get_buffer("steps"),
            visited,
            repr(net),
            repr(net.scale),
        ]

    agree(program)


def test_assignment_files_a_value_by_its_kind():
    def program(torch):
        net = model(torch)
        net.steps, net.scratch, net.scale, net.plain = net.steps + 1, torch.zeros(1), None, 3
        net.plain = torch.nn.Parameter(torch.ones(1))
        net.heads = torch.nn.Parameter(torch.ones(2))
        net.extra = torch.ones(3)
        del net.body.norm, net.keyed
        return net.state_dict(), net.scale, hasattr(net, "keyed"), "plain" in dir(net)

    agree(program)


def test_a_parameter_shares_memory_and_its_results_are_plain():
    def program(torch):
        data = torch.ones(2)
        parameter = torch.nn.Parameter(data)
        data.add_(1)
        results = (parameter * 2, parameter.detach(), parameter.data, parameter[0])
        return parameter, data, [type(x).__name__ for x in results], torch.nn.Parameter()

    agree(program)


def test_modes_and_gradients():
    def program(torch):
        net = model(torch).eval()
        net.body.train()
        net.body(sample(torch, 3, 2)).sum().backward()
        net.body.first.zero_grad(set_to_none=False)
        net.body.norm.zero_grad()
        net.named.requires_grad_(False)
        return [m.training for m in net.modules()], [(p, p.grad) for p in net.parameters()]

    agree(program)


def test_conversion_keeps_the_parameter_objects():
    def program(torch):
        net = model(torch)
        before = list(net.parameters())
        net.scale.sum().backward()
        same = [a is b for a, b in zip(before, net.half().cpu().parameters())]
        conv = torch.nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last)
        halves = net.state_dict(), net.scale.grad.clone(), net.scratch
        return same, halves, net.to("cpu", torch.float32).scale.dtype, conv.weight.stride()

    agree(program)


@pytest.mark.parametrize("assign", [False, True])
def test_loading(assign):
    def program(torch):
        net, state = model(torch), model(torch, seed=1).state_dict()
        net.named.requires_grad_(False)
        before = net.scale
        complete = repr(net.load_state_dict(state, assign=assign))
        state["scale"].add_(1)
        state["surplus"] = state.pop("listed.0")
        partial = model(torch).load_state_dict(state, strict=False)
        return complete, repr(partial), net.scale is before, dict(net.named_parameters())

    agree(program)


def test_a_checkpoint_may_lack_the_batch_count():
    def program(torch):
        layer = torch.nn.BatchNorm1d(2)
        state = {key: value + 1 for key, value in layer.state_dict().items() if value.ndim}
        return tuple(layer.load_state_dict(state)), layer.state_dict()

    agree(program)


def test_a_refused_checkpoint_changes_nothing():
    net, state = model(reftorch), model(reftorch, seed=1).state_dict()
    state["keyed.z"] = reftorch.ones(5)
    with pytest.raises(RuntimeError, match=r"size mismatch for keyed\.z"):
        net.load_state_dict(state)
    assert net.scale.tolist() == model(reftorch).scale.tolist()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_keeps_ties_and_is_independent(duplicate):
    def program(torch):
        net = model(torch)
        twin = duplicate(net)
        torch.nn.init.zeros_(net.scale)
        tied = twin.heads[0].weight is twin.body.first.weight
        return tied, type(twin.scale).__name__, twin.state_dict(), twin.body(sample(torch, 3, 2))

    agree(program)


def test_hooks():
    def program(torch):
        layer, x, seen = torch.nn.Identity(), torch.ones(1), []
        layer.register_forward_pre_hook(lambda m, args: args[0] + 1)
        layer.register_forward_pre_hook(
            lambda m, args, kwargs: ((kwargs["input"] * 3,), {}), with_kwargs=True, prepend=True
        )
        layer.register_forward_hook(lambda m, args, out: seen.append((m is layer, args, out)))
        with layer.register_forward_hook(lambda m, args, out: -out, prepend=True):
            first = layer(input=x)
        second = layer(input=x)
        layer.register_forward_hook(lambda m, args, out: seen.append(out), always_call=True)
        with pytest.raises(KeyError):
            layer(x)
        return first, second, seen

    agree(program)


@pytest.mark.parametrize("make", [lambda nn, m: nn.Sequential(*m), lambda nn, m: nn.ModuleList(m)])
def test_sequences_of_modules(make):
    def program(torch):
        nn = torch.nn
        layers = make(nn, [nn.ReLU(), nn.Tanh(), nn.Tanh()])
        layers.append(nn.Sigmoid()).insert(1, nn.GELU())
        layers += make(nn, [nn.SiLU(), nn.ELU()])
        layers[-1] = nn.Mish()
        del layers[0]
        shown = (layers.pop(-2), layers, layers[1:3], layers + layers, make(nn, []))
        return len(layers), [repr(module) for module in shown]

    agree(program)


@pytest.mark.parametrize("kind", ["ModuleDict", "ParameterDict"])
def test_dictionaries(kind):
    def program(torch):
        item = torch.nn.PReLU if kind == "ModuleDict" else lambda: torch.ones(1)
        table = getattr(torch.nn, kind)([("c", item()), ("a", item())])
        table.update({"e": item(), "d": item()})
        table["b"] = item()
        table.pop("a")
        found = list(table.keys()), len(table), "c" in table, "a" in table, table.state_dict()
        table.clear()
        return found, list(table.values())

    agree(program)


def test_state_dict_is_a_plain_ordered_dict():
    state = model(reftorch).state_dict()
    assert type(state) is OrderedDict
