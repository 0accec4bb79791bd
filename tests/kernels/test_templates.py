"""Matmul, sorting, gathering, scattering and windows, at sizes around their tiles' edges."""

import numpy as np
import pytest

from reftorch.base import dtypes
from reftorch.base.layout import Layout
from reftorch.base.window import Window
from reftorch.compute import selection
from reftorch.compute.backend import Backend
from reftorch.compute.scan import Step
from reftorch_kernels.templates import matmul_blocks, matmul_cpu, matmul_gpu, matmul_tiling

RNG = np.random.default_rng


def up(backend, host):
    return backend.from_host(host, dtypes.named(host.dtype.name))


def whole_numbers(shape, dtype="float32", seed=0):
    """Small integers, whose sums are exact in any order."""
    return RNG(seed).integers(-4, 5, shape).astype(dtype)


@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        (1, 1, 1),
        (5, 0, 3),
        (12, matmul_blocks.DEPTH, 32),
        (13, matmul_blocks.DEPTH + 1, 33),
        (2 * matmul_cpu.BLOCK_ROWS + 1, 17, matmul_cpu.BLOCK_COLUMNS + 1),
        (65, 530, 63),
        (7, matmul_blocks.DEPTH + 3, 64),  # two panels of the widest tile, read in place
        (3, 9000, 7),
    ],
)
def test_matmul(device_backend, m, k, n, transposed):
    a, b = whole_numbers((m, k)), whole_numbers((k, n), seed=1)
    left = up(device_backend, a.T).mT if "a" in transposed else up(device_backend, a)
    right = up(device_backend, b.T).mT if "b" in transposed else up(device_backend, b)
    np.testing.assert_array_equal(np.asarray(left @ right), a @ b)


@pytest.mark.filterwarnings("ignore::reftorch_kernels.fallback.FallbackWarning")
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int8"])
def test_matmul_of_broadcast_and_stepped_batches(device_backend, dtype):
    a, b = whole_numbers((2, 1, 3, 29, 81), dtype), whole_numbers((4, 3, 40, 38), dtype, seed=1)
    product = up(device_backend, a)[..., 1::2, 1::2] @ up(device_backend, b)[..., ::2]
    np.testing.assert_array_equal(np.asarray(product), a[..., 1::2, 1::2] @ b[..., ::2])


@pytest.mark.parametrize("start", range(4))
def test_matmul_of_rows_that_start_between_vectors(device_backend, start):
    x = whole_numbers((40, 44))
    part, rest = up(device_backend, x)[:, start : start + 38], x[:, start : start + 38]
    np.testing.assert_array_equal(part @ part.mT, rest @ rest.T)
    np.testing.assert_array_equal(part.mT @ part, rest.T @ rest)


def test_matmul_of_long_rows_on_a_device_that_is_already_busy(device_backend, monkeypatch):
    monkeypatch.setattr(matmul_cpu, "FEWEST_TASKS", 1)
    monkeypatch.setattr(matmul_tiling, "ENOUGH", 1)
    monkeypatch.setattr(matmul_gpu, "choose", matmul_tiling.choose.__wrapped__)
    a, b = whole_numbers((1, 50_000)), whole_numbers((50_000, 1), seed=1)
    np.testing.assert_array_equal(up(device_backend, a) @ up(device_backend, b), a @ b)


def test_nan_stays_in_its_row_and_column(device_backend):
    a, b = whole_numbers((14, 19)), whole_numbers((19, 35), seed=1)
    a[13, 18], b[18, 34] = np.nan, np.nan
    np.testing.assert_array_equal(np.asarray(up(device_backend, a) @ up(device_backend, b)), a @ b)


@pytest.mark.parametrize("shape", [(0,), (1,), (2,), (3, 37), (2, 1025), (20_000,), (0, 4)])
@pytest.mark.parametrize("descending", [False, True])
def test_argsort_is_stable(device_backend, shape, descending):
    x = whole_numbers(shape)
    order = device_backend.xp.argsort(up(device_backend, x), descending=descending)
    np.testing.assert_array_equal(order, np.argsort(-x if descending else x, stable=True))


def test_nan_sorts_last(device_backend):
    x = np.array([np.nan, 1, np.inf, np.nan, -np.inf], np.float32)
    assert np.asarray(device_backend.xp.argsort(up(device_backend, x))).tolist() == [4, 1, 2, 0, 3]


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_take_and_cumulative_sum(device_backend, axis):
    xp, x, index = device_backend.xp, whole_numbers((5, 6, 19)), np.array([4, 0, 0, 3])
    taken = xp.take(up(device_backend, x), up(device_backend, index), axis=axis)
    np.testing.assert_array_equal(taken, np.take(x, index, axis))
    np.testing.assert_array_equal(
        xp.cumulative_sum(up(device_backend, x), axis=axis), x.cumsum(axis)
    )


