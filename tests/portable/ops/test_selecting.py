"""Reading and writing by index, sorting and searching."""

import pytest

from expressions import check, check_refused, each


@each("""
    x.gather(0, index); x.gather(-1, index[:2, :3]); x.t().gather(1, index.t())
    row.gather(0, picks); x.gather(1, index.int()); x.gather(1, index[:0])
    point.gather(0, picks * 0); row.gather(0, picks[0]); x.take_along_dim(index[:1], 1)
    x.take_along_dim(index); row[None].take_along_dim(index, 1); x.take_along_dim(-index, 1)
    x.scatter(1, shuffle, y); x.scatter(0, index, 5); x.scatter(1, index[:2, :1], value=-1.5)
    x.t().scatter(0, shuffle.t(), y.t()); (x * 1).scatter_(1, shuffle, y)
    (x * 1).scatter_(0, index, 1); x.scatter_add(0, index, y); (x * 1).scatter_add_(1, index, y)
    x.scatter_add(1, index[:0], empty); point.scatter(0, picks[1], row[0])
    point.scatter_add(0, picks * 0, vector); x.index_select(0, picks)
    block.index_select(-1, picks.int()); x.index_select(1, picks[0]); x.index_select(1, picks[:0])
    point.index_select(0, picks[1]); empty.index_select(1, picks); x.index_add(0, picks, y)
    x.index_add(1, picks, y[:, 1:], alpha=-2); (x * 1).index_add_(0, picks, y)
    x.index_copy(0, picks[:2], y[1:]); (x * 1).index_copy_(1, shuffle[0], y)
    x.index_fill(1, -picks, 7); x.index_fill(0, picks, point); (x * 1).index_fill_(0, picks, 0)
    x.take(index * 5); x.t().take(-picks); x.take(picks[0]); point.take(picks * 0)
    x.masked_select(mask); row.masked_select(mask); x.masked_select(mask[1])
    point.masked_select(mask[0, 0]); x.sort(); x.sort(0, True); x.t().sort(descending=True)
    point.sort(); empty.sort(0); ties.sort(stable=True)
    ties.sort(stable=True, dim=1, descending=True); x.topk(2); x.topk(3, 0, False); x.topk(0)
    point.topk(1); block.topk(1, 1)
""")
def test_values_and_derivatives(expression):
    check(expression)


@each("""
    x.scatter(1, shuffle[:2, :2], y); x.scatter_add(1, index[:2, :2], y)
    mask.scatter(1, index, True); x.scatter(0, index, 2, reduce="add")
    index.scatter_add(0, index, shuffle); mask.gather(1, index); x.scatter_add(1, index[:0], y)
    mask.index_add(0, picks, mask); ties.argwhere(); point.argwhere(); x.argsort()
    x.argsort(0, descending=True); mask.sort(stable=True); index.argsort(stable=True)
    odd.sort(stable=True); odd.sort(stable=True, descending=True)
    odd.flatten().argsort(stable=True); odd.topk(2).values; odd.topk(3, largest=False).values
    torch.sort(x, out=(y, index)), y, index; torch.searchsorted(row.sort().values, x)
    torch.searchsorted(ties.sort().values, ties, right=True)
    torch.searchsorted(ties, ties, sorter=ties.argsort(), side="left", out_int32=True)
    torch.searchsorted(torch.arange(9), 2.5); torch.searchsorted(torch.arange(5.0), odd)
    torch.searchsorted(row[:0], x); torch.bucketize(x, torch.tensor([-1, 0, 1]), right=True)
    picks.bincount(); picks.bincount(vector); picks.byte().bincount(picks, 6)
    picks[:0].bincount(minlength=2); ties.unique()
    index.unique(return_inverse=True, return_counts=True); mask.unique(return_counts=True)
    index.t()[[1, 0, 1, 3]].unique(True, True, True, 0); ties.unique(return_inverse=True, dim=-1)
    odd.unique(return_counts=True); point.unique(return_inverse=True)
    empty.unique(return_inverse=True); picks.unique(dim=0); torch.gather(x, 0, index, out=y), y
""")
def test_values(expression):
    check(expression, order=0)


@each("""
    x.t().gather(1, index.t()); x.t().index_select(1, picks); x.topk(2); x.sort(0); x.t().sort()
    x.t().scatter(1, index.t(), 1); x.t().scatter_add(1, index.t(), y.t()); x.t().topk(2)
    x.t().index_add(1, picks, y.t()); x.t().index_copy(0, shuffle[0], y.t())
""")
def test_strides(expression):
    check(expression, order=0, strides=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@each("x.gather(0, index); x.scatter(0, index, 0.1); x.index_add(0, picks, y); x.sort()")
def test_16_bit_floats(expression, dtype):
    check(expression, dtype, order=1)


@each("""
    x.gather(0, index + 1); x.gather(0, index - 1); x.gather(2, index); x.gather(0, picks)
    x.gather(0, ties); x[:2].gather(1, index); x.gather(0, [0]); x.take_along_dim(picks, 0)
    x.scatter(0, shuffle, y); x.scatter(1, index, y[:2]); x.scatter(1, index, y.double())
    x.scatter(1, index); x.scatter_add(1, index, 1); index.byte().scatter(1, index, 300)
    x.index_select(0, picks + 1); x.index_select(0, -picks); x.index_select(0, index)
    x.index_select(0, vector); point.index_select(0, picks * 0)
    row.expand(3, 4).scatter_(0, index, y); x.index_add(0, picks, y[:2])
    x.index_add(0, picks, index); x.index_copy(0, picks, y[:2]); x.index_copy(0, picks + 1, y)
    x.index_fill(0, picks + 1, 0); x.index_fill(0, picks, row); x.take(picks + 10)
    x.take(picks.int()); empty.take(picks); x.masked_select(index); x.masked_select(mask.t())
    x.sort(2); x.topk(5); x.topk(-1); x.topk(1.5); mask.topk(1); torch.searchsorted(x, row)
    torch.searchsorted(point, row); torch.searchsorted(row, x, side="top"); torch.bucketize(x, x)
    row.bincount(); index.bincount(); (-picks).bincount(); picks.bincount(row)
""")
def test_refusals(expression):
    check_refused(expression)


@each("""
    x.gather(0, index); x.scatter(0, index, 1); x.index_select(0, index[0]); x.take(index)
    (y * 1).scatter_add(0, index, x)
""")
def test_backward_refuses_an_index_that_has_changed(expression):
    check_refused(f"(x.requires_grad_(), {expression}.sum(), index.zero_())[1].backward()")


def test_take_along_dim_keeps_its_own_copy_of_the_index():
    check("(x.take_along_dim(index, 0), index.zero_())[0]", order=1)
