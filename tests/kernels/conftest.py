import functools

import pytest

import reftorch
import reftorch_opencl
from reftorch.compute import selection


@functools.cache
def _backend(name):
    if name.startswith("opencl"):
        return reftorch_opencl.create(0, kernel_variant=name.removeprefix("opencl-"))
    return selection.load(name)


@pytest.fixture(params=["numpy", "strict", "opencl-cpu", "opencl-gpu", "webgpu"])
def backend(request):
    return _backend(request.param)


@pytest.fixture(params=["opencl-cpu", "opencl-gpu", "webgpu"])
def device_backend(request):
    return _backend(request.param)


@pytest.fixture(autouse=True)
def several_threads():
    """So that large formulas are shared out, whatever the machine and its settings."""
    before = reftorch.get_num_threads()
    reftorch.set_num_threads(3)
    yield
    reftorch.set_num_threads(before)
