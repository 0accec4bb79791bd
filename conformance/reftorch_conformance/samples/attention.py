"""The kernels `Backend.attention` and `attention_grad`, which a CPU uses only for long inputs."""

from reftorch.base import dtypes
from reftorch_conformance.case import Call, call
from reftorch_conformance.draws import Draw
from reftorch_conformance.samples.table import declare
from reftorch_conformance.tolerances import COMPOUND

_BOTH_WAYS = """from reftorch.operators.attention import fused_attention
inputs = [x.requires_grad_() for x in (a, b, c)]
out = fused_attention(*inputs, None, 0.5, a.size(2) % 2 == 1)
result = out, *torch.autograd.grad(out, inputs, d)"""


def grouped(d: Draw) -> Call:
    """Enough heads for a GPU's large tiles. Scores are exponentiated, so values stay small."""
    queries, keys, width = d.upto(65) + 1, d.pick(5, 34, 135), d.pick(4, 9)
    shapes = [[8, 4, queries, width], [8, 2, keys, width], [8, 2, keys, 3], [8, 4, queries, 3]]
    return call(*[d.tensor(shape, palette="unit") for shape in shapes])


declare("Backend.attention", COMPOUND, grouped, code=_BOTH_WAYS, only=(dtypes.float32,))
