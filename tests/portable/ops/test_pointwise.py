"""Arithmetic, elementary functions, comparisons and logic."""

import pytest

from expressions import check, check_refused, each


@each("""
    x + y; x - row; x * column; x / positive; -x; +x; abs(x); 2 - x; 2 / positive; x + point
    x.add(y, alpha=0.5); x.sub(row, alpha=3); x.add(2, alpha=3); x.true_divide(4); empty * row
    x % positive; x.fmod(positive); x.remainder(-0.7)
    x.div(positive, rounding_mode="trunc"); x.div(positive, rounding_mode="floor")
    x**2; x**3; positive**0.5; x**1; x**0; positive**-1.5; positive**y; 2**x; x.square()
    x.addcmul(y, z, value=0.3); x.addcdiv(y, positive, value=-2)
    x.lerp(y, 0.3); x.lerp(y, fraction); torch.lerp(row, y, 0.8)
    x.exp(); x.exp2(); x.expm1(); positive.log(); positive.log2(); positive.log10()
    positive.log1p(); x.logaddexp(y); x.xlogy(positive); positive.sqrt(); positive.rsqrt()
    positive.reciprocal(); x.erf(); x.sin(); x.cos(); fraction.tan(); fraction.asin()
    fraction.acos(); x.atan(); x.atan2(y); x.sinh(); x.cosh(); x.asinh(); (positive + 1).acosh()
    fraction.atanh(); x.sign(); x.copysign(y); x.floor(); x.ceil(); x.trunc(); x.frac()
    x.round(); x.round(decimals=1); (x * 100).round(decimals=-1)
    x.relu(); x.sigmoid(); x.tanh(); x.t().tanh(); point.sigmoid(); empty.exp()
    x.maximum(y); x.minimum(row); torch.max(x, y); torch.min(x, other=y)
    x.clamp(-1, 0.5); x.clamp(min=0); x.clamp(max=row); x.clamp(y, z); x.clip(1, -1)
    x.clamp_min(y); x.clamp_max(0.2); torch.where(mask, x, row); torch.where(mask, 1.0, x)
    x.where(mask, 0); x.masked_fill(mask, -3); x.masked_fill(mask[0], point)
""")
def test_values_and_derivatives(expression):
    check(expression)


@each("""
    ties.maximum(ties.flip(1)); ties.minimum(ties.flip(1)); ties.relu(); ties.abs()
    ties.clamp(0, 2); ties.clamp(min=1); ties.clamp(ties.flip(0), ties.flip(1))
    ties ** (ties.flip(1) / 2); ties**0; 0**ties; ties.sqrt(); ties.asinh(); (x * 3000).asinh()
    ties.xlogy(x); ties.xlogy(ties.flip(1)); ties.atan2(ties); ties.copysign(x)
    odd.clamp(0, 1); odd.clamp(min=0); odd.clamp(max=1); odd.relu(); x.maximum(odd)
    odd.nan_to_num(); odd.nan_to_num(1, 2, -2); odd.sigmoid(); odd.tanh(); odd.sign()
    odd.logaddexp(odd.flip(1)); (x * 500).logaddexp(y * 500); (x * 200).sigmoid()
""")
def test_at_ties_zeros_and_infinities(expression):
    check(expression, order=1)


