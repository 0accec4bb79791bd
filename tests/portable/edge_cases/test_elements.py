"""Zeros, ties, infinities and NaN, element by element."""

import math
from math import inf, nan

import pytest


def near(expected):
    return pytest.approx(expected, rel=2e-6, nan_ok=True)


def test_pow_has_no_nan_gradient_at_a_zero_base(torch):
    base = torch.zeros(4, requires_grad=True)
    exponent = torch.tensor([0.0, 0.5, 1.0, 2.0], requires_grad=True)
    out = base**exponent
    out.sum().backward()
    assert out.tolist() == [1, 0, 0, 0]
    assert base.grad.tolist() == [0, inf, 1, 0]
    assert exponent.grad.tolist() == [0, 0, 0, 0]


def test_a_negative_base_takes_a_tensor_of_whole_exponents(torch):
    out = torch.tensor([-3.0, -0.5, -2.0, -2.0]) ** torch.tensor([4.0, 5.0, -2.0, 1.5])
    assert out.tolist() == pytest.approx([81, -1 / 32, 0.25, nan], nan_ok=True)


def test_the_power_zero_is_flat_everywhere(torch):
    x = torch.tensor([0.0, -7.0], requires_grad=True)
    (x**0).sum().backward()
    assert x.grad.tolist() == [0, 0]


def test_a_negative_base_takes_a_whole_number_and_no_fraction(torch):
    x = torch.tensor([-2.0, -0.5])
    assert (x**2).tolist() == [4, 0.25]
    assert (x**3.0).tolist() == [-8, -0.125]
    assert (x**-1).tolist() == near([-0.5, -2])
    assert (x**2.5).isnan().all()


def test_xlogy_is_zero_at_zero_and_still_has_a_slope_there(torch):
    x = torch.tensor([0.0, 0.0, 0.0, 3.0], requires_grad=True)
    y = torch.tensor([0.25, 0.0, -1.0, 2.0], requires_grad=True)
    out = torch.xlogy(x, y)
    out.sum().backward()
    assert out.tolist() == near([0, 0, 0, 3 * math.log(2)])
    assert x.grad.tolist() == near([math.log(0.25), 0, 0, math.log(2)])
    assert y.grad.tolist() == near([0, nan, 0, 1.5])


def test_asinh_has_slope_one_at_zero_and_keeps_its_digits_far_below(torch):
    x = torch.tensor([0.0, 0.75, -5000.0], requires_grad=True)
    out = x.asinh()
    out.sum().backward()
    assert out.tolist() == near([0, math.log(2), -math.log(10000)])
    assert x.grad.tolist() == near([1, 0.8, 1 / 5000])


def test_a_tie_in_maximum_shares_the_gradient_but_relu_gives_none(torch):
    a, b, c = (torch.tensor([value, 0.0], requires_grad=True) for value in (1.0, 2.0, 3.0))
    (torch.maximum(a, b) + c.relu()).sum().backward()
    assert [x.grad.tolist() for x in (a, b, c)] == [[0, 0.5], [1, 0.5], [1, 0]]


def test_nan_passes_through_every_bound(torch):
    x = torch.tensor([nan, -inf, inf])
    assert x.clamp(-1, 2).tolist() == near([nan, -1, 2])
    assert x.clamp(max=2).tolist() == near([nan, -inf, 2])
    for raised in (x.clamp(min=0), x.relu(), torch.zeros(3).maximum(x)):
        assert raised.tolist() == near([nan, 0, inf])


def test_sums_of_exponentials_survive_infinities_and_overflow(torch):
    pairs = torch.tensor([[-inf, -inf], [-inf, 2.0], [inf, 2.0], [900.0, 900.0]])
    expected = near([-inf, 2, inf, 900 + math.log(2)])
    assert pairs.logsumexp(1).tolist() == expected
    assert pairs[:, 0].logaddexp(pairs[:, 1]).tolist() == expected
    assert pairs.logcumsumexp(1)[:, 1].tolist() == expected


def test_halves_round_to_even_and_a_cast_truncates(torch):
    x = torch.tensor([-2.5, -1.5, 0.5, 0.5 - 2**-25, 2.5, 3.5])
    assert x.round().tolist() == [-2, -2, 0, 0, 2, 4]
    assert x.long().tolist() == [-2, -1, 0, 0, 2, 3]


def test_the_gamma_function_at_its_zeros_and_poles(torch):
    x = torch.tensor([1.0, 2.0, 5.0, -0.5, 0.0, -3.0])
    root = math.log(2 * math.sqrt(math.pi))
    assert x.lgamma().tolist() == near([0, 0, math.log(24), root, inf, inf])
    assert torch.tensor([0.0, -0.0, -3.0]).digamma().tolist() == near([-inf, inf, nan])


def test_the_error_functions_keep_their_digits_in_the_tails(torch):
    assert torch.tensor(9.0).erfc().item() / math.erfc(9) == near(1)
    x = torch.tensor([1 - 2**-23, 1.0, -1.0, 1.5]).erfinv().tolist()
    assert math.erfc(x[0]) == pytest.approx(2**-23, rel=2e-5)
    assert x[1:] == near([inf, -inf, nan])


def test_ldexp_reaches_results_whose_power_alone_would_overflow(torch):
    out = torch.ldexp(torch.tensor([2.0**-100, 0.0, 3.0]), torch.tensor([200, 5000, -1]))
    assert out.tolist() == [2.0**100, 0, 1.5]
