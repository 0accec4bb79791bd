"""The arithmetic that WGSL lacks and our library supplies, against NumPy."""

import itertools

import numpy as np
import pytest

from reftorch.base import dtypes
from reftorch.compute import selection
from reftorch.compute.formula import formula
from reftorch_kernels.symbols import MATH, TESTS

BINARY = ("atan2", "copysign", "fmod", "hypot", "nextafter", "pow")
UNARY = [name for name in MATH if name not in BINARY]
EXACT = ("ceil", "copysign", "fabs", "floor", "fmod", "nextafter", "round", "trunc")
INTEGERS = ("uint8", "int8", "int16", "int32", "int64")
TINY = np.finfo(np.float32).tiny

SIZES = [0, 1e-30, 1e-7, 0.5, 1, 1.5, 2, 2.5, 3, 10, 88.5, 89.3, 1e3, 2**24 - 1, 3e38, np.inf]
EDGES = np.array([*SIZES, *[-float(size) for size in SIZES], np.nan], np.float32)


@pytest.fixture
def xp():
    with np.errstate(all="ignore"):
        yield selection.load("webgpu").xp


def floats(seed):
    """Every scale, the usual ranges closely, and both sides of 1."""
    random = np.random.default_rng(seed)
    sizes = [10 ** random.uniform(-37, 38, 4000), 1 + 10 ** random.uniform(-7, 0, 1000)]
    sizes += [random.uniform(0, top, 3000) for top in (1, 8, 90)]
    sizes += [1 - 10 ** random.uniform(-7, 0, 1000)]
    joined = np.concatenate(sizes)
    return random.permutation(joined * random.choice([-1, 1], joined.size)).astype(np.float32)


def integers(dtype, seed):
    """Of every length, with both ends of the range."""
    random, limits = np.random.default_rng(seed), np.iinfo(dtype)
    drawn = random.integers(limits.min, limits.max, 3000, dtype, endpoint=True)
    shortened = drawn >> random.integers(0, limits.bits, 3000, dtype)
    edges = np.array([0, 1, -1, 2, 2**31, -(2**31), 2**32, limits.min, limits.max]).astype(dtype)
    return np.concatenate([pairs(edges)[seed], shortened])


def pairs(values):
    return np.array(list(itertools.product(values, repeat=2))).T


def assert_close(got, exact, ulps):
    """`exact` is in float64. Results below the normal range may have become zero."""
    got, expected = np.asarray(got), exact.astype(np.float32)
    normal = ~((exact != 0) & (abs(exact) < TINY))
    np.testing.assert_allclose(got[normal], expected[normal], rtol=ulps * 2.0**-23)
    assert (abs(got[~normal]) <= TINY).all()
    signed = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[signed]), np.signbit(expected[signed]))


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_float(xp, name):
    x = np.concatenate([EDGES, floats(0)])
    got = getattr(xp, name)(xp.asarray(x))
    assert_close(got, getattr(np, name)(x.astype(float)), 0 if name in EXACT else 3)


@pytest.mark.parametrize("name", [*BINARY, "add", "subtract", "multiply", "divide"])
def test_functions_of_two_floats(xp, name):
    x, y = np.concatenate([pairs(EDGES), [floats(0), floats(1)]], axis=1)
    wide = np.float32 if name == "nextafter" else float
    exact = getattr(np, name)(x.astype(wide), y.astype(wide))
    assert_close(getattr(xp, name)(xp.asarray(x), xp.asarray(y)), exact, 0 if name in EXACT else 3)


def test_results_that_are_whole_come_out_whole(xp):
    base, power = pairs(np.arange(-24, 25, dtype=np.float32))
    exact = base.astype(float) ** power
    whole = (exact == np.round(exact)) & (abs(exact) < 2**24)
    got = np.asarray(xp.pow(xp.asarray(base), xp.asarray(power)))
    np.testing.assert_array_equal(got[whole], exact[whole])
    for logarithm, base, count in ((xp.log2, 2.0, 100), (xp.log10, 10.0, 11)):
        powers = xp.asarray((base ** np.arange(count)).astype(np.float32))
        np.testing.assert_array_equal(logarithm(powers), np.arange(count))


