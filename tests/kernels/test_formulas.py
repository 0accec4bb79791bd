"""Each backend's way of running a formula, against plain NumPy in float64."""

import math

import numpy as np
import pytest
import torch

from reftorch.base import dtypes
from reftorch.base.layout import Layout
from reftorch.compute import selection
from reftorch.compute.formula import formula, formula_keeping, identity, total

F32 = dtypes.float32


@formula
def affine(xp, x, scale, shift):
    return x * scale + shift


@formula
def standardize(xp, x, weight, *, axis):
    mean = xp.mean(x, axis=axis, keepdims=True)
    variance = xp.mean((x - mean) * (x - mean), axis=axis, keepdims=True)
    return (x - mean) * weight / xp.sqrt(variance + 1), mean, xp.max(x, axis=axis, keepdims=True)


@formula
def swap(xp, a, b):
    return b, a


@formula_keeping("mask")
def masked(xp, x, mask):
    return xp.where(mask, x, -1.0)


@formula
def error_function(xp, x):
    return xp.erf(x)


def values(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def placed(backend, host, order=None):
    """`host` on the backend, with its dimensions nested in memory in `order`."""
    order = order or tuple(range(host.ndim))
    array = backend.from_host(host.transpose(order), dtypes.named(host.dtype.name))
    return backend.xp.permute_dims(array, tuple(np.argsort(order).tolist()))


@pytest.mark.parametrize(
    ("shape", "other", "order"),
    [
        *[((n,), (n,), None) for n in (0, 1, 15, 16, 17, 16385, 300_001)],
        ((), (), None),
        ((37, 33), (33,), None),
        ((37, 33), (37, 1), (1, 0)),
        ((2, 200_000), (2, 1), None),
        ((100_000, 3), (3,), None),
        ((20, 18, 30, 31), (18, 1, 1), (0, 2, 3, 1)),
    ],
)
def test_pointwise(backend, shape, other, order):
    x, scale = values(*shape), values(*other, seed=1)
    out = backend.run(affine, [placed(backend, x, order), placed(backend, scale), 0.25], F32, F32)
    np.testing.assert_allclose(backend.to_host(out), x * scale + 0.25, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "axis", "order"),
    [
        ((5, 1), (1,), None),
        ((7, 33), (1,), None),
        ((33, 7), (0,), None),
        ((900, 300), (1,), None),
        ((3, 70_001), (1,), None),
        ((5_001, 19), (0,), None),
        ((1_003, 139), (0,), None),  # in sweeps, of which the last is short
        ((600, 501), (0, 1), (1, 0)),
        ((30, 18, 21, 23), (0, 2, 3), None),
        ((30, 18, 21, 23), (0, 2, 3), (0, 2, 3, 1)),
    ],
)
def test_reductions_that_build_on_each_other(backend, shape, axis, order):
    x, weight = values(*shape) + 3, values(shape[-1], seed=1)
    operands = [placed(backend, x, order), placed(backend, weight)]
    outputs = backend.run(standardize, operands, F32, F32, {"axis": axis})
    for output, expected in zip(
        outputs, standardize.function(np, x.astype(float), weight, axis=axis)
    ):
        np.testing.assert_allclose(backend.to_host(output), expected, rtol=2e-5, atol=2e-5)
        assert output.shape == expected.shape


@pytest.mark.parametrize("name", ["numpy", "opencl", "webgpu"])
@pytest.mark.parametrize(("shape", "axis"), [((5_000_000,), (0,)), ((2_000_000, 2), (0,))])
def test_long_sums_keep_their_digits(name, shape, axis):
    backend = selection.load(name)
    x = np.full(shape, 0.1, np.float32)
    out = backend.run(total, [placed(backend, x)], F32, F32, {"axis": axis})
    np.testing.assert_allclose(backend.to_host(out).ravel(), shape[0] * 0.1, rtol=2e-5)


def test_sum_of_nothing_is_zero(backend):
    out = backend.run(total, [placed(backend, values(3, 0))], F32, F32, {"axis": (1,)})
    assert backend.to_host(out).tolist() == [[0], [0], [0]]


@pytest.mark.parametrize("size", [40, 400_000])
def test_outputs_may_overwrite_operands(backend, size):
    a, b = values(size), values(size, seed=1)
    arrays = [placed(backend, a), placed(backend, b)]
    first, second = backend.run(swap, arrays, F32, F32, out=arrays)
    np.testing.assert_array_equal(backend.to_host(first), b)
    np.testing.assert_array_equal(backend.to_host(second), a)


def test_a_result_never_shares_an_operands_memory(backend):
    x = placed(backend, values(4))
    copy = backend.flatten(backend.run(identity, [x], F32, F32))
    backend.write(copy, Layout((4,), (1,)), backend.xp.zeros((4,), dtype=backend.xp.float32))
    np.testing.assert_array_equal(backend.to_host(x), values(4))


def test_kept_operands_keep_their_dtype(backend):
    x, mask = values(5, 19), values(19, seed=1) > 0
    out = backend.run(masked, [placed(backend, x), placed(backend, mask)], F32, F32)
    np.testing.assert_array_equal(backend.to_host(out), np.where(mask, x, -1))


@pytest.mark.filterwarnings("ignore::reftorch_kernels.fallback.FallbackWarning")
@pytest.mark.parametrize(("dtype", "rtol"), [(F32, 6e-7), (dtypes.float64, 1e-15)])
def test_erf(backend, dtype, rtol):
    x = np.concatenate([np.linspace(-7, 7, 20001), np.geomspace(1e-30, 1, 99)]).astype(dtype.name)
    out = backend.to_host(backend.run(error_function, [placed(backend, x)], dtype, dtype))
    np.testing.assert_allclose(out, [math.erf(value) for value in x.tolist()], rtol=rtol)
    ends = np.array([-np.inf, -10, 10, np.inf, np.nan], dtype.name)
    out = backend.to_host(backend.run(error_function, [placed(backend, ends)], dtype, dtype))
    np.testing.assert_array_equal(out, [-1, -1, 1, 1, np.nan])


@pytest.mark.parametrize("dtype", dtypes.HALVES)
def test_rounding_to_16_bits_is_exact(backend, dtype):
    # Every float32 whose low bits put it at, just below or just above a tie of either format.
    high = np.arange(1 << 20, dtype=np.uint32) << 12
    x = np.concatenate([high - 1, high, high + 1]).view(np.float32)
    expected = torch.from_numpy(x).to(getattr(torch, dtype.name)).float().numpy()
    out = backend.to_host(backend.run(identity, [placed(backend, x)], F32, dtype))
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(out.astype(np.float32), expected)
