"""Memory and work stay flat from step to step, and grow no faster than the problem."""

import gc
import sys
import tracemalloc

import pytest

import reftorch as torch
import reftorch.nn.functional as F
import small_models
from reftorch.cli.bench import workloads
from reftorch_kernels import pool

SMALL = {"batch": 4, "depth": 1, "vocabulary": 500}


def transformer_step(batch, depth, vocabulary):
    step = small_models.trainer(small_models.Transformer(vocabulary, depth))
    data = small_models.tokens(batch, 32, vocabulary)
    step(*data)
    return lambda: step(*data)


def host_peak(function):
    """Bytes, which include NumPy's arrays."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def calls_made_by(function):
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        function()
    finally:
        sys.setprofile(None)
    return events.count("call") + events.count("c_call")


@pytest.mark.parametrize("what", SMALL)
def test_ten_times_the_problem_on_the_cpu(what):
    with torch.device("cpu"):
        small, large = (
            transformer_step(**SMALL),
            transformer_step(**SMALL | {what: 10 * SMALL[what]}),
        )
        assert host_peak(small) < host_peak(large) <= 10 * host_peak(small)
        assert calls_made_by(large) <= 10 * calls_made_by(small)


@pytest.mark.parametrize("what", SMALL)
def test_ten_times_the_problem_on_a_device(tally, what):
    def cost(sizes):
        step = transformer_step(**sizes)
        tally.backend.reset_peak()
        tally.launches.clear()
        step()
        return tally.backend.memory()[1], sum(groups for groups, _ in tally.launches)

    for small, large in zip(cost(SMALL), cost(SMALL | {what: 10 * SMALL[what]})):
        assert small < large <= 10 * small


def test_backward_takes_work_in_proportion_to_the_depth():
    def chain(depth):
        x = torch.ones(2, requires_grad=True)
        for _ in range(depth):
            x = x + x.tanh()
        return x.sum().backward

    assert 8 < calls_made_by(chain(1000)) / calls_made_by(chain(100)) <= 10


def test_attentions_memory_grows_with_the_length_and_not_its_square():
    def peak(length):
        x = torch.ones(1, 8, length, 16, requires_grad=True, device="cpu")
        return host_peak(lambda: F.scaled_dot_product_attention(x, x, x).sum().backward())

    assert peak(1200) < 2.2 * peak(600)


def embedding_backward():
    """Its gradient has 2.5 MB and the table's 2.5 MB. A one-hot matrix would have 400 MB."""
    table = torch.zeros(10_000, 64, requires_grad=True)
    out = F.embedding(torch.arange(10_000).flip(0), table)
    grad = torch.ones_like(out)
    return lambda: out.backward(grad)


def test_an_embeddings_backward_needs_little_but_its_result_on_the_cpu():
    with torch.device("cpu"):
        assert host_peak(embedding_backward()) < 2.2 * 10_000 * 64 * 4


def test_an_embeddings_backward_needs_little_but_its_result_on_a_device(tally):
    backward = embedding_backward()
    tally.backend.reset_peak()
    before = tally.backend.memory()[0]
    backward()
    assert 0 < tally.backend.memory()[1] - before < 2.2 * 10_000 * 64 * 4


@pytest.mark.parametrize("tally", ["cpu"], indirect=True)
def test_ever_new_sizes_do_not_fill_the_pool(tally):
    for length in range(1, 100):
        torch.empty(length, 100_000)
    peak = tally.backend.memory()[1]
    assert tally.backend.device.driver.pool.idle <= max(2 * peak, pool.SPARE) + peak


@pytest.mark.parametrize("tally", ["cpu"], indirect=True)
def test_the_pool_settles_at_less_than_twice_what_a_cnn_uses(tally):
    def held():
        step()
        return tally.backend.memory()[0] + tally.backend.device.driver.pool.idle

    step = workloads.cnn(torch)
    sizes = [held() for _ in range(4)]
    assert sizes[-2] == sizes[-1] < 2 * tally.backend.memory()[1]


def check_flat_over_2000_steps(device_bytes):
    step, data = small_models.trainer(small_models.mlp()), small_models.examples(8, 16)

    def after(steps):
        for _ in range(steps):
            step(*data)
        # Collecting also empties Python's lists of spare tuples, which would count as objects.
        return gc.collect(), sys.getallocatedblocks(), device_bytes()

    gc.disable()
    try:
        _, early_objects, early_bytes = after(300)  # which fills the cache of recent constants
        in_cycles, objects, late_bytes = after(2000)
    finally:
        gc.enable()
    assert in_cycles == 0 and objects - early_objects < 200 and late_bytes == early_bytes


@pytest.mark.slow
def test_memory_is_flat_on_the_cpu():
    with torch.device("cpu"):
        check_flat_over_2000_steps(lambda: 0)  # each array is an object


@pytest.mark.slow
@pytest.mark.parametrize("tally", ["cpu"], indirect=True)
def test_memory_is_flat_on_a_device(tally):
    driver = tally.backend.device.driver
    driver.launch = lambda *arguments: None  # a list of them would grow
    check_flat_over_2000_steps(lambda: (driver.in_use, driver.pool.idle))
