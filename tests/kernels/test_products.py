"""The GPU matmul's tilings, the bias within a product, and the launches that products take."""

import numpy as np
import pytest

from reftorch.base import dtypes
from reftorch_kernels.dry import DryBackend
from reftorch_kernels.templates import matmul_gpu, matmul_tiling
from reftorch_kernels.templates.matmul_tiling import CANDIDATES, SMALL, choose
from reftorch_opencl.driver import OpenCLDriver

F32 = dtypes.float32
LARGE, MEDIUM = CANDIDATES["large"][0], CANDIDATES["medium"][0]
TILINGS = sorted({SMALL, *CANDIDATES["large"], *CANDIDATES["medium"]})


def whole_numbers(*shape):
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(np.float32)


def dry(variant="gpu"):
    """A device with WebGPU's least limits, which lists the kernels that it is asked to launch."""
    backend = DryBackend("opencl", OpenCLDriver, variant)
    backend.launched = []
    backend.driver.launch = lambda kernel, *_: backend.launched.append(kernel)
    return backend


@pytest.mark.parametrize(
    ("m", "k", "n", "bias_shape"),
    [
        (37, 19, 35, (35,)),
        (37, 19, 35, (37, 1)),
        (5, 4200, 7, (7,)),  # in spans
        (3, 200, 300, (300,)),  # which a CPU transposes
        (1, 300, 300, (300,)),  # without tiles
        (300, 1, 300, (300,)),
        (3, 0, 4, (4,)),
    ],
)
def test_a_product_with_a_bias(device_backend, m, k, n, bias_shape):
    a, weight, bias = whole_numbers(2, m, k), whole_numbers(n, k), whole_numbers(*bias_shape)
    left, right, added = map(device_backend.xp.asarray, (a, weight, bias))
    product = device_backend.matmul(left, right.mT, F32, added)
    np.testing.assert_array_equal(product, a @ weight.T + bias)


@pytest.mark.parametrize("variant", ["cpu", "gpu"])
@pytest.mark.parametrize("shape", [(64, 100, 64), (5, 9000, 7), (3, 200, 300), (1, 300, 300)])
def test_a_bias_takes_no_launch(variant, shape):
    (m, k, n), counts = shape, []
    for has_bias in (False, True):
        backend = dry(variant)
        a, weight, bias = (backend.device.empty(x, F32) for x in [(m, k), (n, k), (n,)])
        backend.matmul(a, weight.mT, F32, bias if has_bias else None)
        counts.append(len(backend.launched))
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("features", [(768, 2304), (768, 768), (3072, 768), (768, 50257)])
def test_each_product_of_a_gpt_layer_is_one_launch(features):
    backend, (k, n) = dry(), features
    shapes = [(4096, k), (n, k), (n,), (4096, n)]
    x, weight, bias, grad = (backend.device.empty(shape, F32) for shape in shapes)
    for a, b, added in [(x, weight.mT, bias), (grad, weight, None), (grad.mT, x, None)]:
        backend.matmul(a, b, F32, added)
    assert [kernel.name for kernel in backend.launched] == ["tiled_matmul"] * 3


def test_the_batch_size_chooses_among_three_kernels():
    backend = dry()
    weight, bias = backend.device.empty((1024, 512), F32), backend.device.empty((1024,), F32)
    for rows in range(2, 9000, 37):
        backend.matmul(backend.device.empty((rows, 512), F32), weight.mT, F32, bias)
    assert len(set(backend.launched)) == 3


@pytest.mark.parametrize(
    ("sizes", "tiling", "spans"),
    [
        ((1, 4096, 768, 768), LARGE, 1),
        ((48, 1024, 1024, 64), MEDIUM, 1),  # too narrow for large blocks
        ((1, 768, 4096, 768), MEDIUM, 1),  # too few large blocks
        ((1, 64, 784, 128), SMALL, 1),
        ((1, 64, 2000, 128), SMALL, 1),  # too short to pay for a second launch
        ((1, 64, 200_000, 576), MEDIUM, 15),
    ],
)
def test_the_choice_of_a_tiling(sizes, tiling, spans):
    chosen, span = choose(dry().device, F32, *sizes)
    assert (chosen, -(-sizes[2] // span)) == (tiling, spans)


@pytest.mark.parametrize(("members", "shared"), [(256, 2**14), (128, 2**14), (64, 2**15)])
@pytest.mark.parametrize("dtype", [F32, dtypes.int64])
def test_a_kernel_keeps_to_the_devices_limits(members, shared, dtype):
    backend = dry()
    backend.driver.largest_group, backend.driver.shared_bytes = members, shared
    for side in (32, 768, 4096):
        x = backend.device.empty((side, side), dtype)
        backend.matmul(x, x, dtype)
    for kernel in backend.launched:
        slabs = [line for line in kernel.lines if "__local" in line]
        vectors = sum(int(line.partition("[")[2].partition("]")[0]) for line in slabs)
        assert kernel.group_size <= members and 0 < vectors * 4 * dtype.itemsize <= shared


@pytest.mark.parametrize(("rows", "index"), [(2**19, dtypes.int32), (2**21, dtypes.int64)])
def test_positions_have_32_bits_where_they_fit(rows, index):
    backend = dry()
    backend.matmul(*[backend.device.empty(x, F32) for x in [(rows, 1024), (1024, 64)]], F32)
    assert [(kernel.index, kernel.dtypes["m"]) for kernel in backend.launched] == [(index, index)]


@pytest.mark.parametrize("tiling", TILINGS, ids=str)
def test_a_tiling_shares_out_its_slabs_evenly(tiling):
    vectors = [side // 4 * tiling.depth for side in (tiling.rows, tiling.columns)]
    assert not any(count % tiling.members for count in vectors)
    assert tiling.depth % tiling.unroll == 0


@pytest.mark.parametrize("device_backend", ["opencl-gpu", "webgpu"], indirect=True)
@pytest.mark.parametrize(
    "tiling", [LARGE, MEDIUM, matmul_tiling.Tiling(64, 32, 8, 4, 16, 4)], ids=str
)
def test_a_tiling_in_each_layout(device_backend, tiling):
    a, b, up = whole_numbers(132, 37), whole_numbers(37, 135), device_backend.xp.asarray
    for left, right in [(up(a), up(b.T).mT), (up(a.T).mT, up(b))]:
        spans = matmul_gpu.multiply_with(tiling, 32, left[None, None], right[None, None], None)
        np.testing.assert_array_equal(np.asarray(spans).sum((0, 1)), a @ b)


@pytest.mark.parametrize("device_backend", ["opencl-gpu"], indirect=True)
def test_a_product_with_64_bit_positions(device_backend, monkeypatch):
    monkeypatch.setattr(matmul_gpu, "_magnitude", lambda argument: 2**31)
    a, b, up = whole_numbers(35, 37), whole_numbers(37, 36), device_backend.xp.asarray
    np.testing.assert_array_equal(up(a) @ up(b), a @ b)
