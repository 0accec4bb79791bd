"""Recurrent layers, whose forward and backward passes are each a `Backend.scan`."""

from functools import partial

from reftorch.base import dtypes
from reftorch_conformance.case import Call, call
from reftorch_conformance.draws import Draw
from reftorch_conformance.samples.table import declare
from reftorch_conformance.tolerances import COMPOUND

_LAYER = """layer = torch.nn.%s
for name, weight in zip(dict(layer.named_parameters()), (b * 0.25, c / len(c), d, e)):
    delattr(layer, name)
    setattr(layer, name, weight)
result = layer(a)[0]"""
_AND_BACKWARD = "\nresult = result, *torch.autograd.grad(result, a, result)"


def layer(d: Draw, gates: int) -> Call:
    """The input, and the weights. Large ones would magnify a rounding error at each step."""
    width = d.pick(d.upto(65) + 1, 2)
    shapes = [[gates * width, 2], [gates * width, width], [gates * width], [gates * width]]
    x = d.tensor([d.pick(3, 1, 4), d.small(), 2], palette="unit")
    return call(x, *[d.tensor(shape, palette="unit") for shape in shapes])


_WIDE = (dtypes.float32, dtypes.float64)

for _name, _layer, _gates in [
    ("nn.LSTM", "LSTM(2, c.size(1))", 4),
    ("nn.GRU", "GRU(2, c.size(1))", 3),
    ("nn.RNN", "RNN(2, c.size(1))", 1),
    ("nn.RNN:relu", "RNN(2, c.size(1), nonlinearity='relu')", 1),
]:
    declare(_name, COMPOUND, partial(layer, gates=_gates), code=_LAYER % _layer, only=_WIDE)

declare(
    "Backend.scan",
    COMPOUND,
    partial(layer, gates=4),
    code="a.requires_grad_()\n" + _LAYER % "LSTM(2, c.size(1))" + _AND_BACKWARD,
    only=_WIDE,
)
