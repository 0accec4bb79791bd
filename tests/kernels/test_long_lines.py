"""Scans, scatters, sorts and reductions of lines so long that a GPU cuts them up."""

import contextlib

import numpy as np
import pytest
import torch

import reftorch_opencl
from reftorch.base import dtypes
from reftorch.compute.formula import formula, total
from reftorch_kernels.dialect import Parameter
from reftorch_kernels.templates import cumulative, scatter, sorting
from reftorch_opencl.dialect import OpenCLC

F32 = dtypes.float32
RNG = np.random.default_rng
SCANS = {
    "add": torch.cumsum,
    "multiply": torch.cumprod,
    "maximum": lambda x, dim: torch.cummax(x, dim).values,
    "minimum": lambda x, dim: torch.cummin(x, dim).values,
    "logaddexp": torch.logcumsumexp,
}
on_gpus = pytest.mark.parametrize("device_backend", ["opencl-gpu", "webgpu"], indirect=True)


def up(backend, host):
    return backend.from_host(host, dtypes.named(host.dtype.name))


def normal(*shape):
    return RNG(shape).standard_normal(shape).astype(np.float32)


def scanned(backend, x, axis, operation):
    """Our scan, and PyTorch's."""
    ours = backend.accumulate(up(backend, x), dtypes.named(x.dtype.name), axis, operation)
    return backend.to_host(ours), SCANS[operation](torch.from_numpy(x), axis).numpy()


@on_gpus
@pytest.mark.parametrize("operation", SCANS)
def test_scans_around_the_edges_of_spans(device_backend, operation):
    span = cumulative.SPAN
    for shape in [(3, span, 2), (3, span + 1, 2), (2, span**2, 1), (2, span**2 + 1, 3)]:
        x = 1 + normal(*shape) / 16
        x[1, 5], x[1, -3] = -np.inf if operation == "logaddexp" else -1, np.nan
        np.testing.assert_allclose(*scanned(device_backend, x, 1, operation), rtol=1e-5)


@on_gpus
def test_a_span_whose_own_product_is_out_of_range(device_backend):
    doubling, halving = [2.0] * 5000, [0.5] * 5000
    lines = [
        [0, *doubling],
        [np.inf, *halving],
        [-1e-30, *[1] * 31, 1e30, 1e30, *[1] * 4967],
        [1e30, *[1] * 31, 1e-30, -1e-30, *[1] * 4967],
        [-3, *doubling],
        [3, *halving],
        [0, *[1] * 4999, np.inf],
    ]
    ours, theirs = scanned(device_backend, np.array(lines, np.float32), 1, "multiply")
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1.2e-38)


@on_gpus
def test_long_sums_keep_their_digits(device_backend):
    backend, x = device_backend, np.full(300_000, 0.1, np.float32)
    np.testing.assert_allclose(*scanned(backend, x, 0, "add"), rtol=3e-6)
    index = up(backend, np.zeros(x.size, np.int64))
    for size in (1, scatter.FEW_RESULTS + 1):
        sums = backend.scatter_add(up(backend, x[None, :, None]), index, size)
        np.testing.assert_allclose(backend.to_host(sums)[0, 0, 0], 30_000, rtol=3e-6)


@on_gpus
@pytest.mark.parametrize("size", [20, 200], ids=["masked", "sorted"])
@pytest.mark.parametrize("operation", ["add", "multiply", "maximum", "minimum"])
def test_scatters_with_runs_of_every_length(device_backend, operation, size):
    backend, span = device_backend, scatter.SPAN
    lengths = [span, 0, 1, span - 1, span + 1, 2 * span, 3, span**2, 0, 3 * span**2 + 7, 5, 40]
    index = RNG(0).permutation(np.repeat(np.arange(len(lengths)), lengths))
    whole = RNG(1).integers(-999, 999, (2, index.size, 3)).astype(np.float32)
    values = np.where(whole < 0, -1, 1).astype(np.float32) if operation == "multiply" else whole
    values[1, np.flatnonzero(index == 9)[2000], 2] = np.nan
    expected = np.full((2, size, 3), 0 if operation == "add" else 5, np.float32)
    start, arrays = up(backend, expected), (up(backend, values), up(backend, index))
    with np.errstate(invalid="ignore"):
        getattr(np, operation).at(expected, (slice(None), index), values)
    if operation == "add":
        out = backend.scatter_add(*arrays, size)
    else:
        out = backend.scatter_reduce(start, *arrays, operation)
    np.testing.assert_array_equal(backend.to_host(out), expected)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("full_gpu", [0, sorting.FULL_GPU], ids=["in pairs", "by rank"])
