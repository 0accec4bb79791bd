"""A few places in a large tensor are reached in another way than most of a small one."""

import pytest

from expressions import each
from oracle import agree, gradients, sample

IDIOMS = """
    x[:, :2][rows]; x.permute(0, 2, 1)[rows - 9]; x.transpose(0, 1)[:, rows]; x[1::2][rows, :, 1]
    x[:1].expand(60, 3, 4)[rows]; x[:, ::2].gather(0, index[:, :2]); x[:, 1:][rows[:0]]
    x.index_copy_(0, rows[:2], values[:2]); x.index_fill_(0, rows, values[0, 0, 0])
    x.index_add_(0, rows, values); x[3:, 1:].index_add_(0, rows, values[:, 1:])
    x.transpose(0, 2).index_add_(2, rows, values.transpose(0, 2))
    x.index_put_((rows,), values[0], True)
    x.index_put_((rows[:, None], rows % 3), values[0, 0], True)
    x.scatter_(0, index[:2], values[:2]); x.scatter_add_(0, index, values)
    x.scatter_add(0, index, values)
    x[2:].index_copy_(0, rows[:2], values[:2]); x[1:].index_fill_(0, rows, values[0, 0, 0])
    x[:20].index_put_((rows[:2],), x[20:22]); x[1::2].index_put_((rows,), x[40:46:2], True)
    x[::2].scatter_add_(0, index[:, :2], values[:, :2]); x.index_add_(0, rows[:0], values[:0])
"""


def run(torch, expression, x, values):
    rows = torch.tensor([7, 2, 7])
    index = rows[:, None, None].expand(3, 3, 4)
    return eval(expression, {"x": x, "values": values, "rows": rows, "index": index})


@each(IDIOMS)
@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
def test_values(expression, dtype):
    def program(torch):
        x, values = sample(torch, 60, 3, 4, dtype=dtype), sample(torch, 3, 3, 4, dtype=dtype)
        return run(torch, expression, x, values), x

    agree(program)


@each(IDIOMS)
def test_gradients(expression):
    def program(torch):
        x, values = sample(torch, 60, 3, 4, grad=True), sample(torch, 3, 3, 4, grad=True)
        out = run(torch, expression, x.clone(), values)
        return out, gradients(torch, out + 0 * values.sum(), x, values)

    agree(program)
