"""What users' subclasses of `Module` and of the layers may rely on."""

import copy
import inspect
import subprocess
import sys
import typing
import warnings
from collections import OrderedDict

import pytest
import torch as pytorch

import reftorch
from oracle import agree, both_refuse, sample
from small_layers import LAYERS

CLASSES = [
    name
    for name in reftorch.nn.__all__
    if inspect.isclass(found := getattr(reftorch.nn, name))
    and issubclass(found, reftorch.nn.Module)
]


def private_names(thing):
    return {name for name in dir(thing) if name.startswith("_") and not name.endswith("__")}


@pytest.mark.parametrize("name", [*CLASSES, "parallel.DistributedDataParallel"])
def test_a_class_takes_only_pytorchs_private_names(name):
    ours, theirs = (eval(f"torch.nn.{name}") for torch in (reftorch, pytorch))
    assert private_names(ours) - private_names(theirs) == set()


@pytest.mark.parametrize("name", LAYERS)
def test_an_instance_takes_only_pytorchs_private_names(name):
    ours, theirs = (LAYERS[name].make(torch.nn) for torch in (reftorch, pytorch))
    assert private_names(ours) - private_names(theirs) == set()


def test_private_names_hold_values_layers_and_methods():
    def program(torch):
        class Net(torch.nn.MaxPool1d):
            def __init__(self):
                super().__init__(2)
                self._table, self._function = {"a": 1}, torch.nn.Tanh()
                self.register_buffer("_hidden", torch.ones(1))

            def _register(self):
                return "mine"

            def forward(self, x):
                return self._function(super().forward(x)) + self._hidden

        return Net()(sample(torch, 1, 4)), list(Net().state_dict()), Net()._register()

    agree(program)


def test_a_lazy_module_starts_once_even_if_copied():
    def program(torch):
        class Net(torch.nn.modules.lazy.LazyModuleMixin, torch.nn.Module):
            starts = 0

            def initialize_parameters(self, x):
                self.starts += 1

            def forward(self, x):
                return self.starts

        net = Net()
        return net(0), net(0), copy.deepcopy(net)(0)

    agree(program)


@pytest.mark.parametrize("name", CLASSES)
def test_type_hints_resolve(name):
    cls = getattr(reftorch.nn, name)
    assert typing.get_type_hints(type("Net", (cls,), {}))["training"] is bool
    for _, method in inspect.getmembers(cls, inspect.isfunction):
        assert "return" in typing.get_type_hints(method)


@pytest.mark.parametrize("goes_on", [False, True])
def test_call_super_init(goes_on):
    def program(torch):
        class Mixin:
            def __init__(self, *args, **kwargs):
                self.given = args, kwargs
                self.layer = torch.nn.ReLU()

        class Net(torch.nn.Module, Mixin):
            call_super_init = goes_on

        net = Net(1, size=2) if goes_on else Net()
        return getattr(net, "given", None), len(list(net.children()))

    agree(program)


def test_arguments_that_nothing_takes():
    both_refuse(lambda torch: torch.nn.Sigmoid(torch.ones(1)))
    both_refuse(lambda torch: torch.nn.Module(size=1), unknown="size")


def spying(cls, calls):
    """A subclass that notes each call of a method that it could have overridden."""

    def spy(name):
        return lambda self, *args: (calls.add(name), getattr(cls, name)(self, *args))[1]

    names = ["append", "extend", "insert", "update", "add_module", "keys", "items", "values"]
    names += ["__iter__", "__getitem__", "__setitem__", "__setattr__"]
    return type("Spy", (cls,), {name: spy(name) for name in names if hasattr(cls, name)})


CONTAINERS = {
    "Sequential": lambda torch: OrderedDict(a=torch.nn.ReLU()),
    "ModuleList": lambda torch: [torch.nn.ReLU()],
    "ModuleDict": lambda torch: {"a": torch.nn.ReLU()},
    "ParameterList": lambda torch: [torch.ones(1)],
    "ParameterDict": lambda torch: {"a": torch.ones(1)},
}
USES = ["cls()", "cls(contents)", "len(full)", "full[key]"]
DICT_USES = ["full.keys()", "list(full.items())", "list(full.values())", "key in full"]


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_container_calls_no_override_that_pytorchs_does_not(name):
    def overrides_called(torch, use):
        calls, contents = set(), CONTAINERS[name](torch)
        cls = spying(getattr(torch.nn, name), calls)
        full = cls(contents)
        calls.clear()
        eval(use, {"cls": cls, "contents": contents, "full": full, "key": "a" if is_dict else 0})
        return calls

    is_dict = name.endswith("Dict")
    for use in USES + DICT_USES * is_dict:
        assert overrides_called(reftorch, use) <= overrides_called(pytorch, use), use


@pytest.mark.parametrize("layer", ["BatchNorm1d", "InstanceNorm1d"])
@pytest.mark.parametrize("version", ["current", "none", 1, 2, 3])
@pytest.mark.parametrize("wrapped", [False, True])
def test_only_an_old_checkpoint_may_lack_the_count_of_batches(layer, version, wrapped):
    def program(torch):
        model = torch.nn.Sequential(getattr(torch.nn, layer)(2, track_running_stats=True))
        model[0].num_batches_tracked += 5
        state = (torch.nn.DataParallel(model) if wrapped else model).state_dict()
        torch.nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
        del state["0.num_batches_tracked"]
        if isinstance(version, int):
            state._metadata["0"]["version"] = version
        keys = model.load_state_dict(dict(state) if version == "none" else state, strict=False)
        return tuple(keys), model[0].num_batches_tracked

    agree(program)


@pytest.mark.parametrize(
    "call",
    ["{'a': 1}", "{}, 'p.'", "None, 'p.', True", "{}, 'p.', prefix='q.'", "{}, keep_vars=True"],
)
def test_state_dict_takes_positional_arguments(call):
    def program(torch):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            state = eval(f"model.state_dict({call})", {"model": torch.nn.BatchNorm1d(1)})
        return dict(state), [(w.category.__name__, w.filename) for w in caught]

    agree(program)


SUBMODULES = """
import functools, importlib.util, sys
import reftorch

def is_attribute(library, path):
    try:
        return functools.reduce(getattr, path.split("."), library) is not None
    except AttributeError:
        return False

import torch
paths = [name.removeprefix("torch.") for name in list(sys.modules) if name.startswith("torch.")]
missing = {path for path in paths if is_attribute(torch, path) and not is_attribute(reftorch, path)}
for path in sorted(missing):
    try:
        importlib.import_module(f"reftorch.{path}")
        print(path)
    except ImportError:
        pass
"""


def test_submodules_are_attributes_where_pytorchs_are():
    importable_only = subprocess.check_output([sys.executable, "-c", SUBMODULES], text=True)
    assert set(importable_only.split()) <= {"ops"}  # an old path of ours, and not `torch.ops`
