"""Convolution's kernels against the reference ones, and the work that they take."""

import numpy as np
import pytest

from reftorch.base import dtypes
from reftorch.base.window import Window
from reftorch.compute import selection
from reftorch_kernels.dry import DryBackend
from reftorch_kernels.templates import convolution_gpu
from reftorch_kernels.templates.matmul_tiling import CANDIDATES
from reftorch_opencl.driver import OpenCLDriver


def slide(image, kernel, stride, padding, dilation):
    each = zip(image, kernel, stride, padding, dilation)
    output = tuple((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in each)
    return Window(image, output, kernel, stride, padding, dilation)


WINDOWS = [
    slide((7, 6), (3, 3), (1, 1), (1, 1), (1, 1)),
    slide((9, 8), (3, 2), (2, 3), (2, 0), (1, 1)),  # no tap sees every third column
    slide((11, 12), (3, 4), (2, 4), (0, 3), (2, 2)),  # the stride and dilation share a factor
    slide((13, 9), (4, 2), (3, 2), (1, 4), (2, 3)),  # and they don't
    slide((3, 2), (1, 1), (5, 2), (0, 0), (1, 1)),  # a stride past the image
    slide((2, 1100), (1, 3), (1, 1), (0, 1), (1, 1)),  # long enough to be summed in spans
]


def operands(window, channels, filters, groups):
    random = np.random.default_rng(0)
    shapes = [
        (2, channels, *window.image),
        (filters, channels // groups, *window.kernel),
        (2, filters, *window.output),
    ]
    images, weight, grad = (random.integers(-4, 5, shape).astype(np.float32) for shape in shapes)
    return {
        "convolve": (images, weight),
        "convolve_image_grad": (grad, weight),
        "convolve_weight_grad": (grad, images),
    }


def channels_last(backend, host):
    xp = backend.xp
    return xp.moveaxis(xp.asarray(np.moveaxis(host, 1, -1)), -1, 1)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(
    ("channels", "filters", "groups"), [(5, 35, 1), (6, 4, 2), (19, 19, 19), (3, 3, 3)]
)
def test_convolution_and_its_gradients(device_backend, window, channels, filters, groups):
    for name, hosts in operands(window, channels, filters, groups).items():
        expected = getattr(selection.load("array-api:numpy"), name)(*hosts, window, groups)
        for place in (device_backend.xp.asarray, lambda x: channels_last(device_backend, x)):
            got = getattr(device_backend, name)(*map(place, hosts), window, groups)
            np.testing.assert_array_equal(got, expected, err_msg=name)


@pytest.mark.parametrize("device_backend", ["opencl-gpu"], indirect=True)
def test_the_large_tiling_on_16_bit_floats(device_backend, monkeypatch):
    monkeypatch.setattr(convolution_gpu, "choose", lambda *_: (CANDIDATES["large"][0], 72))
    for name, hosts in operands(WINDOWS[1], 70, 67, 1).items():
        arrays = [device_backend.from_host(x, dtypes.bfloat16) for x in hosts]
        expected = getattr(selection.load("array-api:numpy"), name)(*hosts, WINDOWS[1], 1)
        got = getattr(device_backend, name)(*arrays, WINDOWS[1], 1)
        np.testing.assert_array_equal(got, expected, err_msg=name, strict=True)


@pytest.mark.parametrize("special", [np.inf, np.nan])
@pytest.mark.parametrize(("channels", "filters", "groups"), [(5, 35, 1), (3, 3, 3)])
def test_a_weight_reaches_only_the_pixels_that_its_tap_saw(
    device_backend, special, channels, filters, groups
):
    grad, weight = operands(WINDOWS[2], channels, filters, groups)["convolve_image_grad"]
    weight[1, 0, 0, 1] = special
    expected = selection.load("array-api:numpy").convolve_image_grad(
        grad, weight, WINDOWS[2], groups
    )
    arrays = map(device_backend.xp.asarray, (grad, weight))
    got = device_backend.convolve_image_grad(*arrays, WINDOWS[2], groups)
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(("groups", "launches"), [(1, [2, 3, 2]), (64, [2, 3, 3])])
def test_a_gpu_reads_the_images_in_place(groups, launches):
    """Beside its kernel, each only rearranges the weight, or sums its parts."""
    backend, sizes, names = DryBackend("opencl", OpenCLDriver, "gpu"), [], []
    window = slide((224, 224), (3, 3), (1, 1), (1, 1), (1, 1))
    images = backend.device.empty((64, 64, 224, 224), dtypes.float32)
    weight = backend.device.empty((64, 64 // groups, 3, 3), dtypes.float32)
    backend.driver.allocate = sizes.append
    backend.driver.launch = lambda kernel, *_: names.append(kernel.name)
    for name, second, result, most in [
        ("convolve", weight, images, launches[0]),
        ("convolve_image_grad", weight, images, launches[1]),
        ("convolve_weight_grad", images, weight, launches[2]),
    ]:
        sizes.clear(), names.clear()
        getattr(backend, name)(images, second, window, groups)
        assert len(names) <= most, names
        assert sum(sizes) < 4 * (result.size + images.size // 10), name
