"""Operators in every dtype, on the values at which implementations tend to differ."""

import numpy as np
import pytest

from expressions import DTYPES, INF, NAN, agree_or_both_refuse, each, program
from oracle import agree

SPECIAL = [NAN, INF, -INF, 0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.5, 3.0, 7.0, -7.0, 1e-3, 100.0]
WHOLE = [0, 1, -1, 2, -2, 3, 7, -7, 50, -100]

UNARY = """
    neg; abs; sign; square; exp; exp2; expm1; log; log2; log10; log1p; sqrt; rsqrt; reciprocal
    erf; sin; cos; tan; asin; acos; atan; sinh; cosh; asinh; acosh; atanh; floor; ceil; trunc
    frac; round; relu; sigmoid; tanh; nan_to_num; isnan; isinf; isfinite; logical_not; bitwise_not
"""
BINARY = """
    add; sub; mul; div; floor_divide; remainder; fmod; pow; logaddexp; xlogy; atan2; copysign
    maximum; minimum; clamp_min; clamp_max; eq; ne; lt; le; gt; ge; isclose; logical_and
    logical_or; logical_xor; bitwise_and; bitwise_or; bitwise_xor; bitwise_left_shift
    bitwise_right_shift
"""
DIVISIONS = ("floor_divide", "remainder", "fmod")


def special(torch, dtype, nonzero=False):
    if "float" in dtype:
        return torch.tensor(SPECIAL, dtype=getattr(torch, dtype))
    return torch.tensor(WHOLE[nonzero:]).to(getattr(torch, dtype))


def operands(torch, name, dtype, count):
    """One vector; or two matrices that, between them, hold every pair of values."""
    if count == 1:
        return [special(torch, dtype)]
    pair = special(torch, dtype), special(torch, dtype, nonzero=name in DIVISIONS)
    return [grid.clone() for grid in torch.meshgrid(*pair, indexing="ij")]


def check_values(name, dtype, count):
    agree_or_both_refuse(lambda torch: getattr(torch, name)(*operands(torch, name, dtype, count)))


def check_gradients(name, count):
    def run(torch):
        inputs = [x.requires_grad_() for x in operands(torch, name, "float64", count)]
        out = getattr(torch, name)(*inputs)
        return out.requires_grad and torch.autograd.grad(out.sum(), inputs)

    agree(run)


def differentiable(table):
    skipped = ("bitwise", "floor_divide")
    return ";".join(
        name for name in table.replace(";", " ").split() if not name.startswith(skipped)
    )


@pytest.mark.parametrize("dtype", DTYPES)
@each(UNARY)
def test_unary(expression, dtype):
    check_values(expression, dtype, 1)


@pytest.mark.parametrize("dtype", DTYPES)
@each(BINARY)
def test_binary(expression, dtype):
    check_values(expression, dtype, 2)


@each(differentiable(UNARY))
def test_unary_gradients(expression):
    check_gradients(expression, 1)


@each(differentiable(BINARY))
def test_binary_gradients(expression):
    check_gradients(expression, 2)


@pytest.mark.parametrize("dtype", DTYPES)
@each("""
    x.sum(1); x.mean(); x.prod(1); x.max(); x.min(1); x.amax(0); x.argmax(1); x.all(1); x.any()
    x.var(1); x.std(); x.norm(); x.logsumexp(1); x.count_nonzero(0); x.cumsum(1); x.cumprod(0)
    x.softmax(1); x.log_softmax(0); x.diff(); x.sort(stable=True); x.topk(2).values; x.unique()
    x.gather(0, index); x.scatter(1, shuffle, y); x.scatter(0, index, 1); x.scatter_add(0, index, y)
    x.index_add(0, picks, y, alpha=2); x.index_fill(0, picks, 3); x.masked_fill(mask, 1); x.flip(0)
    x.roll(1); x.repeat(2, 1); x.tril(); row.diag(); x.trace(); x @ tall; row.outer(row)
    x.addmm(y, square, beta=2); x.addcmul(y, z); x.lerp(y, 0.25); x.clamp(0, 1); x.clamp(max=y)
    x.square(); x**0.5; x.add(y, alpha=2); x.div(2, rounding_mode="trunc"); x.aminmax(dim=1)
    torch.where(mask, x, 1); torch.searchsorted(row.sort().values, x); torch.full_like(x, 2.7)
    torch.arange(5, dtype=x.dtype); torch.eye(2, dtype=x.dtype)
    torch.linspace(0, 9, 4, dtype=x.dtype)
""")
def test_other_operators(expression, dtype):
    agree_or_both_refuse(program(expression, dtype))


@each("""
    x.sum(1); x.sum(); x.var(0); x.std(); x.norm(dim=1); x.logsumexp(0); x.softmax(1); x.max(0)
    x.argmin(); x.cumsum(1); x.flip(0, 1); x.t().tril(); x.sort(0); x.topk(3)
    (x > 0).count_nonzero()
""")
def test_tensors_large_enough_to_be_computed_in_blocks(expression):
    values = np.random.default_rng(0).normal(size=(701, 303))
    agree(lambda torch: eval(expression, {"x": torch.tensor(values)}))
