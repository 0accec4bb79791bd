"""Which dtype comes out, and what it can hold."""

from math import inf


def test_a_0d_tensor_widens_only_a_lower_kind(torch):
    floats, ints = torch.ones(2), torch.ones(2, dtype=torch.int32)
    double, long = torch.tensor(0.5, dtype=torch.float64), torch.tensor(3)
    assert (floats + double).dtype == (double + floats).dtype == torch.float32
    assert (floats * long.expand(2)).dtype == torch.float32
    assert (ints * long).dtype == torch.int32
    assert (ints * double).dtype == torch.float64
    assert (floats + double[None]).dtype == (floats[0] + double).dtype == torch.float64


def test_joining_promotes_as_arithmetic_does(torch):
    whole = torch.tensor([3, 0])
    for joined, dtype, values in (
        (torch.cat([whole, torch.tensor([0.25])]), torch.float32, [3, 0, 0.25]),
        (torch.stack([whole, torch.ones(2).half()]), torch.float16, [[3, 0], [1, 1]]),
        (torch.cat([whole.bool(), whole]), torch.int64, [1, 0, 3, 0]),
    ):
        assert (joined.dtype, joined.tolist()) == (dtype, values)


def test_small_integers_add_up_and_multiply_as_signed_int64(torch):
    x = torch.tensor([200, 100, 2], dtype=torch.uint8)
    results = (x.sum(), x.prod(), x.sum() - 400, x.int().sum(0))
    assert [result.item() for result in results] == [302, 40000, -98, 302]
    assert {result.dtype for result in results} == {torch.int64}


def test_integers_are_divided_without_floats(torch):
    divisors = torch.arange(1, 200)
    assert (7 * divisors // divisors).unique().tolist() == [7]
    assert not (7 * divisors % divisors).any()
    numbers = [2**24 + 3, 2**32 + 1, 2**60 + 1]
    x = torch.tensor(numbers)
    assert (x // 1).tolist() == numbers
    assert (x % 2).tolist() == [1, 1, 1]
    assert (-x).div(7, rounding_mode="trunc").tolist() == [-(n // 7) for n in numbers]


def test_float16_really_rounds_even_on_the_way_back(torch):
    half = torch.tensor([4097.0, 65519.0, 65520.0, -7e4, 2e-8]).half()
    assert half.tolist() == half.float().tolist() == [4096, 65504, inf, -inf, 0]
