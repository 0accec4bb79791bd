"""Dropped work, a lost device and a lack of memory raise errors. Nothing reads back as zeros."""

import numpy as np
import pyopencl
import pytest

import reftorch
import reftorch_opencl
import reftorch_webgpu
from launching import output, python
from reftorch.base import dtypes

STATUS = pyopencl.status_code


def ones(backend, size=5):
    return backend.from_host(np.ones(size, np.float32), dtypes.float32)


# WebGPU


@pytest.fixture
def webgpu():
    return reftorch_webgpu.create(0)


@pytest.mark.parametrize("dropped", ["submit", "write_buffer"])  # Metal runs the two apart
def test_webgpu_notices_an_earlier_batch_that_was_dropped(webgpu, dropped, monkeypatch):
    x = ones(webgpu)
    webgpu.synchronize()
    with monkeypatch.context() as patch:
        patch.setattr(webgpu.device.driver.device.queue, dropped, lambda *_: None)
        for _ in range(70):
            x = x + 1
    for wait in (lambda: np.asarray(x + 1), webgpu.synchronize, lambda: np.asarray(x)):
        with pytest.raises(reftorch.BackendError, match="dropped some work"):
            wait()


def test_webgpu_notices_a_read_that_was_dropped(webgpu, monkeypatch):
    x = ones(webgpu)
    assert np.asarray(x).all()
    monkeypatch.setattr(webgpu.device.driver.device.queue, "submit", lambda _: None)
    with pytest.raises(reftorch.BackendError, match="dropped some work"):
        np.asarray(x)


USES = {
    "read": lambda backend, x: np.asarray(x),
    "upload": lambda backend, x: np.asarray(ones(backend)),
    "allocate": lambda backend, x: ones(backend, 10_000),
    "compile": lambda backend, x: backend.xp.exp(x),
    "bind": lambda backend, x: [x + 1 for _ in range(3)],
    "fill a batch": lambda backend, x: all(x + 1 is not None for _ in range(70)),
}


@pytest.mark.parametrize("use", USES)
def test_webgpu_reports_a_lost_device(webgpu, use):
    x = ones(webgpu)
    assert np.asarray(x + 1).all()
    webgpu.device.driver.device.destroy()
    with pytest.raises(reftorch.BackendError, match="the device was lost"):
        USES[use](webgpu, x)


# OpenCL


@pytest.fixture
def opencl():
    return reftorch_opencl.create(0)


def opencl_error(code):
    return pyopencl.RuntimeError(pyopencl._cl._ErrorRecord(msg="", code=code, routine="a mock"))


def launch(backend, kernel):
    backend.device.driver.launch(kernel, 1, 1, [ones(backend).buffer, 0])


def test_opencl_notices_a_kernel_that_failed_after_it_was_queued(opencl):
    x, event = ones(opencl), pyopencl.UserEvent(opencl.device.driver.context)
    launch(opencl, lambda *_: event)
    event.set_status(STATUS.OUT_OF_RESOURCES)
    for wait in (lambda: np.asarray(x), opencl.synchronize, lambda: np.asarray(x)):
        with pytest.raises(reftorch.BackendError, match="failed to run some work"):
            wait()


def test_opencl_reports_a_lost_device_and_not_a_lack_of_memory(opencl, monkeypatch):
    def lost(*_):
        raise opencl_error(STATUS.OUT_OF_RESOURCES)  # as NVIDIA's driver says after a reset

    monkeypatch.setattr(opencl.device.driver, "queue", type("Queue", (), {"finish": lost})())
    with pytest.raises(reftorch.BackendError, match="the device was lost"):
        launch(opencl, lost)


def test_opencl_frees_idle_buffers_when_a_launch_finds_no_memory(opencl):
    driver = opencl.device.driver

    def kernel(queue, *_):
        if driver.pool.idle:
            raise opencl_error(STATUS.MEM_OBJECT_ALLOCATION_FAILURE)
        return pyopencl.enqueue_marker(queue)

    driver.allocate(1000)
    assert driver.in_use == 0 < driver.pool.idle
    launch(opencl, kernel)
    assert driver.pool.held == 0 and len(driver._queued) == 1


def test_opencl_stays_usable_after_a_launch_without_memory(opencl):
    def kernel(*_):
        raise opencl_error(STATUS.MEM_OBJECT_ALLOCATION_FAILURE)

    with pytest.raises(reftorch.OutOfMemoryError, match="asked for 20 bytes"):
        launch(opencl, kernel)
    assert np.asarray(ones(opencl)).all()


def test_opencl_frees_idle_buffers_when_an_allocation_fails(opencl, monkeypatch):
    pool = opencl.device.driver.pool
    create = pool._create

    def create_if_alone(size):
        if pool.held:
            raise opencl_error(STATUS.MEM_OBJECT_ALLOCATION_FAILURE)
        return create(size)

    monkeypatch.setattr(pool, "_create", create_if_alone)
    for size in (10_000, 100_000):
        assert opencl.device.driver.allocate(size).buffer.size >= size


def test_opencl_keeps_its_pool_for_steps_that_nearly_fill_the_memory(opencl):
    driver = opencl.device.driver
    driver._memory = 10 * 2**20

    def step():
        batch = ones(opencl, 1000)
        return batch, [driver.allocate(2**20) for _ in range(9)]

    buffers = [block.buffer for block in step()[1]]
    assert [block.buffer for block in step()[1]] == buffers
    large = driver.allocate(5 * 2**20)  # for which they have to go
    assert driver.pool.held == large.buffer.size


def test_opencl_outlives_the_truncation_of_every_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("PYOPENCL_NO_CACHE", raising=False)
    settings = {"XDG_CACHE_HOME": str(tmp_path), "REFTORCH_CACHE_DIR": str(tmp_path / "ours")}
    settings |= {"POCL_CACHE_DIR": str(tmp_path / "pocl"), "REFTORCH_BACKEND": "opencl"}
    program = "import reftorch; print(reftorch.ones(3).exp().tolist()[0] // 1)"
    # Another program fills PoCL's and PyOpenCL's caches with the same kernels.
    sharing = (
        "import contextlib, reftorch_opencl as cl; cl.pocl_cache.private = contextlib.nullcontext"
    )
    assert (
        output(python("-c", f"{sharing}; {program}", **settings, PYOPENCL_NO_CACHE="0")) == "2.0\n"
    )
    files = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert {".so", ".sqlite"} <= {path.suffix for path in files}
    for path in files:
        path.write_bytes(path.read_bytes()[:200])
    done = python("-c", program, **settings)
    assert (done.returncode, done.stdout, done.stderr) == (0, "2.0\n", "")
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == files  # nothing piles up