@each("""
    ties == 2; ties != row; ties < 2; ties <= 2; 1 > ties; ties >= ties.flip(1); odd == odd
    odd.isnan(); odd.isinf(); odd.isfinite(); odd.isclose(odd); odd.isclose(odd, equal_nan=True)
    x.isclose(x + 1e-3, atol=2e-3); x.allclose(y); x.allclose(x); x.equal(x); x.equal(x.t())
    x == None; x != "text"; torch.where(mask); torch.where(mask, 1, 2); torch.where(mask, 1, 0.5)
    ~mask; mask & mask[0]; mask | mask[0]; mask ^ True; mask + mask; mask * mask; mask * 2.5
    ties.logical_not(); ties.logical_and(mask); odd.logical_or(ties); ties.logical_xor(index)
    ~index; index & 1; 4 | index; index ^ shuffle; index << shuffle; -index >> 1; index << 64
    x**1.5; x**-1; x ** (index - 1); (index - 1) ** (shuffle - 2); 2**index; index / 0
    torch.tensor([-4.5, -3.5, -0.5, 0.49999997, 0.5, 6.5, 7.5]).round(); (x * 3).long()
    torch.arange(1, 130) * 3 // torch.arange(1, 130)
    torch.arange(1, 130) * 3 % torch.arange(1, 130); (index + 2**53) // 1; (index + 2**53) % 2
    (index + 2**53).div(-3, rounding_mode="trunc"); x // positive; 5 % positive; (index - 7) // 2
    (index - 7) % -3; (index - 7).fmod(3); index.floor(); index.round(); x * np.float32(2)
    np.float64(2) * x; index + np.int32(1); x + np.ones(4, np.float32)
""")
def test_values(expression):
    check(expression, order=0)


@each("""
    (x * 1).add_(y); (x * 1).mul_(y); (x * 1).div_(positive); (x * 1).pow_(2); (x * 1).sub_(row)
    (x * 1).exp_(); (x * 1).sin_(); (x * 1).relu_(); (x * 1).clamp_(-1, 1); (x * 1).neg_()
    (x * 1).addcmul_(y, z); (x * 1).lerp_(y, z); (x * 1).masked_fill_(mask, 2); (x * 1)[1].tanh_()
    (x * 1).__iadd__(y); (x * 1).__itruediv__(2); (x * 1).__ipow__(3); (x * 1).__imod__(0.7)
""")
def test_in_place(expression):
    check(expression)


@each("""
    torch.add(x, y, out=z), z; torch.exp(x, out=torch.empty(0)); torch.mul(index, 2, out=z)
    torch.lt(x, y, out=mask), mask; torch.neg(x, out=x); x.gt_(0), x; mask.logical_not_(), mask
    index.bitwise_and_(1), index; x.add_(x), x; torch.clamp(x, 0, 1, out=y), y
""")
def test_writes_reach_their_destination(expression):
    check(expression, order=0)


def test_a_number_over_a_tensor_leaves_the_tensor_free_to_change():
    check("(2 / positive, positive.detach().zero_())[0]", order=1)


@each("x.t() + 1; x.t() * y.t(); x.t() + y.t().contiguous(); block.permute(2, 0, 1).exp()")
def test_results_keep_the_dimension_order(expression):
    check(expression, order=0, strides=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@each("x * y + 0.1; x.sigmoid(); x / 3; x == x.float(); x + index; x.clamp(0.1, 0.7)")
def test_16_bit_floats(expression, dtype):
    check(expression, dtype, order=1)


@each("""
    x + vector; x + "text"; x + None; torch.exp(2.0); torch.sin([1.0]); torch.add(x)
    index.add(1, alpha=0.5); mask - mask; 1 - mask; -mask; +mask; mask.abs(); mask.relu()
    index // 0; index % 0; index.fmod(index); index**-1; x.div(y, rounding_mode="up")
    x & y; ~x; x << 1; index.addcdiv(index, index); x.lerp(y.double(), 0.5); index.lerp(index, 0.5)
    index.add_(0.5); index.div_(2); index.exp_(); row.add_(x); torch.add(x, y, out=index)
    x.clamp(); torch.where(x, x, y); x.masked_fill(index, 0); x.masked_fill(mask, row)
    x.half().masked_fill(mask, -1e9); index.masked_fill(mask, nan); row.masked_fill_(mask, 0)
    x.isclose(index); x.isclose(y, rtol=-1); index + 2**70; torch.where(mask, x)
    x.requires_grad_().add_(1); torch.exp(x.requires_grad_(), out=y); x[1:].add_(x[:-1])
    square.sub_(square.t()); row.expand(2, 4).add_(1); index.clamp_(0.5, 1); x.add_(1, 2, 3)
""")
def test_refusals(expression):
    check_refused(expression)
