"""float16 and bfloat16 in two bytes of a device's memory."""

import gc
import io

import numpy as np
import pytest
import torch as pytorch

import reftorch as torch
import reftorch_opencl
from reftorch.base import dtypes
from reftorch.compute import selection
from reftorch.compute.formula import identity
from reftorch_kernels.backend import KernelBackend
from reftorch_opencl.dialect import OpenCLC

pytestmark = pytest.mark.parametrize("name", ["float16", "bfloat16"])

F32 = dtypes.float32
PATTERNS = np.arange(2**16, dtype=np.uint16).view(np.int16)


@pytest.fixture
def device(device_backend):
    with selection.substituted(device_backend):
        yield str(device_backend)


def every_value(library, name):
    return library.tensor(PATTERNS, device="cpu").view(getattr(library, name))


def bits(x):
    integers = pytorch.int16 if isinstance(x, pytorch.Tensor) else torch.int16
    return x.detach().cpu().contiguous().view(integers).numpy()


def same_bits(program, name, device):
    """`program(library, make)` gives PyTorch's bits. `make(*shape)` gives small whole numbers."""

    def results(library, device):
        def make(*shape):
            values = np.random.default_rng(shape).integers(-4, 5, shape)
            return library.tensor(values, dtype=getattr(library, name), device=device)

        return [bits(x) for x in program(library, make)]

    for ours, right in zip(results(torch, device), results(pytorch, "cpu"), strict=True):
        np.testing.assert_array_equal(ours, right, strict=True)


def test_every_pattern_is_widened_exactly(device, name):
    ours = every_value(torch, name).to(device).float().cpu().numpy()
    right = every_value(pytorch, name).float().numpy()
    is_number = ~np.isnan(right)
    np.testing.assert_array_equal(np.isnan(ours), ~is_number)
    np.testing.assert_array_equal(ours.view(np.int32)[is_number], right.view(np.int32)[is_number])


def test_every_pattern_survives_copies(device, name):
    x = every_value(torch, name).to(device)
    for copy in (x, x.clone(), x.flip(0).flip(0), x.new_empty(x.shape).copy_(x)):
        np.testing.assert_array_equal(bits(copy), PATTERNS)


def test_ties_go_to_even(device, name):
    numbers = every_value(pytorch, name)[: 2**15].double().numpy()
    numbers = numbers[np.isfinite(numbers)]
    beyond = 2 * numbers[-1] - numbers[-2]  # what is nearer to this becomes infinity
    ties = ((numbers + np.append(numbers[1:], beyond)) / 2).astype(np.float32).view(np.int32)
    x = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
    x = np.concatenate([x, -x])
    ours = torch.tensor(x, device=device).to(getattr(torch, name))
    np.testing.assert_array_equal(bits(ours), bits(pytorch.tensor(x).to(getattr(pytorch, name))))


def test_writes_to_views_leave_their_neighbours_alone(device, name):
    def program(library, make):
        x, y = make(1001), make(37, 7)
        x[1:-1].mul_(3)
        x[1::2] += make(500)
        x[3:4] = 100
        x[:7] = x[1:8].clone()
        y[:, 1].fill_(-0.0)
        y.T[2:5].copy_(make(3, 37))
        return x, y, x[1:4], x[5], library.cat([x[:3], x[1:6], x[:1]])

    same_bits(program, name, device)


def test_indexing_and_sorting(device, name):
    def program(library, make):
        x, index = make(9, 5), [7, 0, 3]
        x[index] = make(3, 5) / 4
        x.index_add_(1, library.tensor([1, 1, 4], device=x.device), make(9, 3))
        ordered = x.sort(dim=0, descending=True, stable=True)
        return x, x[:, [4, 1, 1]], x[x > 0], ordered.values, ordered.indices.to(x.dtype)

    same_bits(program, name, device)


def test_sums_are_rounded_once(device, name):
    def program(library, make):
        x = make(3, 5001).abs()
        return x.sum(1), x[0].cumsum(0)

    same_bits(program, name, device)


@pytest.mark.parametrize(("m", "k", "n"), [(13, 301, 35), (40, 64, 32), (1, 601, 131), (3, 0, 2)])
def test_products(device, name, m, k, n):
    def program(library, make):
        a, b = make(m, k).abs(), make(n, k + 1).abs()[:, 1:]
        return a @ make(k, n), library.nn.functional.linear(a, b, make(n))

    same_bits(program, name, device)


def test_a_model_takes_two_bytes_a_weight_even_while_it_runs(device, name):
    def in_use():
        gc.collect()
        return torch.cuda.memory_allocated(device)

    before, dtype = in_use(), getattr(torch, name)
    model = torch.nn.Sequential(*[torch.nn.Linear(512, 512, bias=False) for _ in range(3)])
    model.to(device, dtype)
    weight = 512 * 512 * 2
    assert in_use() - before == 3 * weight
    for rows in (1, 8):
        x = torch.ones(rows, 512, dtype=dtype, device=device)
        torch.cuda.reset_peak_memory_stats(device)
        with torch.no_grad():
            model(x)
        assert torch.cuda.max_memory_allocated(device) - before < 3.5 * weight


def test_saving(device, name):
    x, file = every_value(torch, name).to(device)[1:], io.BytesIO()
    torch.save(x, file)
    for library in (torch, pytorch):
        loaded = library.load(io.BytesIO(file.getvalue()), map_location="cpu")
        np.testing.assert_array_equal(bits(loaded), PATTERNS[1:])


def test_dlpack_exports_only_float16(device, name):
    x = every_value(torch, name).to(device)[1:]
    if name == "float16":
        np.testing.assert_array_equal(bits(pytorch.from_dlpack(x)), PATTERNS[1:])
    else:
        with pytest.raises(BufferError, match="bfloat16"):
            pytorch.from_dlpack(x)


def emulating(flushes):
    """The backend of a dialect that knows nothing of 16-bit floats."""

    class Plain(OpenCLC):
        has_halves = False

        def apply(self, operation, operands, dtype, width=1):
            """If it flushes, it does so as WGSL may: in arithmetic, and not in comparisons."""
            if not flushes or operation not in ("add", "subtract", "multiply", "divide"):
                return super().apply(operation, operands, dtype, width)
            flushed = "(fabs({0}) < FLT_MIN ? copysign(0.0f, {0}) : {0})".format
            return flushed(super().apply(operation, [flushed(x) for x in operands], dtype, width))

    driver = reftorch_opencl.create(0).device.driver
    driver.dialect = Plain
    return KernelBackend("opencl", 0, driver, "gpu")


@pytest.mark.parametrize("flushes", [False, True])
def test_other_dialects_hold_them_as_rounded_float32(name, flushes):
    backend, dtype = emulating(flushes), getattr(torch, name)
    x = np.array([0, 1e-45, -1e-40, 2.0**-134, 3 * 2.0**-134, 2e-38, 1e-7, 0.1, 7e4], np.float32)
    ours = backend.to_host(backend.run(identity, [backend.from_host(x, F32)], F32, dtype))
    right = pytorch.tensor(x).to(getattr(pytorch, name)).float().numpy()
    if flushes:
        right = np.where(np.abs(x) < np.finfo(np.float32).tiny, 0, right)
    assert dtype in backend.emulated
    np.testing.assert_array_equal(ours, right, strict=True)