def test_runs_of_ranks_with_ties_and_nans(device_backend, descending, full_gpu, monkeypatch):
    monkeypatch.setattr(sorting, "FULL_GPU", full_gpu)
    for length in (1, 7, 128, 129, 2049, 6001):
        x = (normal(length, 2) * 30).round()
        x[3::50], x[4::70] = np.nan, np.inf
        order = torch.from_numpy(x).argsort(dim=0, descending=descending, stable=True).numpy()
        for start, stop in [(0, 0), (0, 1), (0, 50), (0, 300), (4, 5), (-3, -1), (0, None)]:
            ranks = range(length)[start:stop]
            ours = device_backend.argsort(up(device_backend, x), F32, 0, descending, ranks)
            np.testing.assert_array_equal(ours, order[start:stop], strict=True)


@formula
def statistics(xp, x, scale, *, axis):
    """Two passes. One reduction is of a single element, and one output is an operand."""
    mean = xp.mean(x, axis=axis, keepdims=True) + xp.sum(scale, axis=axis, keepdims=True)
    farthest = xp.max(xp.abs(x - mean), axis=axis, keepdims=True)
    return x / farthest, farthest * scale, mean, scale


@pytest.mark.parametrize(("shape", "axis"), [((2, 70_001), 1), ((3001, 100), 0)])
def test_outputs_with_one_value_for_a_row_that_is_cut(device_backend, shape, axis):
    x = normal(*shape)
    scale = x.max(axis, keepdims=True)
    operands = [up(device_backend, x), up(device_backend, scale)]
    outputs = device_backend.run(statistics, operands, F32, F32, {"axis": (axis,)})
    for ours, right in zip(outputs, statistics.function(np, x, scale, axis=axis), strict=True):
        np.testing.assert_allclose(np.asarray(ours), right, rtol=1e-5, strict=True)


class CountsTurns(OpenCLC):
    """Each work-item counts the turns of all its loops, and the highest count is kept."""

    def __init__(self, name, parameters, group_size):
        super().__init__(name, [*parameters, Parameter("most", dtypes.int32, True)], group_size)
        self.line("int turns = 0;")
        self._written.add("most")

    @contextlib.contextmanager
    def block(self, header):
        with super().block(header):
            self.line("turns++;" if header.startswith(("for", "while")) else "")
            yield

    def source(self):
        return super().source().rstrip().removesuffix("}") + "atomic_max(most, turns);\n}\n"


@pytest.mark.parametrize(
    ("work", "most"),
    [
        (lambda b, x, index: b.run(total, [x], F32, F32, {"axis": (1,)}), 80),
        (lambda b, x, index: b.accumulate(x, F32, 1, "maximum"), 33),
        (lambda b, x, index: b.scatter_add(x, index, 200), 300),
        (lambda b, x, index: b.argsort(x, F32, 1, True, range(5)), 256),
    ],
    ids=["sum", "scan", "scatter", "topk"],
)
def test_the_turns_that_a_work_item_really_takes(work, most):
    backend = reftorch_opencl.create(0, kernel_variant="gpu")
    driver, turns = backend.device.driver, up(backend, np.zeros(1, np.int32))
    launch, driver.dialect = driver.launch, CountsTurns
    driver.launch = lambda *given: launch(*given[:-1], [*given[-1], turns.buffer, 0])
    for length in (20_000, 200_000):
        work(backend, up(backend, normal(1, length, 1)), up(backend, np.zeros(length, np.int64)))
        assert 4 < int(turns[0]) <= most
