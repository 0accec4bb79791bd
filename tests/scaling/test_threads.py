"""set_num_threads is obeyed. It changes no result but the rounding in BLAS's products."""

import os
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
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


@pytest.mark.parametrize("count", [4, 1, 3])
def test_work_goes_to_just_that_many_threads(count):
    def work(item):
        all_working.wait()
        return threading.get_ident()

    all_working = threading.Barrier(count, timeout=60)
    torch.set_num_threads(count)
    seen = set(parallel.in_parallel(work, range(12)))
    assert len(seen) == count and threading.get_ident() in seen


def test_results_come_in_order_and_shares_are_not_shared_again():
    torch.set_num_threads(3)
    results = parallel.in_parallel(lambda item: (item, parallel.available_threads()), range(50))
    assert results == [(item, 1) for item in range(50)] and parallel.available_threads() == 3


def test_an_error_in_one_share_reaches_the_caller_after_the_others_are_done():
    def work(item):
        all_working.wait()
        time.sleep(item / 20)
        done.append(1 / item)

    done, all_working = [], threading.Barrier(3, timeout=60)
    torch.set_num_threads(3)
    with pytest.raises(ZeroDivisionError):
        parallel.in_parallel(work, [0, 1, 2])
    assert sorted(done) == [0.5, 1]


def test_idle_threads_keep_no_array_alive():
    torch.set_num_threads(2)
    array = np.ones(4)
    watched = weakref.ref(array)
    parallel.in_parallel(array.__getitem__, [slice(2), slice(2, 4)])
    del array
    assert watched() is None


@pytest.mark.parametrize("count", [2, 3, 6])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((301, 250), (250, 403)),
        ((1, 2000), (2000, 1500)),
        ((1500, 2000), (2000, 1)),
        ((5, 3, 120, 130), (5, 3, 130, 140)),
        ((2, 1, 200, 130), (1, 2, 130, 300)),
        ((250, 260), (3, 260, 270)),
    ],
)
def test_products_in_parts_are_whole(left, right, count):
    # Small whole numbers add up exactly, in any order.
    a, b = (np.random.default_rng(0).integers(-4, 5, shape).astype("f") for shape in (left, right))
    torch.set_num_threads(count)
    assert np.array_equal(torch.tensor(a) @ torch.tensor(b), a @ b)


@pytest.mark.parametrize("channels", [3, 24])
def test_convolution_norm_and_pooling_in_parts_match_those_of_the_reference(channels):
    def gradients(device):
        draws = torch.Generator()
        shapes = [(37, channels, 34, 30), (20, channels, 3, 3), (20,)]
        leaves = [torch.randn(shape, generator=draws).double().to(device) for shape in shapes]
        x, filters, scale = (leaf.requires_grad_() for leaf in leaves)
        normal = F.batch_norm(F.conv2d(x, filters, padding=1), None, None, scale, training=True)
        loss = F.max_pool2d(normal.relu(), 2).square().sum()
        return [result.cpu() for result in (loss, *torch.autograd.grad(loss, leaves))]

    torch.set_num_threads(3)
    torch.testing.assert_close(gradients("cpu"), gradients("strict"))


def test_where_no_thread_can_be_started(monkeypatch):
    def refuse(thread):
        refused.append(thread)
        raise RuntimeError("can't start new thread")

    expected, refused = with_threads(1, large_formulas), []
    parallel._helpers.cache_clear()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert with_threads(4, large_formulas) == expected and refused


@pytest.mark.skipif(sys.platform == "darwin", reason="Apple's BLAS has no such setting")
def test_numpys_blas_obeys():
    for count in (2, 1):
        torch.set_num_threads(count)
        torch.ones(300, 300) @ torch.ones(300, 300)  # which holds it to one thread for a while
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
