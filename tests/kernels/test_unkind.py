"""Arithmetic under the liberties that a real GPU's compiler takes."""

import os
import re
from pathlib import Path

import numpy as np
import pyopencl
import pytest

import reftorch_webgpu
from launching import python
from reftorch.base import dtypes
from reftorch.compute.formula import formula
from reftorch_kernels.backend import KernelBackend
from reftorch_opencl import devices
from reftorch_opencl.dialect import OpenCLC
from reftorch_opencl.driver import OpenCLDriver
from reftorch_webgpu.arguments import Packer

HERE = Path(__file__).parent
F32 = dtypes.float32


def run(backend, function, *arrays, result=F32):
    operands = [backend.from_host(np.asarray(x), F32) for x in arrays]
    return backend.to_host(backend.run(function, operands, F32, result))


def test_on_unkind_webgpu():
    path = os.pathsep.join([str(HERE), os.environ.get("PYTHONPATH", "")])
    done = python("-m", "pytest", "-q", str(HERE / "on_unkind.py"), PYTHONPATH=path)
    assert done.returncode == 0, done.stdout + done.stderr


@formula
def classified(xp, x):
    return xp.isnan(x), x == x, x > 0


def test_webgpus_tests_for_nan_and_infinity_cannot_be_decided_when_compiling(monkeypatch):
    """Fast maths could fold them only if they didn't depend on the zero that a launch passes."""
    backend, pack = reftorch_webgpu.create(0), Packer.pack
    x = backend.from_host(np.full(64, np.inf), F32)

    def answers():
        return [set(backend.to_host(y)) for y in backend.run(classified, [x], F32, dtypes.bool_)]

    assert answers() == [{False}, {True}, {True}]
    monkeypatch.setattr(Packer, "pack", lambda *arguments: b"\1" + pack(*arguments)[1:])
    assert answers() == [{False, True}] * 3


class UnkindOpenCL(OpenCLDriver):
    """PoCL, fusing across statements as NVIDIA's compiler does, and dividing by reciprocals."""

    def _program(self, source):
        source = re.sub(r"(float \w+ = \w+) / (\w+)", r"\1 * (1.0f / \2)", source)
        return super()._program(f"#pragma clang fp contract(fast)\n{source}")


@pytest.fixture
def unkind_opencl(monkeypatch):
    monkeypatch.setattr(devices, "is_gpu", lambda cl, device: True)
    monkeypatch.setattr(pyopencl.Device, "single_fp_config", pyopencl.device_fp_config.DENORM)

    def create(dialect=None):
        driver = UnkindOpenCL(devices.import_pyopencl(), devices.choose(pyopencl, 0))
        driver.dialect = dialect or driver.dialect
        return KernelBackend("opencl", 0, driver)

    return create


@formula
def product_minus(xp, a, b, c):
    return a * b - c


def test_opencl_rounds_each_product_on_a_gpu_except_in_a_matmul(unkind_opencl):
    x, backend = np.float32([1 + 2**-12]), unkind_opencl()
    assert run(unkind_opencl(OpenCLC), product_minus, x, x, x * x) == 2**-24
    assert run(backend, product_minus, x, x, x * x) == 0
    matrix = backend.from_host(np.arange(4.0).reshape(2, 2), F32)
    assert backend.to_host(matrix @ matrix).tolist() == [[2, 3], [6, 11]]
    assert "mad(" in list(backend.device.driver._compiled)[-1]


@formula
def quotient(xp, a, b):
    return a / b


@np.errstate(all="ignore")
def test_opencl_corrects_the_quotients_of_a_gpu_that_cannot_round_them(unkind_opencl):
    x = np.arange(1, 1001, dtype=np.float32)
    assert (run(unkind_opencl(OpenCLC), quotient, x, x) < 1).sum() == 135
    x = np.concatenate([x, -x, np.float32([0, -0.0, np.inf, -np.inf, np.nan])])
    a, b = (np.ravel(y) for y in np.meshgrid(x, x[::-1][::3]))
    got = run(unkind_opencl(), quotient, a, b)
    np.testing.assert_array_equal(got, a / b)
    assert (np.signbit(got) == np.signbit(a / b))[got == 0].all()
