"""A kernel costs PoCL about 0.3 s to compile, so a program must need few."""

import pytest

import reftorch as torch
import small_models
from reftorch.cli.bench import workloads

FEW = 6  # a longer sum or a wider product needs another kind of kernel, once


def test_the_first_step_of_the_benchmarks_cnn(tally):
    assert 20 < tally.compiled_by(lambda: workloads.cnn(torch)()) <= 55


def test_a_new_batch_size(tally):
    step = small_models.trainer(small_models.cnn())

    def compiled(*batches):
        return sum(tally.compiled_by(step, *small_models.examples(n, 3, 16, 16)) for n in batches)

    assert compiled(40) > 20
    assert compiled(41, 37, 64) == 0
    assert compiled(17, 320, 1000) <= FEW


@pytest.mark.parametrize("stream", ["host", "device"])
def test_a_new_sequence_length(tally, monkeypatch, stream):
    monkeypatch.setenv("REFTORCH_RNG", stream)
    step = small_models.trainer(small_models.Transformer(width=64, dropout=0.1))

    def compiled(*sizes):
        return sum(tally.compiled_by(step, *small_models.tokens(*size)) for size in sizes)

    assert compiled((8, 32)) > 20
    assert compiled(*[(8, length) for length in range(33, 40)], (7, 32), (3, 64)) == 0
    assert compiled((3, 17), (16, 128)) <= FEW


def test_a_new_seed_or_size_of_draw(tally, monkeypatch):
    def draw(size):
        torch.manual_seed(size)
        torch.empty(size).uniform_(0, size).normal_(size, size).bernoulli_(1 / size)

    monkeypatch.setenv("REFTORCH_RNG", "device")
    assert tally.compiled_by(draw, 10) >= 3
    assert [tally.compiled_by(draw, size) for size in (1, 256, 513, 70_000, 10**6)] == [0] * 5


@pytest.mark.parametrize("tally", ["gpu"], indirect=True)
def test_on_a_gpu_whole_groups_reduce_each_row(tally):
    x = torch.empty(300, 1000)
    for reduce in (torch.sum, torch.amax, torch.softmax):
        tally.launches.clear()
        reduce(x, 1)
        assert tally.launches == [(300, 64)]


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_a_recurrent_step_costs_a_gpu_two_launches_each_way_and_a_cpu_none(tally, kind):
    layer = getattr(torch.nn, kind)(8, 16)

    def launches(length):
        tally.launches.clear()
        layer(torch.empty(length, 4, 8))[0].sum().backward()
        return len(tally.launches)

    launches(5)  # which gives the weights their gradients
    assert launches(12) - launches(5) == (7 * 2 * 2 if tally.backend.device.is_gpu else 0)
    assert tally.compiled_by(launches, 9) == 0