@pytest.mark.parametrize("name", [*TESTS, "maximum", "minimum"])
def test_nan_and_infinity_compare(xp, name):
    operands = pairs(EDGES)[: getattr(np, name).nin]
    got = getattr(xp, name)(*map(xp.asarray, operands))
    np.testing.assert_array_equal(got, getattr(np, name)(*operands))


@formula
def tempting(xp, x):
    """Each has a simpler form, for a compiler that forgets about infinity and rounding."""
    return x - x, x * 0, x / x, (x + 1) - x, (x + 1e8) + -1e8, x * xp.astype(x < 0, x.dtype)


def test_arithmetic_is_not_simplified(xp):
    outputs = selection.load("webgpu").run(
        tempting, [xp.asarray(EDGES)], dtypes.float32, dtypes.float32
    )
    for got, expected in zip(outputs, tempting.function(np, EDGES), strict=True):
        np.testing.assert_array_equal(got, expected)


@formula
def power_of_two(xp, x):
    return 2.0**x


def test_a_branch_on_a_constant_does_not_unleash_the_compiler(xp):
    x = np.arange(-120, 120, dtype=np.float32)
    got = selection.load("webgpu").run(
        power_of_two, [xp.asarray(x)], dtypes.float32, dtypes.float32
    )
    np.testing.assert_array_equal(got, 2.0 ** x.astype(float))


def test_a_number_too_large_for_float32_is_infinity(xp):
    assert np.asarray(xp.asarray(np.float32([1, -1])) * 1e300).tolist() == [np.inf, -np.inf]


@formula
def integer_operations(xp, x, y):
    count = y & (xp.iinfo(x.dtype).bits - 1)
    divisor = xp.where(y == 0, 1, y)
    results = [x + y, x - y, x * y, -x, ~x, x & y, x | y, x ^ y, x << count, x >> count]
    results += [x // divisor, x % divisor, (x * y) >> 1, xp.abs(x), xp.maximum(x, y)]
    return (*results, *[xp.astype(test, x.dtype) for test in (x < y, x <= y, x == y, x + y > x)])


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_wrap_around(xp, name):
    x, y, dtype = integers(name, 0), integers(name, 1), dtypes.named(name)
    operands = [xp.asarray(x), xp.asarray(y)]
    outputs = selection.load("webgpu").run(integer_operations, operands, dtype, dtype)
    for got, expected in zip(outputs, integer_operations.function(np, x, y), strict=True):
        np.testing.assert_array_equal(np.asarray(got), expected, strict=True)


@pytest.mark.parametrize("source", [*INTEGERS, "bool"])
def test_casts_of_integers(xp, source):
    x = integers("int64", 0).astype(source)
    for target in (*INTEGERS, "bool", "float32"):
        got = xp.astype(xp.asarray(x), dtypes.named(target))
        np.testing.assert_array_equal(np.asarray(got), x.astype(target), strict=True)


def test_casts_of_floats(xp):
    x = np.concatenate([EDGES, floats(0)])
    np.testing.assert_array_equal(xp.astype(xp.asarray(x), xp.bool), x != 0)
    x = x[abs(x) < 2.0**63]
    np.testing.assert_array_equal(xp.astype(xp.asarray(x), xp.int64), x.astype(np.int64))


@pytest.mark.parametrize("name", INTEGERS)
def test_templates_keep_every_bit_of_an_integer(xp, name):
    x = integers(name, 0)[:3000]
    np.testing.assert_array_equal(xp.argsort(xp.asarray(x)), np.argsort(x, stable=True))
    np.testing.assert_array_equal(xp.cumulative_sum(xp.asarray(x)), x.cumsum(dtype=name))
    a, b = x.reshape(30, 100), x.reshape(100, 30)
    np.testing.assert_array_equal(xp.asarray(a) @ xp.asarray(b), a @ b)
    lowest = xp.full((2,), int(x.min()), dtype=dtypes.named(name))
    assert np.asarray(lowest < 1).all() and int(lowest[1]) == x.min()
