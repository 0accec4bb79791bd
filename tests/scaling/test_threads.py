"""set_num_threads is obeyed. It changes no result but the rounding in BLAS's products."""

import os
import subprocess
import sys
import threading

import pytest
import threadpoolctl

import reftorch as torch
import reftorch.nn.functional as F
import small_models
from reftorch_numpy import parallel


@pytest.fixture(autouse=True)
def on_the_cpu():
    before = torch.get_num_threads()
    with torch.device("cpu"):
        yield
    torch.set_num_threads(before)


def large_formulas():
    x = torch.randn(700, 1024, generator=torch.Generator(), requires_grad=True)
    weight = torch.ones(1024, requires_grad=True)
    loss = F.layer_norm(F.gelu(x), (1024,), weight).softmax(1).square().sum()
    return [loss, *torch.autograd.grad(loss, [x, weight])]


def trained_weights():
    torch.manual_seed(0)
    model = small_models.Transformer(vocabulary=700, width=64, dropout=0.1)
    step = small_models.trainer(model)
    for _ in range(2):
        step(*small_models.tokens(8, 64, 700))
    return list(model.parameters())


def with_threads(count, program):
    torch.set_num_threads(count)
    return [tensor.detach().numpy().tobytes() for tensor in program()]


def test_formulas_give_the_same_bits_for_any_number_of_threads():
    first, *others = (with_threads(count, large_formulas) for count in (1, 2, 3))
    assert others == [first, first]


def test_training_repeats():
    assert with_threads(2, trained_weights) == with_threads(2, trained_weights)


@pytest.mark.parametrize("count", [1, 3])
def test_work_goes_to_just_that_many_threads(count):
    def work(share):
        seen.add(threading.get_ident())
        all_working.wait()

    seen, all_working = set(), threading.Barrier(count, timeout=60)
    torch.set_num_threads(count)
    parallel.in_parallel(work, range(10))
    assert len(seen) == count and threading.get_ident() in seen


def test_an_error_in_one_share_reaches_the_caller_after_the_others_are_done():
    def work(share):
        done.append(1 / share[0])

    done = []
    torch.set_num_threads(3)
    with pytest.raises(ZeroDivisionError):
        parallel.in_parallel(work, [1, 0, 2])
    assert sorted(done) == [0.5, 1]


def test_where_no_thread_can_be_started(monkeypatch):
    def refuse(thread):
        refused.append(thread)
        raise RuntimeError("can't start new thread")

    expected, refused = with_threads(1, large_formulas), []
    parallel._pool.cache_clear()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert with_threads(4, large_formulas) == expected and refused


@pytest.mark.skipif(sys.platform == "darwin", reason="Apple's BLAS has no such setting")
def test_numpys_blas_obeys():
    for count in (2, 1):
        torch.set_num_threads(count)
        pools = threadpoolctl.threadpool_info()
        assert {pool["num_threads"] for pool in pools if "numpy" in pool["filepath"]} == {count}


def test_pocl_takes_the_number_that_holds_when_it_starts():
    program = """if True:
        import reftorch
        reftorch.set_num_threads(3)
        device = reftorch.compute.selection.load("opencl").device.driver.device
        print(device.max_compute_units if "Portable" in device.platform.name else "")
    """
    environment = {name: value for name, value in os.environ.items() if "PTHREAD" not in name}
    units = subprocess.check_output([sys.executable, "-c", program], env=environment).strip()
    if not units:
        pytest.skip("the OpenCL device is not PoCL")
    assert units == b"3"
