"""Lazy layers, against PyTorch's."""

import copy
import pickle

import pytest

import reftorch
from oracle import agree, both_refuse, sample

LAYERS = [
    (lambda nn: nn.LazyLinear(3), (2, 4)),
    (lambda nn: nn.LazyLinear(out_features=3, bias=False), (4,)),
    (lambda nn: nn.LazyConv1d(2, 3, padding="same"), (4, 5)),
    (lambda nn: nn.LazyConv2d(4, kernel_size=2, groups=2), (2, 6, 3, 3)),
    (lambda nn: nn.LazyConv3d(2, 1, bias=False), (1, 3, 2, 2, 2)),
    (lambda nn: nn.LazyConvTranspose1d(4, 2, 2, groups=2), (2, 6, 3)),
    (lambda nn: nn.LazyConvTranspose2d(2, 2), (3, 2, 2)),
    (lambda nn: nn.LazyConvTranspose3d(2, 1), (1, 3, 2, 2, 2)),
    (lambda nn: nn.LazyBatchNorm1d(affine=False), (5, 3)),
    (lambda nn: nn.LazyBatchNorm2d(), (2, 3, 2, 2)),
    (lambda nn: nn.LazyBatchNorm3d(0.1, track_running_stats=False, bias=False), (2, 3, 1, 2, 2)),
]


@pytest.mark.parametrize(("make", "shape"), LAYERS)
def test_a_layer_trains_with_an_optimizer_made_before_its_first_call(make, shape):
    def program(torch):
        torch.manual_seed(0)
        model = torch.nn.Sequential(make(torch.nn), torch.nn.PReLU()).double()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        optimizer.zero_grad()
        before = repr(model), list(model.state_dict()), torch.rand(1)
        out = model(sample(torch, *shape, dtype="float64"))
        out.sum().backward()
        optimizer.step()
        kinds = [type(x).__name__ for x in (model[0], *model.parameters(), *model.buffers())]
        return before, out, repr(model), model.state_dict(), kinds

    agree(program)


@pytest.mark.parametrize(("make", "shape"), LAYERS)
def test_loaded_weights_survive_the_first_call(make, shape):
    def program(torch):
        torch.manual_seed(0)
        trained, fresh, x = make(torch.nn), make(torch.nn), sample(torch, *shape)
        fresh.load_state_dict(trained.state_dict())
        trained(x)
        fresh.load_state_dict(trained.state_dict())
        return fresh(x), fresh.state_dict(), torch.rand(1)

    agree(program)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_lazy_on_its_own(duplicate):
    layer = reftorch.nn.LazyBatchNorm1d().half()
    twin = duplicate(layer)
    twin(reftorch.ones(2, 3).half())
    assert twin.running_var.shape == (3,) and twin.weight.dtype is reftorch.float16
    assert repr(layer.weight) == "<UninitializedParameter>"
    assert repr(layer.running_var) == "<UninitializedBuffer>"


def test_a_lazy_module_of_ones_own():
    def program(torch):
        class Scale(torch.nn.modules.lazy.LazyModuleMixin, torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.UninitializedParameter()

            def initialize_parameters(self, input):
                self.weight.materialize(input.shape[1:])
                torch.nn.init.normal_(self.weight)

            def forward(self, input):
                return input * self.weight

        torch.manual_seed(0)
        layer, x = Scale(), sample(torch, 2, 3)
        layer.weight.data.normal_()
        return layer.has_uninitialized_params(), layer(x), layer(input=x), repr(layer)

    agree(program)


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("weight.shape", "sample batch"),
        ("weight.numel()", "sample batch"),
        ("weight + 1", "sample batch"),
        ("nn.init.zeros_(weight)", "sample batch"),
        ("nn.init.xavier_uniform_(weight)", "sample batch"),
        ("nn.LazyLinear(3).forward(ones(2))", "sample batch"),
        ("nn.LazyConv2d(4, 1, groups=2)(ones(3, 2, 2))", "doesn't divide 3"),
        ("nn.LazyConv2d(4, 1)(ones(2, 2))", "3 dimensions"),
        ("nn.LazyBatchNorm2d()(ones(2, 2))", "4D"),
        ("nn.Linear(2, 3).load_state_dict(nn.LazyLinear(3).state_dict())", "first ran"),
    ],
)
def test_refusal(code, advice):
    def program(torch):
        eval(code, {"nn": torch.nn, "ones": torch.ones, "weight": torch.nn.LazyLinear(3).weight})

    both_refuse(program)
    with pytest.raises(Exception, match=advice):
        program(reftorch)


def test_a_refused_first_call_leaves_the_layer_lazy():
    layer = reftorch.nn.LazyLinear(3)
    layer.load_state_dict(reftorch.nn.Linear(2, 3).state_dict())
    with pytest.raises(RuntimeError, match=r"loaded weight has shape \(3, 2\)"):
        layer(reftorch.ones(5))
    layer(reftorch.ones(2))
    assert repr(layer) == "Linear(in_features=2, out_features=3, bias=True)"