@pytest.mark.parametrize("shape", [(1, 1025, 1), (2, 70_001, 3), (1, 1_100_000, 1)])
def test_long_running_totals(device_backend, shape):
    xp, x = device_backend.xp, whole_numbers(shape)
    np.testing.assert_array_equal(xp.cumulative_sum(up(device_backend, x), axis=1), x.cumsum(1))
    signs = np.where(x > 0, 1, -1).astype(np.float32)
    products = xp.cumulative_prod(up(device_backend, signs), axis=1)
    np.testing.assert_array_equal(products, signs.cumprod(1))


@pytest.mark.parametrize("shape", [(0,), (50,), (4, 5, 6), (70_001,)])
def test_nonzero(device_backend, shape):
    x = whole_numbers(shape) > 1
    np.testing.assert_array_equal(device_backend.xp.nonzero(up(device_backend, x)), np.nonzero(x))


@pytest.mark.parametrize("shape", [(2, 0, 3), (1, 300, 1), (3, 70, 37), (2, 2000, 37)])
def test_scatter_add(backend, shape):
    values, index = whole_numbers(shape), RNG(1).integers(0, 9, shape[1])
    expected = np.zeros((shape[0], 11, shape[2]), np.float32)
    np.add.at(expected, (slice(None), index), values)
    out = backend.scatter_add(up(backend, values), up(backend, index), 11)
    np.testing.assert_array_equal(backend.to_host(out), expected)


def test_scatter_add_of_a_long_run(device_backend):
    index = np.repeat([2, 0, 3], [130_000, 5, 7])
    values = up(device_backend, np.ones((1, index.size, 1), np.float32))
    out = device_backend.scatter_add(values, up(device_backend, index), 4)
    assert np.asarray(out).ravel().tolist() == [5, 0, 130_000, 7]


def test_scatter_add_keeps_small_values_next_to_large_ones(backend):
    values = np.array([1e30, np.inf, 1e-3, 2e-3], np.float32).reshape(1, 4, 1)
    out = backend.scatter_add(up(backend, values), up(backend, np.array([0, 1, 2, 2])), 3)
    np.testing.assert_allclose(backend.to_host(out).ravel(), [1e30, np.inf, 3e-3], rtol=1e-6)


def test_the_last_write_to_an_address_wins(backend):
    addresses, values = np.array([5, 2, 5, 7, 2]), np.arange(1, 6, dtype=np.float32)
    cells = backend.put(
        up(backend, np.zeros(8, np.float32)), up(backend, addresses), up(backend, values)
    )
    assert backend.to_host(cells).tolist() == [0, 0, 5, 0, 0, 3, 0, 4]


def test_a_write_may_read_the_cells_that_it_overwrites(backend):
    cells = up(backend, np.arange(100, dtype=np.float32))
    cells = backend.write(
        cells, Layout((49,), (2,), 2), backend.read(cells, Layout((49,), (2,), 0))
    )
    assert backend.to_host(cells)[2::2].tolist() == list(range(0, 98, 2))


@pytest.mark.parametrize("channels", [1, 19])
@pytest.mark.parametrize(
    "window",
    [
        Window((9,), (4,), (3,), (2,), (1,), (2,)),
        Window((6, 7), (6, 4), (3, 2), (1, 2), (1, 0), (1, 1)),
        Window((7, 7), (2, 2), (2, 2), (3, 3), (0, 0), (1, 1)),
    ],
)
def test_windows_match_the_reference_kernels(backend, window, channels):
    reference = selection.load("array-api:numpy")
    images = whole_numbers((2, *window.image, channels))
    patches = reference.unfold(images, window, -9)
    np.testing.assert_array_equal(
        backend.to_host(backend.unfold(up(backend, images), window, -9)), patches
    )
    folded = backend.fold(up(backend, patches), window)
    np.testing.assert_array_equal(backend.to_host(folded), reference.fold(patches, window))


def swapping_step(xp, product, first, second, memory):
    total = product + first
    return (total[1] * second, memory), total[0], (total[0] - memory, second)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("length", "batch", "width"), [(1, 2, 3), (3, 1, 1), (4, 13, 17), (2, 2, 520), (2, 0, 3)]
)
def test_scan(backend, length, batch, width, reverse):
    """A width of 520 splits a GPU's sum. The inputs are strided, and one is broadcast."""
    product, memory = whole_numbers((batch, 2 * width)), whole_numbers((width, batch), seed=1)
    first, second = whole_numbers((length, 2 * width, batch), seed=2), whole_numbers(width, seed=3)
    weight = np.sign(whole_numbers((2 * width, 2 * width), seed=4))

    def scan(backend):
        inputs = [
            up(backend, first).mT,
            backend.xp.broadcast_to(up(backend, second), (length, batch, width)),
        ]
        given = up(backend, product), inputs, up(backend, memory).mT, up(backend, weight).mT
        outputs = backend.scan(Step(swapping_step, 2, 1, reverse), *given, dtypes.float32)
        return [backend.to_host(x) for x in (*outputs, given[0], given[2])]

    for ours, reference in zip(scan(backend), scan(Backend("reference", np)), strict=True):
        np.testing.assert_array_equal(ours, reference, strict=True)
