"""Searches, scatters and running extremes, where NaN, zeros and expanded indices matter."""

import reftorch
from expressions import check, check_refused, each


@each("""
    x.gather(0, picks[:, None].expand(3, 4)); x.gather(1, picks[None].expand(3, 3))
    x.gather(0, picks[:, None].expand(3, 2)); x.scatter_add(0, picks[:, None].expand(3, 4), y)
    x.scatter(1, shuffle[1:2].expand(3, 4), y); x.scatter(0, picks[:, None].expand(3, 4), 2.0)
    x.scatter_reduce(0, picks[:, None].expand(3, 4), y, "mean", include_self=False)
    x.scatter_reduce(0, picks[:, None].expand(3, 4), y, "amax", include_self=False)
    ties.scatter_reduce(1, index, ties, "amin"); (x * 1).scatter_reduce_(0, index, y, "amax")
    (x * 1).scatter_reduce_(0, index, y, "prod"); ties.cummax(1); ties.t().cummin(0)
    x.scatter_reduce(1, index[:1], ties[:1], "prod"); x.median(0, True); x.t().kthvalue(2, 0)
    torch.linalg.cross(x[:, 1:], y[:1, :3]); x.cross(y, 0)
    torch.linalg.solve_triangular(square + 4 * torch.eye(4), tall, upper=False)
""")
def test_values_and_derivatives(expression):
    check(expression)


@each("""
    x.scatter_reduce(1, index, ties, "prod"); ties.scatter_reduce(0, index, ties, "prod")
""")
def test_products_with_several_zeros(expression):
    check(expression, order=1)


@each("""
    odd.cummax(1); odd.cummin(1); odd.median(1); odd.logcumsumexp(1)
    x.scatter_reduce(1, index, odd, "amax", include_self=False)
    mask.scatter_reduce(0, index, mask, "amin", include_self=False)
    index.scatter_reduce(0, index, -shuffle, "amax", include_self=False)
    torch.searchsorted(row.sort().values, odd); torch.searchsorted(odd[0].sort().values, x)
    torch.searchsorted(ties.sort().values, ties, right=True); torch.searchsorted(row[:0], x)
    torch.isin(odd, odd[0]); torch.isin(odd, odd[:2], invert=True); torch.isin(odd, odd[0, 0])
    empty.index_add(0, picks[:0], empty); x[:, :0].index_add(0, picks, y[:, :0])
    odd.histc(4, -2, 3); torch.isin(odd, odd[:0]); torch.isin(odd.repeat(900, 1), odd)
    torch.cdist(x, square, 1); torch.cdist(tall, x[:, :2], 1); x.equal(x * 1); odd.equal(odd)
""")
def test_values(expression):
    check(expression, order=0)


def test_a_value_that_is_left_out_takes_no_share_of_the_gradient():
    x, src = (reftorch.tensor(v, requires_grad=True) for v in ([1.0, 5.0], [1.0, 0.0]))
    x.scatter_reduce(0, reftorch.tensor([0, 0]), src, "amax", include_self=False).sum().backward()
    assert (x.grad.tolist(), src.grad.tolist()) == ([0, 1], [1, 0])


def test_bools_have_no_mean():
    check_refused('mask.scatter_reduce(0, index, mask, "mean")')
