"""A user's own classes and functions. Saved files name them, so they stay here, as they are."""

import reftorch as torch
from reftorch import nn


class Holder(nn.Module):
    """A model that keeps a function as an attribute."""

    def __init__(self, function, operands=1):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.function, self.operands = function, operands

    def forward(self, x):
        return self.function(*[self.linear(x) for _ in range(self.operands)])


class Members(nn.Module):
    """A model with each kind of container and member, and tied weights."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)])
        self.layers[1].weight = self.layers[0].weight
        self.layers[1].bias.requires_grad_(False)
        self.named = nn.ModuleDict({"squash": nn.Tanh()})
        self.scales = nn.ParameterList([nn.Parameter(torch.rand(4))])
        self.shifts = nn.ParameterDict({"last": nn.Parameter(torch.rand(4))})
        self.kept = nn.Buffer(torch.rand(4))
        self.register_buffer("passing", torch.rand(4), persistent=False)
        self.register_parameter("absent", None)

    def forward(self, x):
        for layer in self.layers:
            x = self.named["squash"](layer(x))
        return x * self.scales[0] + self.shifts["last"] + self.kept + self.passing


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return 3 * ctx.saved_tensors[0] ** 2 * grad


class Tagged(torch.Tensor):
    pass


class Counting(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(range(3))


def shift_input(module, args):
    return (args[0] + 1,)


def shift_input_with_keywords(module, args, kwargs):
    return (args[0] + 2,), kwargs


def double_output(module, args, output):
    return 2 * output


def triple_gradient(module, gradients, *others):
    return (3 * gradients[0],)


def add_to_state(module, state, prefix, metadata):
    state[f"{prefix}bias"] = state[f"{prefix}bias"] + 1


def decay(epoch):
    return 0.9**epoch
