"""Sums, extremes, statistics, scans and softmax."""

import pickle

import pytest

import reftorch
from expressions import check, check_refused, each, program
from oracle import assert_same


@each("""
    x.sum(); x.sum(1); block.sum((0, -1), keepdim=True); x.t().sum(0); point.sum(0); empty.sum(0)
    x.sum(axis=0, keepdims=True); x.sum([]); block.sum_to_size(3, 1); x.mean(); block.mean((1, 2))
    x.prod(); x.prod(1); ties.prod(0, keepdim=True); ties.prod(); point.prod(); empty.prod(0)
    x.max(); x.min(); x.max(1); x.t().min(0, keepdim=True); point.max(0); empty.max(1)
    x.amax(); block.amin((0, 2)); ties.max(); ties.max(1); ties.min(0); ties.amax(1); ties.amin()
    x.aminmax(); ties.aminmax(); ties.aminmax(dim=1, keepdim=True)
    x.var(); x.var(1); x.var(False); block.var((0, 2), False, True); x.var(0, correction=0.5)
    x.std(); x.t().std(0, unbiased=False); x.std(dim=1, keepdim=True)
    torch.var_mean(x, 1); torch.std_mean(x, dim=0, correction=0, keepdim=True); torch.var_mean(x)
    x.logsumexp(1); block.logsumexp((0, 1), keepdim=True); point.logsumexp(0); empty.logsumexp(0)
    x.norm(); x.norm(dim=1); x.norm(1); x.norm(3, 0, True); x.norm(0.5); x.norm(-1, 1); x.norm(0)
    x.norm(inf, 1); x.norm(-inf); block.norm("fro", (1, 2)); point.norm(); empty.norm(dim=0)
    x.cumsum(0); x.t().cumsum(-1); point.cumsum(0); empty.cumsum(0); (x * 1).cumsum_(1)
    x.cumprod(1); ties.cumprod(1); ties.flatten().flip(0).cumprod(0); column.cumprod(1)
    (x * 1).cumprod_(0); x.diff(); x.diff(2, 0); x.diff(prepend=column, append=y); x.diff(9)
    x.softmax(1); x.t().softmax(0); block.log_softmax(1); point.softmax(0); empty.softmax(1)
""")
def test_values_and_derivatives(expression):
    check(expression)


@each("""
    ties.norm(dim=1); ties.norm(1, 1); ties.norm(3, 1); ties.norm(0.5, 1); ties.norm(inf, 1)
    ties.std(1); odd.max(); odd.max(1); odd.min(0); odd.amax(1)
    odd.logsumexp(1); odd.logsumexp(0); (x * 800).logsumexp(1); (x * 800).log_softmax(1)
    x.masked_fill(~mask, -inf).softmax(1); empty.mean(0); x.sum(dtype=torch.float64)
    x.mean(1, dtype=torch.float64); x.softmax(1, torch.float64); x.norm(dtype=torch.float64)
""")
def test_at_zeros_and_infinities(expression):
    check(expression, order=1)


@each("""
    x.argmax(); x.argmin(1); ties.argmax(0, keepdim=True); ties.argmin(); odd.argmax(1)
    odd.argmin(); x.t().argmax(); point.argmax(); x.argmax(keepdim=True); empty.argmax(1)
    mask.all(); mask.any(1); ties.all(0, keepdim=True); odd.all(1); empty.all(); empty.any(0)
    mask.byte().any(); mask.all(()); mask.any((0, 1)); ties.count_nonzero(); odd.count_nonzero(1)
    mask.sum(); mask.cumsum(1); mask.max(1); mask.diff(); index.logsumexp(1); index.cumprod(1)
    (index + 250).byte().sum(); (index + 250).byte().prod(0); index.int().sum(0) - 1000
    x.sum(dtype=torch.int64); index.cumsum(0, dtype=torch.float32); index.mean(dtype=torch.float32)
    (x + 1000).var(1); odd.sum(1); odd.var(1); odd.cumsum(1); odd.prod(0); odd.norm(dim=1)
    odd.norm(0, 1); x.max(1).values, x.max(1).indices; x.aminmax().min
    torch.sum(x, 0, out=row), row; torch.max(x, 1, out=(vector, picks)), vector, picks
    torch.full((20000,), 0.1).cumsum(0)[-1]
""")
def test_values(expression):
    check(expression, order=0)


@pytest.mark.parametrize("dim", range(-5, 0))
def test_negative_dimensions_among_sizes_of_one(dim):
    check(f"x.reshape(1, 3, 1, 2, 2).sum({dim})", order=0)


@each("point.var(); column.std(1); empty.var(0); x.var(correction=20)")
def test_no_degrees_of_freedom_is_warned_of(expression):
    with pytest.warns(UserWarning, match="degrees of freedom") as caught:
        check(expression, order=0)
    assert len(caught) == 2  # once by each library


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@each("x.sum(1); x.repeat(2000, 1).mean(0); x.var(1); x.max(1); x.cumsum(1); x.softmax(1)")
def test_16_bit_floats(expression, dtype):
    check(expression, dtype, order=0)


def test_equal_values_have_no_spread_at_all():
    x = reftorch.full((7, 21), 0.1, requires_grad=True)
    spread = x.std(1)
    spread.sum().backward()
    assert not spread.any() and not x.grad.any()


def test_named_results_print_and_pickle():
    result = program("x.max(1)")(reftorch)
    values, indices = result
    assert repr(result) == f"torch.return_types.max(\nvalues={values!r},\nindices={indices!r})"
    assert pickle.loads(pickle.dumps(result._make([1, 2]))).indices == 2
    assert_same(result._fields, ("values", "indices"))


@each("""
    x.sum(2); x.sum((0, 0)); x.sum(0.5); x.sum_to_size(2); index.mean(); x.prod((0, 1))
    empty.max(); empty.max(0); empty.amax(); empty.amin(0); empty.argmax(); empty.argmin(0)
    empty.aminmax(); mask.argmax(); x.max((0, 1)); x.max(0.5); x.argmax(2); x.all(2)
    index.var(); index.std(); x.var(2); x.var(0, True, correction=0); x.var(0, 1); x.logsumexp()
    index.norm(); x.norm("max"); x.norm(dtype=torch.float16); empty.norm(inf); empty.norm(-1, 0)
    x.cumsum(); x.cumsum(2); point.diff(); x.diff(-1); x.diff(prepend=row)
    index.softmax(0); x.softmax(2); x.log_softmax(); x.sum(dtype="float32")
""")
def test_refusals(expression):
    check_refused(expression)


@pytest.mark.parametrize("name", ["sum", "prod", "mean"])
@pytest.mark.parametrize("source", ["bool", "int64", "float16", "float32", "float64"])
@pytest.mark.parametrize("target", ["int8", "int64", "float16", "float32", "float64"])
def test_the_dtype_argument_casts_before_reducing(name, source, target):
    def program(torch):
        is_float = "float" in source and "float" in target
        x = sample(torch, 3, 5, dtype=source, grad=is_float)
        out = getattr(x, name)(1, dtype=getattr(torch, target))
        if not is_float:
            return out
        # Compared in the narrower dtype, which bounds the precision of both.
        narrow = getattr(torch, min(source, target))
        (grad,) = gradients(torch, out, x)
        return out.dtype, grad.dtype, out.to(narrow), grad.to(narrow)

    (both_refuse if name == "mean" and "int" in target else agree)(program)
