import functools

import pytest

import reftorch_opencl
from reftorch.compute import selection


@functools.cache
def _backend(name):
    if name.startswith("opencl"):
        return reftorch_opencl.create(0, kernel_shape=name.removeprefix("opencl-"))
    return selection.load(name)


@pytest.fixture(params=["numpy", "strict", "opencl-cpu", "opencl-gpu", "webgpu"])
def backend(request):
    return _backend(request.param)


@pytest.fixture(params=["opencl-cpu", "opencl-gpu", "webgpu"])
def device_backend(request):
    return _backend(request.param)
