import runpy
import sys
from pathlib import Path

import pytest

import reftorch as torch
import reftorch.nn.functional as F
from reftorch import explain, nn
from reftorch.compute import selection
from reftorch.compute.formula import formula
from reftorch.dispatch.evaluate import evaluate
from reftorch_kernels import dry
from reftorch_opencl import create


def all_kinds(a, b, labels):
    """Pointwise, matmul, reductions, indexing, and a backward pass."""
    F.cross_entropy(F.gelu(a @ b), labels).backward()


CALLS = {
    "gelu": (F.gelu, torch.ones(3, 40)),
    "matmul": (torch.matmul, torch.ones(3, 4), torch.ones(4, 5)),
    "several": (
        all_kinds,
        torch.ones(2, 4, requires_grad=True),
        torch.ones(4, 40),
        torch.arange(2),
    ),
}


def compile_opencl(source):
    driver = selection.load("opencl").device.driver
    return len(driver.cl.Program(driver.context, source).build(["-w"]).all_kernels())


def compile_cuda(source):
    if sys.platform != "linux":
        pytest.skip("the test extra has CuPy only there")
    compilers = runpy.run_path(str(Path(__file__).parents[1] / "cupy/standin/compilers.py"))
    return compilers["nvrtc"](source, "compute_80").count(b".entry")


def compile_wgsl(source):
    device = selection.load("webgpu").device.driver.device
    module = device.create_shader_module(code=source)
    names = [line[3:-1] for line in source.splitlines() if line.startswith("fn main")]
    for name in names:
        device.create_compute_pipeline(
            layout="auto", compute={"module": module, "entry_point": name}
        )
    return len(names)


COMPILERS = {
    "opencl": compile_opencl,
    "opencl-cpu": compile_opencl,
    "cuda": compile_cuda,
    "wgsl": compile_wgsl,
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("dialect", COMPILERS)
def test_the_source_compiles(dialect, call):
    source = explain.kernel(*CALLS[call], dialect=dialect)
    count = COMPILERS[dialect](source)
    assert count == source.count("// This call starts it") >= (4 if call == "several" else 1)


def test_it_is_the_source_that_a_real_device_compiles():
    backend = create(0, kernel_variant="gpu")
    with selection.substituted(backend):
        F.gelu(torch.ones(3, 40, device="opencl:0"))
    *_, real = backend.device.driver._compiled
    assert explain.kernel(*CALLS["gelu"]).endswith(real)


def test_it_quotes_the_formula_and_the_launch():
    source = explain.kernel(F.softmax, torch.ones(2, 3), dim=1, dialect=" CUDA ")
    assert type(source) is str  # CuPy takes no subclass
    assert "//         return e * (1 / xp.sum(e, axis=axis, keepdims=True))" in source
    assert "= expf(difference_" in source and "items=2" in source


def test_a_formulas_text_stays_a_comment():
    @formula
    def awkward(xp, x):
        return x + 1  # */ #error \

    assert compile_opencl(explain.kernel(lambda x: evaluate(awkward, x), torch.ones(1))) == 1


def test_the_arguments_and_the_random_stream_are_left_as_they_were():
    model, x = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout()), torch.ones(2, 3, requires_grad=True)
    before, random_state = str(model.state_dict()), torch.get_rng_state()
    explain.kernel(lambda model, x: model(x).sum().backward(), model, x)
    explain.kernel(torch.Tensor.zero_, x.detach())
    assert "__kernel" in explain.kernel(model, x)
    assert str(model.state_dict()) == before and model[0].weight.grad is None
    assert x.grad is None and x.all() and torch.equal(torch.get_rng_state(), random_state)
    assert torch.ones(1).device == x.device


def test_what_has_no_kernel_is_refused(monkeypatch):
    x = torch.ones(2, 2)
    with pytest.raises(ValueError, match="launches no kernel"):
        explain.kernel(torch.t, x)
    with pytest.raises(ValueError, match="'opencl-cpu', 'cuda', 'wgsl', got 'metal'"):
        explain.kernel(F.gelu, x, dialect="metal")
    with pytest.raises(TypeError, match="a function"):
        explain.kernel(x, x)
    with pytest.raises(RuntimeError, match="not among its arguments"):
        explain.kernel(lambda y: x + y, x)

    def until_large(y):
        while not y.sum() > 10:
            y = y * 2

    monkeypatch.setattr(dry, "MOST_LAUNCHES", 20)
    with pytest.raises(ValueError, match="more than 20 kernels"):
        explain.kernel(until_large, x)
